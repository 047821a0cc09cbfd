"""Indoor scene graphs from Python: the twins of the ``scenekg scenegraph`` commands.

``data`` is an export or its folder; or name ``datasets`` in ``store``. A folder needs no pyoxigraph.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd

from learning.device import resolve_device
from scenedata.errors import UserError, unknown
from scenedata.export import Export
from scenedata.folders import check_writable, folder_kind
from scenedata.report import log
from scenegraph import answers, evaluation
from scenegraph.model import Model
from scenegraph.prior import Prior, learn_prior
from scenegraph.scenes import Scenes
from scenegraph.settings import Input, Method, Rule, Task, check_choice, choose_settings
from scenegraph.trainer import Trainer
from scenegraph.training import share_of_rooms, train_model
from scenegraph.weights import MODEL_KIND, PRIOR_KIND
from scenekg.data import open_store, resolve

if TYPE_CHECKING:
    from scenekg.api import SceneKG

Data: TypeAlias = Export | Path | str | None
Names: TypeAlias = Sequence[str] | str | None
Store: TypeAlias = "SceneKG | Path | str | None"
PRINTED = ["scene", "subject", "predicate", "object", "subject_class", "object_class", "probability"]


@dataclass(frozen=True)
class SceneGraphs:
    """What :func:`predict` found."""

    relations: pd.DataFrame
    """The ``PRINTED`` columns, after ``dataset`` if there are several."""
    objects: pd.DataFrame
    """Each object's ``instance``, ``iri``, ``class``, ``label``, ``probability`` and ``annotated`` label."""
    run: str | None
    """The name of the stored run; None for an export."""


def prior(
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    out: Path | str | None = None,
    query: str | None = None,
    preset: str = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
) -> Prior:
    """Learn the meta-embedding from labels and triplets, never from the validation split.

    From a store they are selected by SPARQL; ``query`` selects other ?subject ?predicate ?object rows.
    """
    trainer = _trainer(out, PRIOR_KIND, seed, device, resume)
    if query is not None and data is not None:
        raise UserError("--query runs on the store; give --dataset, not an export folder.")
    export = resolve(data, datasets, store) if data is not None or not datasets else None
    scenes = Scenes.from_export(export).in_split("train") if export else _selected(datasets, store, query)
    learned = _learn_prior(scenes, preset, epochs, batch_size, trainer)
    if out is not None:
        learned.save(Path(out))
    trainer.finish()
    return learned


def train(
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    out: Path | str | None = None,
    prior: Prior | Path | str | None = None,
    method: Method = "knowledge",
    input: Input | None = None,
    split: Literal["train", "all"] = "train",
    fraction: float = 1.0,
    preset: str = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
) -> Model:
    """Train a model, on ``fraction`` of the rooms of ``split``. Without ``prior``, one is learned first.

    ``input`` defaults to the richest that at least half of the training objects have.
    """
    check_choice("method", method, Method)
    check_choice("input", input or "labels", Input)
    check_choice("training split", split, Literal["train", "all"])
    if prior is not None and method != "knowledge":
        raise UserError(f"The method {method} uses no prior; leave out --prior.")
    trainer = _trainer(out, MODEL_KIND, seed, device, resume)
    learned = Prior.load(Path(prior)) if isinstance(prior, Path | str) else prior
    everything = _scenes(data, datasets, store)
    scenes = everything.in_split(split)
    if input is None:
        richest_first: tuple[Input, ...] = ("points", "boxes", "labels")
        input = next(name for name in richest_first if scenes.has(name).mean() >= 0.5)
        log.info("The input is %s: the richest that most training objects have.", input)
    scenes = share_of_rooms(scenes.usable_with(input), fraction, seed)
    settings = choose_settings(preset, len(scenes), epochs, batch_size)
    if learned is None and method == "knowledge":
        source = _selected(datasets, store) if data is None else everything.in_split("train")
        learned = _learn_prior(source, preset, epochs, batch_size, trainer)
    model = train_model(scenes, method, input, settings, trainer, learned)
    if out is not None:
        model.save(Path(out))
    trainer.finish()
    return model


