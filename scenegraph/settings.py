"""Sizes and schedules: the quick default, and the paper's."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from scenedata.errors import UserError, unknown

Input = Literal["labels", "boxes", "points"]
Method = Literal["joint", "knowledge", "no-prior", "sgpn", "co-occurrence", "label-pairs"]
Task = Literal["predcls", "sgcls"]
Rule = Literal["paper", "strict", "vlsat"]
Part = Literal["prior", "graph", "ontology"]
Widths = tuple[int, ...]


@dataclass(frozen=True)
class Schedule:
    """Adam's schedule for one stage. The rate falls by 0.7 every ``decay_epochs``, or else along a cosine."""

    epochs: int
    batch_size: int = 16
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    decay_epochs: int | None = None


@dataclass(frozen=True)
class Settings:
    """Everything that shapes a prior or a model. ``Widths`` are those of hidden layers."""

    preset: str = "default"
    width: int = 64
    layers: int = 2
    object_head: Widths = (128,)
    predicate_head: Widths = (64,)
    object_lift: Widths = (64,)
    predicate_lift: Widths = (64,)
    points: Widths = (256, 64, 32)
    """Points per object, then the sizes of its farthest-point subsets."""
    pointnet: Widths = (32, 64)
    merge: Widths = (128,)
    object_weight: float = 0.5
    """Lambda of equation 13."""
    rarity_power: float = 0.5
    """A predicate's alpha falls with this power of its frequency. At 0 only none is weighted apart."""
    summed_mass: bool = False
    """Whether a pair's predicates are one target, by their summed probability, or a target each."""
    prior: Schedule = Schedule(epochs=3, learning_rate=5e-3)
    pretraining: Schedule = Schedule(epochs=4, batch_size=8)
    """Of the point encoders; or for the method ``joint``, on the sub-scenes that have only labels."""
    training: Schedule = Schedule(epochs=6)
    members: int = 3
    """The networks that the method ``joint`` averages."""
    without: tuple[Part, ...] = ()
    """What the method ``joint`` does without, to measure what that adds."""

    def uses_prior(self, method: str) -> bool:
        """Whether ``method`` takes a prior's prototypes."""
        return method == "knowledge" or (method == "joint" and "prior" not in self.without)


_PAPER = Schedule(epochs=40, batch_size=1, learning_rate=1e-4, weight_decay=1e-4, decay_epochs=10)
PRESETS = {
    "default": Settings(),
    "paper": Settings(
        preset="paper",
        width=512,
        layers=5,
        object_head=(256, 256),
        predicate_head=(256, 128),
        object_lift=(256, 256),
        predicate_lift=(128, 256),
        points=(1024, 256, 128),
        pointnet=(64, 128, 512),
        merge=(1024, 1024),
        object_weight=0.1,
        rarity_power=0.0,
        summed_mass=True,
        prior=_PAPER,
        pretraining=_PAPER,
        training=_PAPER,
    ),
}
_USUAL_SCENES = 3000
_MOST_REPEATS = 5
_JOINT_PRETRAINING = Schedule(epochs=1)
_JOINT_TRAINING = Schedule(epochs=45, learning_rate=5e-3)
_JOINT_SCENES_SEEN = 22_000
_LEAST_JOINT_EPOCHS = 3
_JOINT_OBJECT_WEIGHT = 0.8


def choose_settings(
    preset: str, scenes: int, epochs: int | None = None, batch_size: int | None = None
) -> Settings:
    """A preset for ``scenes`` training sub-scenes; ``epochs`` and ``batch_size`` apply to every stage.

    The default preset gives a small dataset more epochs, since each has few steps.
    """
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if any(value is not None and value < 1 for value in (epochs, batch_size)):
        raise UserError("Epochs and batch size must be at least 1.")
    settings = PRESETS[preset]
    repeats = 1 if preset == "paper" else min(max(_USUAL_SCENES // scenes, 1), _MOST_REPEATS)

    def adjusted(stage: Schedule) -> Schedule:
        return replace(
            stage, epochs=epochs or stage.epochs * repeats, batch_size=batch_size or stage.batch_size
        )

    return replace(
        settings,
        prior=adjusted(settings.prior),
        pretraining=adjusted(settings.pretraining),
        training=adjusted(settings.training),
    )


def joint_settings(
    scenes: int, epochs: int | None, batch_size: int | None, without: tuple[Part, ...] = ()
) -> Settings:
    """The default model's settings, for ``scenes`` sub-scenes with its input. Many need fewer epochs."""
    for part in without:
        check_choice("part", part, Part)
    settings = choose_settings("default", scenes, epochs, batch_size)
    enough = max(math.ceil(_JOINT_SCENES_SEEN / scenes), _LEAST_JOINT_EPOCHS)
    size = settings.training.batch_size
    return replace(
        settings,
        prior=Schedule(1, size, settings.prior.learning_rate),
        pretraining=replace(_JOINT_PRETRAINING, batch_size=size),
        training=replace(
            _JOINT_TRAINING, epochs=epochs or min(enough, _JOINT_TRAINING.epochs), batch_size=size
        ),
        object_weight=_JOINT_OBJECT_WEIGHT,
        without=without,
    )


def check_choice(kind: str, value: str, choices: object) -> None:
    """Refuse a ``value`` that the ``Literal`` type ``choices`` lacks."""
    if value not in get_args(choices):
        raise unknown(kind, value, get_args(choices))
