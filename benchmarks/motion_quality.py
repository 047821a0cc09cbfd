"""Derived motion beside what people said and sensors measured.

    python -m benchmarks.motion_quality [--half tuning|held-out|all] [--nuscenes FOLDER]

Thresholds were set on the tuning half: the sequences with an even number. Intervals are 95% ones, from
resampling whole sequences. FOLDER is what ``nuscenes-val/write_nuscenes.py`` writes; with it, events are also
compared between nuScenes' annotations and CenterPoint's boxes.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import real_data
from benchmarks.motion_detectors import agreement
from benchmarks.motion_drives import HALVES, half, kinds_of, read_drives
from scenedata.motion.derive import Motion, derive_motion
from scenedata.tables import FRAME_KEY, SceneTables, row_of

CARS, PEOPLE = ("Car", "Van"), ("Pedestrian", "Person", "Person_sitting")
MOVING = ("Moving", "Walking", "Running")
# Each behaviour of Refer-KITTI-V2: the labels that it covers, and the events or the facing that stand for it.
BEHAVIOURS = {
    "car moving": (CARS, MOVING),
    "car parked": (CARS, ("Stationary",)),
    "person standing": (PEOPLE, ("Stationary",)),
    "car same direction": (CARS, "same"),
    "car oncoming": (CARS, "opposite"),
    "car turning": (CARS, ("LeftTurn", "RightTurn", "UTurn")),
    "person walking": (PEOPLE, ("Walking",)),
}
PANDASET = {
    "object_motion.Moving": MOVING,
    "object_motion.Parked": ("Stationary",),
    "object_motion.Stopped": ("Stationary",),
    "pedestrian_behavior.Walking": ("Walking",),
    "pedestrian_behavior.Standing": ("Stationary",),
}


def boxes_of(tables: SceneTables, motion: Motion) -> pd.DataFrame:
    """The states, with each box's label and time."""
    states = motion.states
    return states.assign(
        label=tables.entities["label"].array[row_of(states, tables.entities, ["sequence", "entity"])],
        time_s=tables.frames["elapsed_s"].array[row_of(states, tables.frames, FRAME_KEY)],
    )


def acts_in(boxes: pd.DataFrame, motion: Motion, events: tuple[str, ...]) -> np.ndarray:
    """Whether each box is the actor of one of these events."""
    chosen = motion.events[motion.events["event"].isin(events) & ~motion.events["is_ego"]]
    joined = boxes[["sequence", "track", "time_s"]].reset_index().merge(chosen, on=["sequence", "track"])
    return boxes.index.isin(joined["index"][joined["time_s"].between(joined["start_s"], joined["end_s"])])


def tally(sequence: pd.Series, said: np.ndarray, found: np.ndarray) -> pd.DataFrame:
    """For each sequence, how many were both said and found, said, and found."""
    return (
        pd.DataFrame({"both": said & found, "said": said, "found": found}).groupby(sequence.to_numpy()).sum()
    )


def f1(counts: pd.DataFrame) -> pd.Series:
    """F1 for each behaviour, from counts whose index has one."""
    total = counts.groupby(level="behaviour", sort=False).sum()
    return 2 * total["both"] / (total["said"] + total["found"])


def interval(counts: pd.DataFrame, measure: Callable[[pd.DataFrame], float]) -> str:
    """A measure of counts whose index has a level ``sequence``, with its interval."""
    codes, names = pd.factorize(counts.index.get_level_values("sequence"))
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), 300)
    low, high = np.nanpercentile([measure(counts.mul(draw[codes], axis=0)) for draw in draws], [2.5, 97.5])
    return f"{measure(counts):.3f} ({low:.3f} to {high:.3f})"


def behaviour_counts(tables: SceneTables, motion: Motion) -> pd.DataFrame:
    """Counts over (frame, object) by behaviour and sequence, in the sequences that have the behaviour."""
    boxes = boxes_of(tables, motion)
    labelled = pd.read_parquet(real_data() / "tables" / "kitti-behaviours.parquet")
    labelled = labelled[labelled["sequence"].isin(boxes["sequence"])].rename(columns={"id": "track"})
    counts = {}
    for behaviour, (labels, rule) in BEHAVIOURS.items():
        rows = labelled[labelled["behaviour"] == behaviour].astype({"frame": "str"})
        holds = (
            (boxes["facing"] == rule).to_numpy() if isinstance(rule, str) else acts_in(boxes, motion, rule)
        )
        said = row_of(boxes, rows, [*FRAME_KEY, "track"]) >= 0
        found = tally(boxes["sequence"], said, holds & boxes["label"].isin(labels).to_numpy())
        # A labelled (frame, object) that has no box counts as missed.
        counts[behaviour] = found.assign(said=rows.groupby("sequence").size()).dropna()
    return pd.concat(counts, names=["behaviour", "sequence"])


