"""The driving paper's own method and protocol: link prediction for scenes that the model was trained on.

Importing this imports torch. A folder that ``scenekg embed train`` wrote has the kind ``"embedding model"``.
"""

from kep.paper.prediction import predict
from kep.paper.protocol import evaluate, evaluate_model

__all__ = ["evaluate", "evaluate_model", "predict"]
