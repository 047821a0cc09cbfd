"""Tunes and runs norfair for tracking.py, in an environment with norfair, motmetrics and pyarrow<18.

python benchmarks/tracking_norfair.py FOLDER
    reads boxes.parquet and truth.parquet, writes norfair.*
python benchmarks/tracking_norfair.py FOLDER --motmetrics
    prints motmetrics' IDF1 of checked.parquet
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import motmetrics
import numpy as np
import pandas as pd
from norfair import Detection, OptimizedKalmanFilterFactory, Tracker
from tracking_idf1 import MATCH_M, close_pairs, identified

# The search starts from each first value. Distances are in metres, and times in frames.
CHOICES = {
    "distance": (3, 0.7, 1, 1.5, 2, 4.5, 7, 10, 14),
    "patience": (10, 2, 5, 20, 50),
    "R": (1, 0.02, 0.2, 4, 20),
    "velocity_variance": (1, 0.1, 10, 100),
    "least_score": (0.5, 0.4, 0.3, 0.2),
}


def follow(boxes: pd.DataFrame, clock: dict[str, np.ndarray], settings: dict[str, float]) -> np.ndarray:
    """Each box's track, or -1 for one under the least score."""
    track = np.full(len(boxes), -1)
    points, labels = boxes[["x_m", "y_m"]].to_numpy()[:, None], boxes["label"].tolist()
    given = boxes.assign(row=np.arange(len(boxes)))[~(boxes["score"] < settings["least_score"])]
    for sequence, rows in given.groupby("sequence"):
        tracker = Tracker(
            "euclidean",
            settings["distance"],
            hit_counter_max=settings["patience"],
            initialization_delay=0,
            filter_factory=OptimizedKalmanFilterFactory(
                R=settings["R"], vel_variance=settings["velocity_variance"]
            ),
            past_detections_length=0,
        )
        row, at_time = rows["row"].to_numpy(), rows.groupby("time_s").indices
        for time_s in clock[sequence]:
            found = [Detection(points[n], data=n, label=labels[n]) for n in row[at_time.get(time_s, [])]]
            for tracked in tracker.update(found):
                track[tracked.last_detection.data] = tracked.global_id
    return track


def tune(boxes: pd.DataFrame, truth: pd.DataFrame, clock: dict[str, np.ndarray]) -> dict[str, float]:
    """The settings of highest IDF1, changing one at a time until none improves it."""
    pairs = close_pairs(boxes, truth)
    pairs = pairs[~boxes["weak"].to_numpy()[pairs["row"]]]

    @cache
    def score(**settings: float) -> int:
        return identified(pairs, follow(boxes, clock, settings)).sum()

    best, before = {name: values[0] for name, values in CHOICES.items()}, None
    while best != before:
        before = best
        for name, values in CHOICES.items():
            best = max([best, *(best | {name: value} for value in values)], key=lambda tried: score(**tried))
    return best


def run(folder: Path) -> None:
    """Track each label with the settings that are best for it on the tuning half."""
    boxes, truth = (pd.read_parquet(folder / f"{name}.parquet") for name in ("boxes", "truth"))
    clock = {name: np.unique(rows) for name, rows in boxes.groupby("sequence")["time_s"]}
    by_label, saved = dict(list(boxes.groupby("label"))), folder / "settings.json"
    if not saved.exists():
        tuned = {label: tune(rows[rows["tuning"]], truth, clock) for label, rows in by_label.items()}
        saved.write_text(json.dumps(tuned, indent=1))
    tuned, track = json.loads(saved.read_text()), np.full(len(boxes), -1)
    start_s = time.process_time()
    for label, rows in by_label.items():
        track[rows.index] = follow(rows, clock, tuned[label])
    middle_s = time.process_time()
    # One tracker for all labels, without weak boxes, is norfair's quickest use.
    follow(boxes, clock, tuned[boxes["label"].mode()[0]] | {"least_score": 0.5})
    times_s = {"tuned_s": middle_s - start_s, "quickest_s": time.process_time() - middle_s}
    np.savez(folder / "norfair.npz", track=track, **times_s)


def reference_idf1(folder: Path) -> float:
    """IDF1 over the sequences of checked.parquet, by motmetrics."""
    boxes, truth = (pd.read_parquet(folder / f"{name}.parquet") for name in ("checked", "truth"))
    truth = truth[truth["sequence"].isin(boxes["sequence"])].rename(columns={"true_track": "track"})
    both = pd.concat([boxes.assign(true=False), truth.assign(true=True)])
    counts = []
    for _, sequence in both.groupby("sequence"):
        accumulator = motmetrics.MOTAccumulator(auto_id=True)
        for _, frame in sequence.groupby("time_s"):
            true, own = frame[frame["true"]], frame[~frame["true"]]
            apart_m = np.linalg.norm(
                true[["x_m", "y_m"]].to_numpy()[:, None] - own[["x_m", "y_m"]].to_numpy(), axis=2
            )
            same = true["label"].to_numpy()[:, None] == own["label"].to_numpy()
            accumulator.update(
                true["track"], own["track"], np.where(same & (apart_m <= MATCH_M), apart_m, np.nan)
            )
        counts.append(motmetrics.metrics.create().compute(accumulator, metrics=["idtp", "idfp", "idfn"]))
    total = pd.concat(counts).sum()
    return 2 * total["idtp"] / (2 * total["idtp"] + total["idfp"] + total["idfn"])


if __name__ == "__main__":
    if "--motmetrics" in sys.argv:
        print(reference_idf1(Path(sys.argv[1])))
    else:
        run(Path(sys.argv[1]))
