"""IDF1 and CPU time of the tracker on real detections, and on annotations with their ids hidden.

    python -m benchmarks.tracking [--peer PYTHON] [--held-out] [--work FOLDER] [CASE]...

norfair needs numpy 1, so PYTHON is that of another environment, with norfair, motmetrics and pyarrow<18.
Its tuned settings are kept in FOLDER. Even-numbered sequences are for tuning; --held-out scores the odd too.
"""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import real_data
from benchmarks.tracking_idf1 import close_pairs, identified
from learning.intervals import bootstrap_interval
from scenedata.motion.kinds import Kind
from scenedata.motion.tracking import boxes_in_world
from scenedata.motion.tracking_links import link_boxes
from scenedata.readers import reader
from scenedata.tables import DEFAULT_MIN_SCORE, SceneTables

# The classes of nuScenes' and KITTI's tracking benchmarks.
KINDS = (
    dict.fromkeys(["car", "truck", "bus", "trailer", "Car"], Kind.VEHICLE)
    | dict.fromkeys(["bicycle", "motorcycle", "Cyclist"], Kind.CYCLIST)
    | dict.fromkeys(["pedestrian", "Pedestrian"], Kind.PERSON)
)
CASES = ("centerpoint", "pvrcnn", "sparsedrive", "nuscenes-annotations", "kitti-annotations")
COLUMNS = ["sequence", "time_s", "label", "kind", "score", "x_m", "y_m", "yaw_rad", "length_m", "width_m"]


def nuscenes(name: str) -> pd.DataFrame:
    """A world-frame table of nuScenes' validation scenes."""
    folder = real_data() / "nuscenes-val"
    rows = pd.read_parquet(folder / f"{name}.parquet").merge(pd.read_parquet(folder / "frames.parquet"))
    units = {
        "x": "x_m",
        "y": "y_m",
        "yaw": "yaw_rad",
        "length": "length_m",
        "width": "width_m",
        "id": "track",
    }
    return rows.rename(columns=units).assign(
        time_s=rows["time"] / 1e6,
        range_m=np.hypot(rows["x"] - rows["ego_x"], rows["y"] - rows["ego_y"]),
        kind=rows["label"].map(KINDS),
    )


def kitti(tables: SceneTables) -> pd.DataFrame:
    """KITTI's boxes in the world. A van counts as a car, as the detector knows no vans."""
    strong = tables.observations[tables.observations["is_box"]].merge(tables.entities)
    rows = pd.concat([strong, tables.weak_detections], ignore_index=True).replace({"label": {"Van": "Car"}})
    return boxes_in_world(tables, rows, KINDS)


def load(case: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The boxes to link, and the true boxes."""
    if case in ("pvrcnn", "kitti-annotations"):
        tables = reader("kitti")(real_data() / "kitti")
        boxes = truth = kitti(tables)
        if case == "pvrcnn":
            boxes = kitti(reader("detections")(real_data() / "kitti-pvrcnn", of=tables))
    else:
        truth = nuscenes("boxes")
        boxes = truth if case == "nuscenes-annotations" else nuscenes(case)

    def scored(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["label"].isin(KINDS)].reset_index(drop=True)
        return rows.reindex(columns=[*COLUMNS, "range_m"]).assign(
            weak=lambda kept: kept["score"] < DEFAULT_MIN_SCORE,
            tuning=rows["sequence"].str[-1].astype(int) % 2 == 0,
            true_track=pd.factorize(rows.get("track", rows["sequence"]))[0],
        )

    return scored(boxes).drop(columns="true_track"), scored(truth)


def report(half: str, boxes: pd.DataFrame, truth: pd.DataFrame, tracks: dict[str, np.ndarray]) -> None:
    """Print each tracker's IDF1, and the first one's lead with its 95% interval by sequence."""
    sizes = pd.concat([boxes["sequence"], truth["sequence"]]).value_counts().sort_index()
    pairs = close_pairs(boxes, truth)
    right = {name: identified(pairs, track[boxes.index]) for name, track in tracks.items()}
    counts = pd.DataFrame(right).reindex(sizes.index).fillna(0).to_numpy()

    def idf1(weights: np.ndarray) -> np.ndarray:
        return 2 * (weights @ counts) / (weights @ sizes.to_numpy())

    figures = idf1(np.ones(len(sizes)))
    line = "  ".join(f"{name} {figure:.4f}" for name, figure in zip(tracks, figures, strict=True))
    if len(tracks) > 1:
        low, high = bootstrap_interval(lambda weights: -np.diff(idf1(weights)), len(sizes))
        line += f"  lead {figures[0] - figures[1]:+.4f} [{low[0]:+.4f}, {high[0]:+.4f}]"
    print(f"  {half}, {len(sizes)} sequences: IDF1  {line}")


def compare(case: str, peer: str | None, folder: Path, held_out: bool) -> None:
    """Link one case's boxes with both trackers, and score the ids of the boxes that are not weak."""
    boxes, truth = load(case)
    start_s = time.process_time()
    tracks = {"scenekg": link_boxes(boxes)}
    print(f"{case}: {len(boxes):,} boxes\n  CPU time: scenekg {time.process_time() - start_s:.2f} s")
    strong = boxes[~boxes["weak"]]
    if peer:
        folder.mkdir(parents=True, exist_ok=True)
        # The tuning half's first sequences are enough to check the measure, and motmetrics is slow.
        first = np.unique(strong.loc[strong["tuning"], "sequence"])[:4]
        checked = strong[strong["sequence"].isin(first)]
        checked = checked.assign(track=tracks["scenekg"][checked.index])
        for name, table in {"boxes": boxes, "truth": truth, "checked": checked}.items():
            table.to_parquet(folder / f"{name}.parquet")
        worker = [peer, Path(__file__).with_name("tracking_norfair.py"), folder]
        report("check", checked, truth[truth["sequence"].isin(first)], tracks)
        print(f"  check, by motmetrics: {float(subprocess.check_output([*worker, '--motmetrics'])):.4f}")
        subprocess.run(worker, check=True)
        result = np.load(folder / "norfair.npz")
        tracks["norfair"] = result["track"]
        print(f"  CPU time: norfair {result['tuned_s']:.2f} s tuned, {result['quickest_s']:.2f} s at best")
    for half, tuning in [("tuning", True), ("held out", False)][: 1 + held_out]:
        report(half, strong[strong["tuning"] == tuning], truth[truth["tuning"] == tuning], tracks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--work", type=Path, default=Path("build/tracking"), metavar="FOLDER")
    arguments = parser.parse_args()
    for chosen in arguments.cases:
        compare(chosen, arguments.peer, arguments.work / chosen, arguments.held_out)
