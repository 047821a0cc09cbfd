"""The training policy: which input, sub-scenes, settings and prior a model is given.

It is the same for every method and for cross-validation. A method states its needs in the class attributes
of :class:`~scenegraph.models.trained.TrainedModel`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from learning.device import seed_torch
from learning.process_group import ProcessGroup
from scenedata.errors import UserError, unknown
from scenedata.export import Export
from scenedata.files import user_path
from scenedata.folders import check_writable
from scenedata.options import option
from scenedata.report import log
from scenedata.runs import joined_licences
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.registry import DEFAULT_METHODS, trained_class
from scenegraph.models.trained import TrainedModel
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import Prior, learn_prior
from scenegraph.settings import MODEL_KIND, PRIOR_KIND, Input, Settings, TrainingOptions, preset_settings


def train_prior(scenes: Scenes, options: TrainingOptions) -> Prior:
    """Learn a prior from ``scenes``, and save it if ``options`` name a folder."""
    trainer = _trainer(options, PRIOR_KIND)
    prior = _learn_and_report(scenes, preset_settings(len(scenes), options), trainer)
    trainer.finish(prior.save)
    return prior


def train(
    export: Export,
    options: TrainingOptions,
    prior: Prior | Path | str | None = None,
    prior_scenes: Callable[[], Scenes] | None = None,
) -> TrainedModel:
    """Train a model, and save it if ``options`` name a folder.

    A prior that is wanted and not given is learned first: from ``prior_scenes``, else the training split.
    """
    method = options.method or DEFAULT_METHODS[options.preset]
    model_class = trained_class(method)
    _check_options(method, options, prior is not None)
    trainer = _trainer(options, MODEL_KIND)
    prior = Prior.load(prior) if isinstance(prior, Path | str) else prior
    everything = Scenes.from_export(export)
    scenes = everything.in_split(options.split)
    input = options.input or _richest_input(method, scenes, everything)
    scenes = share_of_rooms(_learnable(method, scenes, input), options.fraction, options.seed)
    settings = model_class.choose_settings(scenes, input, options)
    if prior is None and wants_prior(method, settings.without, everything):
        source = prior_scenes() if prior_scenes else everything.in_split("train")
        prior = _learn_and_report(source, model_class.choose_settings(source, "labels", options), trainer)
    model = fit_model(scenes, method, input, settings, trainer, prior)
    trainer.finish(model.save)
    return model


def wants_prior(method: str, without: Sequence[str], scenes: Scenes) -> bool:
    """Whether to learn a prior for ``method``, from the training split of ``scenes``."""
    model_class = trained_class(method)
    has_triplets = len(scenes.where(scenes.objects["split"] == "train").triplets) > 0
    return model_class.takes_prior and "prior" not in without and (has_triplets or model_class.needs_prior)


def fit_model(
    scenes: Scenes,
    method: str,
    input: Input,
    settings: Settings,
    trainer: Trainer,
    prior: Prior | None = None,
) -> TrainedModel:
    """Train ``method`` on ``scenes``, and record which rooms it and its prior have seen."""
    scenes = _learnable(method, scenes, input)
    if not len(scenes.triplets):
        raise UserError("The training sub-scenes have no triplets to learn from.")
    rooms = sorted({*scenes.rooms, *(prior.info.rooms if prior else ())})
    licence = joined_licences([scenes.licence, prior.info.licence if prior else ""])
    info = ModelInfo(
        method,
        input,
        settings,
        scenes.classes,
        rooms,
        len(scenes),
        scenes.checksum,
        trainer.seed,
        licence=licence,
    )
    seed_torch(trainer.seed, trainer.device)
    return trained_class(method).fit(info, scenes, prior, trainer)


def share_of_rooms(scenes: Scenes, fraction: float, seed: int) -> Scenes:
    """A random ``fraction`` of the rooms, at least one. For one seed, a larger share holds each smaller."""
    rooms = np.random.default_rng(seed).permutation(scenes.rooms)
    return scenes.in_rooms(rooms[: max(round(fraction * len(rooms)), 1)].tolist())


def _check_options(method: str, options: TrainingOptions, has_prior: bool) -> None:
    model_class = trained_class(method)
    if options.preset not in model_class.presets:
        raise UserError(
            f"The method {method} has no preset {options.preset}; "
            f"leave out {option('preset')} or {option('method')}."
        )
    if options.without and not model_class.removable_parts:
        raise UserError(f"The method {method} has no part to remove; leave out {option('without')}.")
    for part in options.without:
        if part not in model_class.removable_parts:
            raise unknown("part", part, model_class.removable_parts)
    if has_prior and (not model_class.takes_prior or "prior" in options.without):
        raise UserError(f"The method {method} uses no prior here; leave out {option('prior')}.")


def _learnable(method: str, scenes: Scenes, input: Input) -> Scenes:
    return scenes if trained_class(method).learns_without_input else scenes.usable_with(input)


def _richest_input(method: str, scenes: Scenes, everything: Scenes) -> Input:
    """The richest input that half of the objects have; or that any has, if the rest teach the model too."""
    any_is_enough = trained_class(method).learns_without_input
    shares = {name: scenes.has(name).mean() for name in reversed(get_args(Input))}
    input = next(name for name, share in shares.items() if share >= 0.5 or (share > 0 and any_is_enough))
    log.info("The input is %s: the richest that enough training objects have.", input)
    if any_is_enough and input == "labels" and everything.has("boxes").any():
        advice = f"For a model that reads scans, give {option('split', 'all')}."
        log.warning("Only the validation rooms have boxes. %s", advice)
    return input


def _learn_and_report(scenes: Scenes, settings: Settings, trainer: Trainer) -> Prior:
    prior = learn_prior(scenes, settings, trainer)
    log.info(
        "The prior saw %s triplets in %s sub-scenes; %.1f%% of the objects lie nearest their own prototype.",
        f"{prior.info.triplets:,}",
        f"{prior.info.scenes:,}",
        100 * prior.nearest_prototype_share(scenes),
    )
    return prior


def _trainer(options: TrainingOptions, kind: str) -> Trainer:
    out = None if options.out is None else user_path(options.out)
    if out is not None:
        check_writable(out, kind)
    return Trainer(ProcessGroup.join(options.device), options.seed, out, options.resume, options.replace)