def predict(
    model: Model | Path | str,
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    split: str = "all",
    scene: str | None = None,
    task: Task = "predcls",
    top: int = 20,
    draw: Path | str | None = None,
    device: str = "auto",
) -> SceneGraphs:
    """Predict each sub-scene's ``top`` relations (0: all), and in SGCls its classes.

    With ``datasets`` they are also stored as a run. ``draw`` is a picture file for the first sub-scene.
    """
    if top < 0:
        raise UserError("--top must be 0 or more.")
    if draw is not None:
        from scenegraph import plots

        plots.check_picture(Path(draw))
    model = _model(model, device)
    scenes = _scenes(data, datasets, store).in_split(split)
    if scene is not None:
        if scene not in (names := set(scenes.objects["scene"])):
            raise unknown("sub-scene", scene, names)
        scenes = scenes.where(scenes.objects["scene"] == scene)
    scenes = scenes.usable_with(model.info.input)
    predicted = model.predict(scenes, task)
    objects = answers.object_rows(scenes, predicted, model.info.classes | scenes.classes)
    relations = answers.relation_rows(scenes, predicted, objects, top)
    if draw is not None:
        first = scenes.scene_of == 0
        shown = relations[relations["subject_iri"].isin(objects["iri"][first])]
        plots.draw_graph(scenes.where(first), objects[first], shown, Path(draw))
        log.info("Drew %s in %s.", objects["scene"].iloc[0], draw)
    used, run = list(objects["dataset"].unique()), None
    if data is None:
        run = open_store(store).store_predictions(
            answers.statements(relations, objects if task == "sgcls" else None),
            datasets=used,
            model=f"scenegraph {model.info.method} from {model.info.input}, {task}",
            data_checksum=model.info.checksum,
            seed=model.info.seed,
            keep_facts=True,
        )
    return SceneGraphs(relations[["dataset"] * (len(used) > 1) + PRINTED], objects, run)


def evaluate(
    model: Model | Path | str,
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    split: str = "validation",
    task: Task | Sequence[Task] = "predcls",
    rule: Rule | Sequence[Rule] = "paper",
    per_predicate: bool = False,
    device: str = "auto",
) -> pd.DataFrame:
    """R@K and mR@K in percent, with and without the graph constraint. Seen rooms are refused."""
    model = _model(model, device)
    scenes = evaluation.unseen_scenes([model], _scenes(data, datasets, store), split)
    tasks, rules = (np.atleast_1d(choice).tolist() for choice in (task, rule))
    return evaluation.recall_table(model, scenes, tasks, rules, per_predicate=per_predicate)


def gain(
    model: Model | Path | str,
    baseline: Model | Path | str,
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    split: str = "validation",
    task: Task = "predcls",
    rule: Rule = "paper",
    k: int = 5,
    plot: Path | str | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """What ``model`` gains on ``baseline`` in each predicate's R@k, in points."""
    from scenegraph import plots

    if plot is not None:
        plots.check_picture(Path(plot))
    models = [_model(each, device) for each in (model, baseline)]
    scenes = evaluation.unseen_scenes(models, _scenes(data, datasets, store), split)
    gains = evaluation.gain_table(models[0], models[1], scenes, task, rule, k)
    if plot is not None:
        plots.draw_gain(gains, Path(plot), k)
    return gains


def tsne(
    trained: Prior | Model | Path | str,
    data: Data = None,
    *,
    out: Path | str,
    datasets: Names = None,
    store: Store = None,
    split: str = "validation",
    seed: int = 0,
) -> None:
    """Draw a prior's object states and prototypes, or a model's predicate states stage by stage."""
    from scenegraph import plots

    plots.check_picture(Path(out))
    if isinstance(trained, Path | str) and folder_kind(Path(trained)) == PRIOR_KIND:
        trained = Prior.load(Path(trained))
    scenes = _scenes(data, datasets, store).in_split(split)
    if isinstance(trained, Prior):
        plots.draw_prior(trained, scenes, Path(out), seed)
    else:
        model = _model(trained, "cpu")
        plots.draw_model(model, scenes.usable_with(model.info.input), Path(out), seed)


def _scenes(data: Data, datasets: Names, store: Store) -> Scenes:
    return Scenes.from_export(resolve(data, datasets, store, triples=False))


def _selected(datasets: Names, store: Store, query: str | None = None) -> Scenes:
    from scenekg.scenegraph_store import training_scenes

    return training_scenes(
        open_store(store), [datasets] if isinstance(datasets, str) else datasets or [], query
    )


def _learn_prior(
    scenes: Scenes, preset: str, epochs: int | None, batch_size: int | None, trainer: Trainer
) -> Prior:
    settings = choose_settings(preset, max(len(scenes), 1), epochs, batch_size)
    learned = learn_prior(scenes, settings, trainer)
    log.info(
        "The prior saw %s triplets in %s sub-scenes; %.1f%% of the objects lie nearest their own prototype.",
        f"{learned.info.triplets:,}",
        f"{learned.info.scenes:,}",
        100 * learned.nearest_prototype_share(scenes),
    )
    return learned


def _trainer(out: Path | str | None, kind: str, seed: int, device: str, resume: bool) -> Trainer:
    if out is not None:
        check_writable(Path(out), kind)
    return Trainer(resolve_device(device), seed, None if out is None else Path(out), resume)


def _model(model: Model | Path | str, device: str) -> Model:
    loaded = model if isinstance(model, Model) else Model.load(Path(model))
    loaded.network.to(resolve_device(device))
    return loaded
