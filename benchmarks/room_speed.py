"""The default scene graph model: training one fold on real 3DSSG, and predicting large synthetic rooms.

    python -m benchmarks.room_speed

A prediction is timed as a whole command: starting Python, reading the scan and printing included.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import scenekg
from benchmarks.measure import SCENEKG, measure, real_data
from learning.folds import grouped_folds
from scenedata.export import Export
from scenedata.ply import write_vertices
from scenegraph.data.scenes import Scenes
from scenegraph.models.joint.model import JointModel
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import learn_prior
from scenegraph.settings import TrainingOptions
from scenegraph.training import fit_model

LABELS = ["chair", "table", "box", "cabinet", "plant", "lamp"]


def train_fold(export: Export, epochs: int | None, out: Path) -> float:
    """The seconds that the first of five folds takes, with its prior and its stage on labels."""
    everything = Scenes.from_export(export)
    validation, start_s = everything.in_split("validation"), time.perf_counter()
    held_out = np.array(validation.rooms)[grouped_folds(validation.rooms, 5) == 0]
    settings, trainer = (
        JointModel.choose_settings(validation, "boxes", TrainingOptions(epochs=epochs)),
        Trainer(),
    )
    prior = learn_prior(everything.in_split("train"), settings, trainer)
    rest = everything.where(~everything.objects["room"].isin(held_out))
    fit_model(rest, "joint", "boxes", settings, trainer, prior).save(out)
    return time.perf_counter() - start_s


def synthetic_boxes(objects: int, seed: int = 0) -> pd.DataFrame:
    """A floor, and things that stand on it, one a square metre."""
    random, side_m = np.random.default_rng(seed), objects**0.5
    size_m = np.r_[[[side_m, side_m, 0.1]], random.uniform(0.2, 1.1, (objects - 1, 3))]
    centre_m = np.c_[random.uniform(0, side_m, (objects, 2)), size_m[:, 2] / 2]
    centre_m[0] = side_m / 2, side_m / 2, -0.05
    boxes = pd.DataFrame(np.c_[centre_m, size_m], columns=["x", "y", "z", "length", "width", "height"])
    return boxes.assign(id=boxes.index + 1, label=["floor", *random.choice(LABELS, objects - 1)], yaw=0)


def write_cloud(path: Path, boxes: pd.DataFrame, points: int, *, binary: bool) -> None:
    """A PLY of points drawn inside the boxes."""
    random = np.random.default_rng(0)
    rows = boxes.iloc[random.integers(len(boxes), size=points)]
    xyz_m = (
        rows[["x", "y", "z"]]
        + (random.random((points, 3)) - 0.5) * rows[["length", "width", "height"]].to_numpy()
    )
    colours = random.integers(256, size=(3, points), dtype="u1")
    columns = [*xyz_m.to_numpy("<f4").T, *colours, rows["id"].to_numpy("<u2")]
    vertices = np.asarray(np.rec.fromarrays(columns, names="x,y,z,red,green,blue,objectId"))
    write_vertices(path, vertices, binary=binary)


def write_scans(folder: Path, points: int) -> dict[str, list[object]]:
    """The rooms to time, each with its options."""
    boxes = synthetic_boxes(100)
    boxes[["id", "label"]].to_csv(folder / "labels.csv", index=False)
    write_cloud(folder / "binary.ply", boxes, points, binary=True)
    write_cloud(folder / "ascii.ply", boxes, points, binary=False)
    synthetic_boxes(1000).to_csv(folder / "hall.csv", index=False)
    labels = ["--label-file", folder / "labels.csv"]
    return {
        f"100 objects, {points:,} points, binary": [folder / "binary.ply", *labels],
        "the same, unlabelled": [folder / "binary.ply"],
        "the same, labelled, ASCII": [folder / "ascii.ply", *labels],
        "1,000 boxes": [folder / "hall.csv"],
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="An export. Default: 3DSSG from SCENEKG_DATA.")
    parser.add_argument("--model", type=Path, help="Predict with this model, and train none.")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["fold"], help="Stop after training.")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.model is None:
            if options.data:
                export = Export.load(options.data)
            else:
                graph = scenekg.open(folder / "store")
                export = graph.export(datasets=graph.load("3dssg", real_data() / "3dssg"), triples=False)
            print(f"{'one fold':50}{train_fold(export, options.epochs, folder / 'model'):7.2f} s", flush=True)
        scans = write_scans(folder, options.points)
        for name, scan in () if options.only else scans.items():
            for title, model in (("geometry", "geometry"), ("default", options.model or folder / "model")):
                cost = measure(*SCENEKG, "scenegraph", "predict", model, "--scan", *scan)
                print(f"{name:40}{title:10}{cost}", flush=True)


if __name__ == "__main__":
    main()
