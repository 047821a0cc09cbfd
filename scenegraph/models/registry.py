"""A model by its name or folder. Each kind imports only what it needs."""

from pathlib import Path

from scenedata.folders import read_info
from scenegraph.models import geometry as rules
from scenegraph.models.base import MODEL_KIND, SceneGraphModel


def load_model(model: SceneGraphModel | Path | str, device: str = "auto") -> SceneGraphModel:
    """``"geometry"``, the folder of a trained model, or a model as it is."""
    if not isinstance(model, Path | str):
        return model
    if model == rules.NAME:
        return rules.GeometryRules()
    is_joint = read_info(Path(model), MODEL_KIND).get("method") == "joint"
    from learning.device import resolve_device

    if is_joint:
        from scenegraph.models.joint.model import JointModel

        joint = JointModel.load(Path(model))
        joint.network.to(resolve_device(device))
        return joint
    from scenegraph.models.paper.model import Model

    loaded = Model.load(Path(model))
    loaded.network.to(resolve_device(device))
    return loaded
