"""The figures of docs/rooms.md: the default model and its ablations, five folds by room, on real 3DSSG.

    python -m benchmarks.room_quality [--work DIR] [--rows NAME...]

Each fold's model is kept in the work folder, and so is each finished row; delete it to start again.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

import scenekg
from benchmarks.measure import real_data
from learning.folds import grouped_folds
from scenedata.export import Export
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.scenes import Scenes
from scenegraph.evaluation.crossvalidation import OutOfFold, retrain_by_fold
from scenegraph.evaluation.tables import Conditions, recall_table
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.models.joint.model import JointModel
from scenegraph.models.registry import BUILT_IN, load_model
from scenegraph.settings import Input, Task, TrainingOptions
from scenekg import scenegraph

FOLDS = 5
# Ablations train one network where the default averages three, so "one network" is the row to compare with.
TRAINED: dict[str, tuple[Input, int, tuple[str, ...]]] = {
    "default": ("boxes", 3, ()),
    "no prior": ("boxes", 1, ("prior",)),
    "no graph network": ("boxes", 1, ("graph",)),
    "no ontology": ("boxes", 1, ("ontology",)),
}
ROWS = [*BUILT_IN, *TRAINED, "labels only"]
HARDER = [Conditions(whole_scans=True), Conditions(jitter_m=0.03)]


class ByProbability:
    """A model that is ranked by its printed probabilities."""

    def __init__(self, model: SceneGraphModel) -> None:
        self.model, self.info = model, model.info

    def predict_pairs(self, scenes: Scenes, task: Task = "predcls") -> ModelOutput:
        return replace(self.model.predict_pairs(scenes, task), ranking=None)


def folds_of(row: str, everything: Scenes, rooms: list[str], work: Path, epochs: int | None) -> OutOfFold:
    """What ``evaluate --folds`` trains for a model of ``train --split all``; kept on disk."""
    input, members, without = TRAINED[row]
    options = TrainingOptions(epochs=epochs, without=without)
    settings = replace(
        JointModel.choose_settings(everything.in_rooms(rooms), input, options), members=members
    )
    info = ModelInfo("joint", input, settings, everything.classes, [], 0, "", 0)
    folders = [work / f"{row} {fold}" for fold in range(FOLDS)]
    if not all(folder.exists() for folder in folders):
        for model, folder in zip(
            retrain_by_fold(info, everything, rooms, FOLDS).models, folders, strict=True
        ):
            assert isinstance(model, JointModel)
            model.save(folder)
    fold_of_room = dict(zip(rooms, grouped_folds(rooms, FOLDS).tolist(), strict=True))
    return OutOfFold(info, [JointModel.load(folder) for folder in folders], fold_of_room)


def figures(row: str, export: Export, work: Path, epochs: int | None) -> pd.DataFrame:
    """A row's recall, and that of its variants."""
    everything = Scenes.from_export(export)
    scenes = everything.in_split("validation")

    def table(
        name: str, model: SceneGraphModel, tasks: list[Task], conditions: list[Conditions], full: bool = False
    ) -> pd.DataFrame:
        rules = ["paper", "strict", "vlsat"] if full else ["paper"]
        parts = [
            recall_table(model, scenes, tasks, rules, conditions=each, intervals=True) for each in conditions
        ]
        return pd.concat(parts).assign(row=name)

    plain, no_support, both = [Conditions()], [Conditions(without_support=True)], ["predcls", "sgcls"]
    if row in BUILT_IN:
        return table(row, load_model(row), ["predcls"], plain + no_support + HARDER, full=True)
    if row == "labels only":  # the official split
        model = scenegraph.train(export, input="labels", epochs=epochs, out=work / row)
        return pd.concat([
            table(row, model, ["predcls"], plain + no_support, full=True),
            table("labels only, one network", first_network(model), ["predcls"], plain + no_support),
            table("labels only, by probability", ByProbability(model), ["predcls"], plain),
        ])  # fmt: skip
    pooled = folds_of(row, everything, scenes.rooms, work, epochs)
    if row != "default":
        return pd.concat([table(row, pooled, both, plain), table(row, pooled, ["predcls"], no_support)])
    single = replace(pooled, models=[first_network(model) for model in pooled.models])
    return pd.concat([
        table(row, pooled, both, plain, full=True),
        table(row, pooled, both, no_support + HARDER),
        table("one network", single, both, plain),
        table("one network", single, ["predcls"], no_support),
        table("by probability", ByProbability(pooled), both, plain),
    ])  # fmt: skip


def first_network(model: SceneGraphModel) -> JointModel:
    """What training with one member would have given."""
    assert isinstance(model, JointModel)
    return JointModel(model.info, type(model.network)([model.network.first]))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, default=Path("room-quality"))
    parser.add_argument("--data", type=Path, help="3DSSG's folder. Default: the one in SCENEKG_DATA.")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args(arguments)
    if not (folder := options.work / "export").exists():
        graph = scenekg.open(options.work / "store")
        graph.export(folder, datasets=graph.load("3dssg", options.data or real_data() / "3dssg"))
    export = Export.load(folder)
    for row in options.rows:
        if not (kept := options.work / f"{row}.csv").exists():
            figures(row, export, options.work, options.epochs).to_csv(kept, index=False)
        shown = pd.read_csv(kept).set_index("row").drop(columns=["method", "split", "vocabulary", "scenes"])
        print(shown.to_string(), flush=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main()