def ego_turn_counts(tables: SceneTables, motion: Motion) -> pd.DataFrame:
    """Counts of scenes by side: the description says "turn left", and the vehicle has a LeftTurn."""
    described = pd.read_parquet(real_data() / "tables" / "nuscenes-ego-paths.parquet").drop_duplicates(
        "sequence"
    )
    scenes, counts = described[described["sequence"].isin(tables.sequences["sequence"])], {}
    for side in ("left", "right"):
        turning = motion.events["sequence"][motion.events["event"] == f"{side.title()}Turn"]
        said = scenes["description"].str.lower().str.contains(f"turn {side}").to_numpy()
        counts[side] = tally(scenes["sequence"], said, scenes["sequence"].isin(turning).to_numpy())
    return pd.concat(counts, names=["side", "sequence"])


def pandaset_agreement(tables: SceneTables, motion: Motion) -> pd.DataFrame:
    """For each of PandaSet's attributes, its boxes and the share that have the matching event."""
    boxes = boxes_of(tables, motion)
    said = boxes.merge(tables.relations, left_on=["sequence", "entity"], right_on=["sequence", "subject"])
    rows = {}
    for attribute, events in PANDASET.items():
        theirs = said[said["label"] == attribute].assign(entity=said["object"])
        agrees = acts_in(boxes, motion, events)[row_of(theirs, boxes, [*FRAME_KEY, "entity"])]
        rows[attribute] = {"boxes": len(theirs), "agree": agrees.mean()}
    return pd.DataFrame.from_dict(rows, orient="index")


def oxts_errors(motion: Motion) -> pd.DataFrame:
    """The vehicle's derived speed and acceleration, less those of KITTI's inertial unit."""
    folder = real_data() / "kitti" / "training" / "oxts"
    errors = []
    for sequence, ego in motion.ego.groupby("sequence"):
        oxts = np.loadtxt(folder / f"{sequence}.txt")[ego["frame"].astype(int)]
        north, east, forward_mps2 = oxts[:, 6], oxts[:, 7], oxts[:, 14]
        measured = np.column_stack([np.hypot(north, east), forward_mps2])
        error = ego[["speed_mps", "acceleration_mps2"]] - measured
        # KITTI's tracking files have no times. A clock that runs off 10 Hz shows as a steady ratio.
        errors.append(error.assign(speed_ratio=(ego["speed_mps"] / measured[:, 0])[measured[:, 0] > 5]))
    return pd.concat(errors).abs().describe(percentiles=[0.5, 0.95, 0.99])


def main() -> None:
    """Print each comparison."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", choices=HALVES, default="all")
    parser.add_argument("--nuscenes", type=Path)
    options = parser.parse_args()
    names = ["kitti", "pvrcnn", "paths", *(["nuscenes", "centerpoint"] if options.nuscenes else [])]
    drives = {name: half(read_drives(name, options.nuscenes), options.half) for name in names}
    drives["pandaset"] = read_drives("pandaset")
    motions = {name: derive_motion(tables, kinds_of(tables)) for name, tables in drives.items()}

    counts = behaviour_counts(drives["kitti"], motions["kitti"])
    total = counts.groupby(level="behaviour", sort=False).sum()
    scores = {
        "F1": f1(counts),
        "recall": total["both"] / total["said"],
        "precision": total["both"] / total["found"],
    }
    print(f"KITTI's behaviours\n{pd.DataFrame(scores).round(3)}")
    print("mean", interval(counts, lambda drawn: f1(drawn).mean()))
    turns = ego_turn_counts(drives["paths"], motions["paths"])
    print(f"\nThe vehicle's turns, of {turns['said'].sum()} described")
    print("recall   ", interval(turns, lambda drawn: drawn["both"].sum() / drawn["said"].sum()))
    print("precision", interval(turns, lambda drawn: drawn["both"].sum() / drawn["found"].sum()))
    print(f"\nPandaSet's attributes\n{pandaset_agreement(drives['pandaset'], motions['pandaset']).round(3)}")
    print(f"\nAbsolute error against oxts\n{oxts_errors(motions['kitti']).round(3)}")
    for annotated, detected in {"kitti": "pvrcnn", "nuscenes": "centerpoint"}.items():
        if detected in drives:
            shares = agreement(*((drives[name], motions[name]) for name in (annotated, detected)))
            print(f"\nEvents from {annotated} and {detected}\n{shares.round(2)}")


if __name__ == "__main__":
    main()
