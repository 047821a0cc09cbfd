"""Indoor scene graphs from Python: the twins of the ``scenekg scenegraph`` commands.

``data`` is an export or its folder; or name ``datasets`` in ``store``. A folder needs no pyoxigraph.
A room of your own goes to :func:`scenekg.rooms.predict_scan`.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from learning.device import resolve_device
from learning.process_group import ProcessGroup
from scenedata.errors import UserError, unknown
from scenedata.export import Export
from scenedata.folders import check_writable, folder_kind
from scenedata.report import log
from scenedata.runs import Run
from scenedata.scans.labels import classes_of
from scenegraph.data.rooms import readable
from scenegraph.data.scenes import Scenes
from scenegraph.evaluation import tables as evaluation
from scenegraph.evaluation.crossvalidation import retrain_by_fold
from scenegraph.models.base import MODEL_KIND, PRIOR_KIND, SceneGraphModel
from scenegraph.models.joint.model import JointModel
from scenegraph.models.joint.training import JointTraining
from scenegraph.models.paper.model import Model
from scenegraph.models.paper.training import share_of_rooms, train_model
from scenegraph.models.registry import load_model
from scenegraph.neural.trainer import Trainer
from scenegraph.output import graphs as answers
from scenegraph.output.graphs import SceneGraphs
from scenegraph.prior.autoencoder import Prior, learn_prior
from scenegraph.settings import (
    Input,
    Method,
    Part,
    Rule,
    Settings,
    Task,
    check_choice,
    choose_settings,
    joint_settings,
)
from scenegraph.suggestions import suggestions
from scenekg.api.data import resolve
from scenekg.api.runs import stored
from scenekg.api.stores import open_store

if TYPE_CHECKING:
    from scenekg.graph import SceneKG

Data: TypeAlias = Export | Path | str | None
Names: TypeAlias = Sequence[str] | str | None
Store: TypeAlias = "SceneKG | Path | str | None"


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
    learned = _learn_prior(scenes, choose_settings(preset, max(len(scenes), 1), epochs, batch_size), trainer)
    if out is not None and trainer.processes.is_leader:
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
    method: Method | None = None,
    input: Input | None = None,
    without: Sequence[Part] = (),
    split: Literal["train", "all"] = "train",
    fraction: float = 1.0,
    preset: str = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
) -> Model | JointModel:
    """Train a model, on ``fraction`` of the rooms of ``split``. Without ``prior``, one is learned first.

    ``method`` defaults to ``joint``, or with the paper's preset to the paper's ``knowledge``. ``input``
    defaults to the richest that half of the training objects have; for ``joint``, that any have.
    """
    method = method or ("knowledge" if preset == "paper" else "joint")
    check_choice("method", method, Method)
    check_choice("preset", preset, Literal["default", "paper"])
    check_choice("input", input or "labels", Input)
    check_choice("training split", split, Literal["train", "all"])
    if method == "joint" and preset == "paper":
        raise UserError("The method joint is not the paper's; leave out --preset or --method.")
    if without and method != "joint":
        raise UserError("--without applies only to the method joint.")
    uses_prior = Settings(without=tuple(without)).uses_prior(method)
    if prior is not None and not uses_prior:
        raise UserError(f"The method {method} uses no prior{' here' * bool(without)}; leave out --prior.")
    trainer = _trainer(out, MODEL_KIND, seed, device, resume)
    learned = Prior.load(Path(prior)) if isinstance(prior, Path | str) else prior
    everything = _scenes(data, datasets, store)
    scenes = everything.in_split(split)
    input = input or _richest_input(scenes, everything, method)
    if method == "joint":
        scenes = share_of_rooms(scenes, fraction, seed)
        with_input = len(np.unique(scenes.scene_of[scenes.has(input)]))
        settings = joint_settings(max(with_input, 1), epochs, batch_size, tuple(dict.fromkeys(without)))
        if not with_input:
            scenes.usable_with(input)  # says what is missing
        uses_prior &= bool(len(everything.where(everything.objects["split"] == "train").triplets))
    else:
        scenes = share_of_rooms(scenes.usable_with(input), fraction, seed)
        settings = choose_settings(preset, len(scenes), epochs, batch_size)
    if learned is None and uses_prior:
        source = _selected(datasets, store) if data is None else everything.in_split("train")
        own = settings if method == "joint" else choose_settings(preset, len(source), epochs, batch_size)
        learned = _learn_prior(source, own, trainer)
    model = (
        JointTraining(input, settings, trainer).train(scenes, learned)
        if method == "joint"
        else train_model(scenes, method, input, settings, trainer, learned)
    )
    if out is not None and trainer.processes.is_leader:
        model.save(Path(out))
    trainer.finish()
    return model


def predict(
    model: SceneGraphModel | Path | str,
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    split: str = "all",
    scene: str | None = None,
    task: Task = "predcls",
    top: int | None = None,
    min_probability: float | None = None,
    one_per_pair: bool = False,
    draw: Path | str | None = None,
    device: str = "auto",
) -> SceneGraphs:
    """Predict each sub-scene's ``top`` relations (0: all; 20 by default), and in SGCls its classes.

    With ``datasets`` they are also stored as a run. ``draw`` is a picture file for the first sub-scene.
    """
    if top is None:
        top = 20 if min_probability is None else 0
    selection = answers.Selection(top, min_probability or 0, one_per_pair)
    if draw is not None:
        from scenegraph.evaluation import plots

        plots.check_picture(Path(draw))
    model = load_model(model, device)
    scenes = _scenes(data, datasets, store).in_split(split)
    if scene is not None:
        if scene not in (names := set(scenes.objects["scene"])):
            raise unknown("sub-scene", scene, names)
        scenes = scenes.where(scenes.objects["scene"] == scene)
    scenes = readable(scenes, model.info)
    predicted = model.predict(scenes, task)
    objects = answers.object_rows(scenes, predicted, model.info.classes | scenes.classes)
    relations = answers.relation_rows(scenes, predicted, objects, selection)
    if draw is not None:
        first = scenes.scene_of == 0
        shown = relations[relations["subject_iri"].isin(objects["iri"][first])]
        plots.draw_graph(scenes.where(first), objects[first], shown, Path(draw))
        log.info("Drew %s in %s.", objects["scene"].iloc[0], draw)
    used, run = list(objects["dataset"].unique()), None
    if data is None:
        run = stored(
            pd.DataFrame(),
            Run(
                answers.statements(relations, objects if task == "sgcls" else None),
                datasets=used,
                model=f"scenegraph {model.info.method} from {model.info.input}, {task}",
                data_checksum=model.info.checksum,
                seed=model.info.seed,
                keep_facts=True,
            ),
            store,
        ).attrs["run"]
    return SceneGraphs.of(relations, objects, run)


def evaluate(
    model: SceneGraphModel | Path | str,
    data: Data = None,
    *,
    datasets: Names = None,
    store: Store = None,
    split: str = "validation",
    task: Task | Sequence[Task] = "predcls",
    rule: Rule | Sequence[Rule] | None = None,
    per_predicate: bool = False,
    folds: int | None = None,
    whole_scans: bool = False,
    jitter_m: float = 0.0,
    without_support: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """R@K and mR@K in percent, with and without the graph constraint. Seen rooms are refused.

    With ``folds``, the model's settings are trained again for each fold of the split's rooms, on all other
    sub-scenes. The predictions are pooled and scored once, by default under all three rules.
    """
    model = load_model(model, device)
    rule = rule or (get_args(Rule) if folds else "paper")
    tasks, rules = (np.atleast_1d(choice).tolist() for choice in (task, rule))
    for each in tasks:
        model.info.check_task(each)
    for each in rules:
        check_choice("rule", each, Rule)
    if not 0 <= jitter_m <= 1:
        raise UserError("--jitter is in metres, from 0 to 1.")
    everything = _scenes(data, datasets, store)
    if folds is None:
        scenes = evaluation.unseen_scenes([model], everything, split)
    else:
        scenes = readable(everything.in_split(split), model.info)
        model = retrain_by_fold(
            model.info, everything, scenes.rooms, folds, Trainer(ProcessGroup(resolve_device(device)), seed)
        )
        log.info(
            "Cross-validated by room: this is not the papers' protocol, so their figures do not compare."
        )
    conditions = evaluation.Conditions(whole_scans, jitter_m, without_support, seed)
    table = evaluation.recall_table(
        model, scenes, tasks, rules, per_predicate=per_predicate, conditions=conditions, intervals=bool(folds)
    )
    return table.assign(split=table["split"] + f", {folds} folds") if folds else table


def suggest(
    prior: Prior | JointModel | Path | str,
    labels: Sequence[str] | str,
    *,
    predicate: str | None = None,
    top: int = 20,
) -> pd.DataFrame:
    """Likely relations among ``labels``, from a prior's counts alone; for one label, with any class."""
    known = _prior_or_model(prior)
    if not isinstance(known, Prior | JointModel):
        raise UserError("Suggestions come from a prior, or from a model of the method joint.")
    names = [
        name
        for label in (labels.split(",") if isinstance(labels, str) else labels)
        if (name := label.strip())
    ]
    classes = classes_of(names, {}, known.info.classes)
    for name in names:
        if classes.get(name) not in known.info.classes:
            raise unknown("class", name, known.info.classes.values())
    return suggestions(
        known.network.counts, known.info.classes, [(name, classes[name]) for name in names], predicate, top
    )


