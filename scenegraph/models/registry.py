"""Every model by its name, and loading one.

An entry is ``module:Class``, imported at first use, so that ``geometry`` and ``--help`` need no torch.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from scenedata.errors import UserError, unknown
from scenedata.files import user_path
from scenedata.folders import read_info
from scenegraph.settings import MODEL_KIND

if TYPE_CHECKING:
    from scenegraph.models.base import SceneGraphModel
    from scenegraph.models.trained import TrainedModel

TRAINED = {
    "joint": "scenegraph.models.joint.model:JointModel",
    "knowledge": "scenegraph.models.paper.variants:KnowledgeModel",
    "no-prior": "scenegraph.models.paper.variants:NoPriorModel",
    "sgpn": "scenegraph.models.paper.variants:SgpnModel",
    "co-occurrence": "scenegraph.models.paper.variants:CoOccurrenceModel",
    "label-pairs": "scenegraph.models.paper.variants:LabelPairModel",
}
"""The methods that ``train`` offers. A saved model records its name here, so names never change."""
BUILT_IN = {"geometry": "scenegraph.models.geometry:GeometryModel"}
"""The models that need no training. Each one's name stands wherever a model's folder does."""
DEFAULT_METHODS = {"default": "joint", "paper": "knowledge"}
"""The method that each preset trains when none is named."""


def trained_class(method: str) -> "type[TrainedModel]":
    """The class that trains and loads ``method``."""
    if method in BUILT_IN:
        raise UserError(f"The model {method} needs no training; give its name in place of a model's folder.")
    if method not in TRAINED:
        raise unknown("method", method, TRAINED)
    return resolve_name(TRAINED[method])


def load_model(model: "SceneGraphModel | Path | str", device: str = "auto") -> "SceneGraphModel":
    """Load a model once, to predict many rooms with ``model.predict(scan)``.

    Args:
        model: A trained model's folder, or the name ``"geometry"``. A loaded model is returned as it is.
        device: Where a trained model runs: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    Returns:
        The model. Its ``info`` says what it is and what it was trained on. Its ``predict`` takes a scan
        and the options of :func:`scenekg.rooms.predict_scan`, and stores nothing.

    Raises:
        UserError: The folder holds no scene graph model, or a damaged one.

    Example:
        >>> boxes = pd.DataFrame({"id": [1, 2], "label": ["floor", "desk"], "x": 0, "y": 0, "z": [0, 0.4],
        ...                       "length": [4, 1], "width": [4, 1], "height": [0.02, 0.8]})
        >>> scenekg.rooms.load_model("geometry").predict(boxes).relations["predicate"].tolist()
        ['standing on']
    """
    if not isinstance(model, Path | str):
        return model
    if model in BUILT_IN:
        return resolve_name(BUILT_IN[str(model)])()
    return trained_class(str(read_info(user_path(model), MODEL_KIND).get("method"))).load(model, device)
