"""A model by its name or folder. Each kind imports only what it needs."""

from pathlib import Path

from scenedata.folders import read_info
from scenegraph import rules
from scenegraph.info import MODEL_KIND, Predictor


def load_model(model: Predictor | Path | str, device: str = "auto") -> Predictor:
    """``"geometry"``, the folder of a trained model, or a model as it is."""
    if not isinstance(model, Path | str):
        return model
    if model == rules.NAME:
        return rules.GeometryRules()
    is_joint = read_info(Path(model), MODEL_KIND).get("method") == "joint"
    from learning.device import resolve_device

    if is_joint:
        from scenegraph.joint.model import JointModel

        joint = JointModel.load(Path(model))
        joint.network.to(resolve_device(device))
        return joint
    from scenegraph.model import Model

    loaded = Model.load(Path(model))
    loaded.network.to(resolve_device(device))
    return loaded