def gain(
    model: SceneGraphModel | Path | str,
    baseline: SceneGraphModel | Path | str,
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
    from scenegraph.evaluation import plots

    if plot is not None:
        plots.check_picture(Path(plot))
    models = [load_model(each, device) for each in (model, baseline)]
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
    from scenegraph.evaluation import plots

    plots.check_picture(Path(out))
    drawn = _prior_or_model(trained)
    scenes = _scenes(data, datasets, store).in_split(split)
    if isinstance(drawn, Prior):
        plots.draw_prior(drawn, scenes, Path(out), seed)
    elif isinstance(drawn, Model):
        plots.draw_model(drawn, scenes.usable_with(drawn.info.input), Path(out), seed)
    else:
        raise UserError("t-SNE draws a prior, or the stages of the paper's model: train --method knowledge.")


def _richest_input(scenes: Scenes, everything: Scenes, method: Method) -> Input:
    least_share = 1e-9 if method == "joint" else 0.5
    richest_first: tuple[Input, ...] = ("points", "boxes", "labels")
    input = next(name for name in richest_first if scenes.has(name).mean() >= least_share)
    log.info("The input is %s: the richest that enough training objects have.", input)
    if method == "joint" and input == "labels" and everything.has("boxes").any():
        log.warning("Only the validation rooms have boxes. For a model that reads scans, give --split all.")
    return input


def _prior_or_model(trained: Prior | SceneGraphModel | Path | str) -> Prior | SceneGraphModel:
    if isinstance(trained, Path | str) and folder_kind(Path(trained)) == PRIOR_KIND:
        return Prior.load(Path(trained))
    return trained if isinstance(trained, Prior) else load_model(trained, "cpu")


def _scenes(data: Data, datasets: Names, store: Store) -> Scenes:
    return Scenes.from_export(resolve(data, datasets, store, triples=False))


def _selected(datasets: Names, store: Store, query: str | None = None) -> Scenes:
    from scenekg.api.prior_scenes import training_scenes

    return training_scenes(
        import_module("scenekg").open(open_store(store).path),
        [datasets] if isinstance(datasets, str) else datasets or [],
        query,
    )


def _learn_prior(scenes: Scenes, settings: Settings, trainer: Trainer) -> Prior:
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
    return Trainer(ProcessGroup.join(device), seed, None if out is None else Path(out), resume)
