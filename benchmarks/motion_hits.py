"""A contact sheet of real hits of one event, drawn from above, to judge by eye.

    python -m benchmarks.motion_hits EVENT SHEET.png [--drives NAME...] [--nuscenes FOLDER] [--half HALF]

The actor is red, the other party blue, and the recording vehicle, where it is neither, black. Their boxes are
the source's own, unsmoothed, with seconds from the event's start: bold at the start and end, and faint
before and after. Other objects are grey, as at the start. The actor starts out heading to the right.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.motion_drives import HALVES, half, kinds_of, read_drives
from scenedata.motion.derive import derive_motion
from scenedata.motion.names import EVENTS
from scenedata.motion.sightings import ego_poses, identify, in_world, pose_off_centre_m
from scenedata.tables import SceneTables, row_of

AROUND_S = 3.0
EGO = "(ego)"
# The outline of a box of size 1 by 1, with a line from its centre to its front.
OUTLINE = np.array([0, 1, 1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1]) / 2


def hits_and_boxes(tables: SceneTables, event: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The events of one class, and every box in the world, with the recording vehicle's."""
    motion, rows, frames = derive_motion(tables, kinds_of(tables)), tables.observations, tables.frames
    known = identify(tables, {})
    place, yaw_rad = in_world(tables, known)
    boxes = motion.states.assign(
        label=tables.entities["label"].array[row_of(rows, tables.entities, ["sequence", "entity"])],
        time_s=frames["elapsed_s"].array[known.frame],
        place=place,
        yaw_rad=yaw_rad,
        size=rows["length_m"].fillna(1) + 1j * rows["width_m"].fillna(1),
    )[known.placed]
    place, yaw_rad = ego_poses(tables)
    ego = motion.ego.assign(
        track=EGO, label="Ego", time_s=frames["elapsed_s"], yaw_rad=yaw_rad, size=4.5 + 1.85j
    )
    hits = motion.events[motion.events["event"] == event]
    hits = hits.assign(
        track=hits["track"].mask(hits["is_ego"], EGO),
        other_track=hits["other_track"].mask(hits["other_is_ego"], EGO),
    )
    centre = place + (0.75 - 1j * pose_off_centre_m(tables)) * np.exp(1j * yaw_rad)
    return hits, pd.concat([boxes, ego.assign(place=centre)], ignore_index=True)


def draw(axes: Axes, hit: pd.Series, boxes: pd.DataFrame) -> None:
    """Draw one hit, from the boxes of its sequence."""
    boxes = boxes[boxes["time_s"].between(hit.start_s - AROUND_S, hit.end_s + AROUND_S)].sort_values("time_s")
    at_start = boxes[boxes["time_s"] == hit.start_s]
    first = at_start[at_start["track"] == hit.track].iloc[0]
    turn = np.exp(-1j * np.nan_to_num(boxes["heading_rad"][boxes["track"] == hit.track].iloc[0]))
    boxes = boxes.assign(
        place=(boxes["place"] - first.place) * turn, way=np.exp(1j * boxes["yaw_rad"].fillna(0)) * turn
    )

    def outline(rows: pd.DataFrame, **style: object) -> None:
        for box in rows.itertuples():
            corners = box.place + box.way * (OUTLINE.real * box.size.real + 1j * OUTLINE.imag * box.size.imag)
            axes.plot(corners.real, corners.imag, **style)

    outline(boxes[boxes["time_s"] == hit.start_s], color="0.75", linewidth=0.5)
    title = f"{hit.drives} {hit.sequence[:10]} {hit.start_s:.1f}-{hit.end_s:.1f} s"
    title += f", gap {hit.gap_m:.1f} m, ttc {hit.ttc_s:.1f} s"
    for track, colour in {EGO: "black", hit.other_track: "blue", hit.track: "red"}.items():
        trail = boxes[boxes["track"] == track]
        if trail.empty:
            continue
        place = trail["place"].to_numpy()
        axes.plot(place.real, place.imag, ".-", color=colour, linewidth=0.5, markersize=1.5)
        outline(trail[trail["time_s"].isin([hit.start_s, hit.end_s])], color=colour, linewidth=1.2)
        seconds = trail[~np.floor(trail["time_s"] - hit.start_s + 0.15).duplicated()]
        outline(seconds, color=colour, linewidth=0.4, alpha=0.4)
        for box in seconds.itertuples():
            axes.text(
                box.place.real,
                box.place.imag,
                round(box.time_s - hit.start_s),
                color=colour,
                size=8,
                clip_on=True,
            )
        if colour != "black":
            speeds = " ".join(f"{speed:.0f}" for speed in seconds["speed_mps"][:12])
            title += f"\n{colour} {trail['label'].iloc[0]} {track[-6:]}, m/s each second: {speeds}"
    during = boxes["time_s"].between(hit.start_s - 2, hit.end_s + 2)
    shown = boxes["place"][during & boxes["track"].isin([hit.track, hit.other_track])].to_numpy()
    centre = complex(shown.real.min() + shown.real.max(), shown.imag.min() + shown.imag.max()) / 2
    reach_m = max(np.ptp(shown.real) / 2, np.ptp(shown.imag), 10) + 6
    axes.set(xlim=(centre.real - reach_m, centre.real + reach_m), aspect="equal")
    axes.set(ylim=(centre.imag - reach_m / 2, centre.imag + reach_m / 2))
    if hit.event.startswith("LaneChange"):  # At true scale, a lane is too narrow to see.
        axes.set(ylim=(centre.imag - 7, centre.imag + 7), aspect="auto")
    axes.set_title(title, size=8)
    axes.tick_params(labelsize=6)


def sheet(found: dict[str, tuple[pd.DataFrame, pd.DataFrame]], count: int, seed: int) -> Figure:
    """Draw a random sample of the hits of some drives."""
    hits = pd.concat([hits.assign(drives=name) for name, (hits, _) in found.items()], ignore_index=True)
    sample = hits.sample(min(count, len(hits)), random_state=seed)
    rows = max(1, -(-len(sample) // 4))
    figure = Figure(figsize=(20, 3.1 * rows), layout="tight")
    figure.suptitle(f"{len(sample)} of {len(hits)} hits")
    for number, (_, hit) in enumerate(sample.iterrows(), 1):
        boxes = found[hit.drives][1]
        draw(figure.add_subplot(rows, 4, number), hit, boxes[boxes["sequence"] == hit.sequence])
    return figure


def main() -> None:
    """Write the sheet."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("event", choices=EVENTS)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--drives", nargs="+", help="names that motion_drives.read_drives takes")
    parser.add_argument("--nuscenes", type=Path, help="the folder that write_nuscenes.py has filled")
    parser.add_argument("--half", choices=HALVES, default="all")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = options.drives or ["kitti", "av2", "pandaset", *(["nuscenes"] if options.nuscenes else [])]
    found = {
        name: hits_and_boxes(half(read_drives(name, options.nuscenes), options.half), options.event)
        for name in names
    }
    sheet(found, options.count, options.seed).savefig(options.sheet, dpi=100)


if __name__ == "__main__":
    main()
