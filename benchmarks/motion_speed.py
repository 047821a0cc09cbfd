"""The time that all motion and events take: of one Argoverse 2 log, of a crowd, and at trainval's size.

    python -m benchmarks.motion_speed [--nuscenes FOLDER]

FOLDER is what ``nuscenes-val/write_nuscenes.py`` writes. Its real scenes are one batch, which is derived as
often as it takes to reach trainval's number of boxes. Reading the files is not timed.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.motion_drives import kinds_of, read_drives
from scenedata.motion.derive import derive_motion
from scenedata.tables import SceneTables

TRAINVAL_BOXES = 1_166_187


def crowded(tables: SceneTables, copies: int) -> SceneTables:
    """The same drive with each object so many times, 3 m apart."""

    def copied(rows: pd.DataFrame, *ids: str) -> pd.DataFrame:
        parts = [rows.assign(**{name: rows[name] + f"-{n}" for name in ids}) for n in range(copies)]
        return pd.concat(parts, ignore_index=True)

    rows = copied(tables.observations, "entity")
    rows["y_m"] += np.repeat(np.arange(copies) * 3.0, len(tables.observations))
    return replace(tables, observations=rows, entities=copied(tables.entities, "entity", "track"))


def report(name: str, tables: SceneTables, batches: int = 1) -> None:
    """Print the median of five runs."""
    kinds, costs = kinds_of(tables), []
    for _ in range(5):
        start = np.array([time.perf_counter(), time.process_time()])
        events = sum(len(derive_motion(tables, kinds).events) for _ in range(batches))
        costs.append([time.perf_counter(), time.process_time()] - start)
    wall_s, cpu_s = np.median(costs, axis=0)
    boxes = tables.observations["is_box"].sum() * batches
    print(f"{name:28}{boxes:10,} boxes {events:8,} events {wall_s:7.3f} s {cpu_s:7.3f} CPU s")


def main() -> None:
    """Time each case."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nuscenes", type=Path)
    options = parser.parse_args()
    log = read_drives("av2")
    report("Argoverse 2 log", log)
    report("with 1,000 objects a frame", crowded(log, 13))
    report("KITTI", read_drives("kitti"))
    if options.nuscenes:
        batch = read_drives("nuscenes", options.nuscenes)
        report("trainval's size", batch, -(-TRAINVAL_BOXES // batch.observations["is_box"].sum()))


if __name__ == "__main__":
    main()
