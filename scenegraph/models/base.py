"""What every scene graph model has, the rule-based one included. Nothing here imports torch."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from learning.curves import Curves
from scenedata.errors import UserError
from scenegraph.data.scenes import Scenes
from scenegraph.recall import Predicted
from scenegraph.settings import Input, Method, Settings, Task, check_choice

PRIOR_KIND = "scene graph prior"
MODEL_KIND = "scene graph model"


@dataclass(frozen=True)
class ModelInfo:
    """What a model is, and what it was trained on."""

    method: Method | Literal["geometry"]
    input: Input
    settings: Settings
    classes: dict[str, str]
    """Labels by class IRI."""
    rooms: list[str]
    """Every room that the model or its prior saw, those that chose the epoch included."""
    scenes: int
    checksum: str
    seed: int
    epoch: int = 0
    curves: Curves = field(default_factory=Curves)

    def check_task(self, task: Task) -> None:
        """Refuse a task that the model cannot do."""
        check_choice("task", task, Task)
        if task == "sgcls" and self.input == "labels":
            raise UserError("This model sees only labels, so it cannot predict them. Use --task predcls.")
        if task == "sgcls" and self.method == "geometry":
            raise UserError("The model geometry does not name objects. Leave out --task, or train a model.")


class SceneGraphModel(Protocol):
    """A model of any method."""

    @property
    def info(self) -> ModelInfo:
        """Its description."""

    def predict(self, scenes: Scenes, task: Task = "predcls") -> Predicted:
        """Predict every pair of ``scenes``, whose objects must all have its input."""
