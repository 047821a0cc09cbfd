"""The base class of the models that are trained: a PyTorch network, saved in a folder."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from torch import nn

from learning.device import resolve_device
from scenedata.files import user_path
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.neural import weights
from scenegraph.settings import MODEL_KIND, PRESETS, Input, Settings, TrainingOptions, preset_settings

if TYPE_CHECKING:  # these import PyTorch Geometric, which takes seconds that predicting does not need
    from scenegraph.neural.trainer import Trainer
    from scenegraph.prior.autoencoder import Prior


@dataclass(frozen=True)
class TrainedModel(SceneGraphModel):
    """A subclass implements :meth:`build_network`, :meth:`fit` and :meth:`predict_pairs`.

    Its class attributes tell ``scenegraph.training`` what to give it.
    """

    network: nn.Module

    presets: ClassVar[tuple[str, ...]] = tuple(PRESETS)
    """The presets that it can be trained with."""
    removable_parts: ClassVar[tuple[str, ...]] = ()
    """What the option ``without`` may name, for ablations."""
    takes_prior: ClassVar[bool] = False
    """Whether :meth:`fit` is given a prior, where the training split has triplets to learn one from."""
    needs_prior: ClassVar[bool] = False
    """Whether it is an error if no prior can be learned."""
    learns_without_input: ClassVar[bool] = False
    """Whether :meth:`fit` is also given the objects that lack its input, to learn from their labels."""

    @classmethod
    @abstractmethod
    def build_network(cls, info: ModelInfo) -> nn.Module:
        """An untrained network. Its ``state_dict`` is all that is saved beside ``info``."""

    @classmethod
    @abstractmethod
    def fit(cls, info: ModelInfo, scenes: Scenes, prior: "Prior | None", trainer: "Trainer") -> Self:
        """Train on ``scenes``, which have triplets, and return the model on the CPU. Torch is seeded."""

    @classmethod
    def choose_settings(cls, scenes: Scenes, input: Input, options: TrainingOptions) -> Settings:
        """The sizes and schedules for training on ``scenes``."""
        return preset_settings(len(scenes), options)

    def save(self, path: Path | str) -> None:
        """Write the model's folder, with a picture of its training curves."""
        weights.save(user_path(path), MODEL_KIND, self.info, self.network, self._plot_curves)

    @classmethod
    def load(cls, path: Path | str, device: str = "cpu") -> Self:
        """Read the folder of a model of this class."""
        info, network = weights.load(user_path(path), MODEL_KIND, ModelInfo, cls.build_network)
        return cls(info, network.to(resolve_device(device)))

    def _plot_curves(self, folder: Path) -> None:
        if (info := self.info).curves.loss:
            info.curves.plot(folder / "curves.png", f"{info.method} from {info.input}", info.epoch)
