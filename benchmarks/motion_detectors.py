"""Whether a detector's tracks give the same events as the annotations. ``motion_quality`` prints it."""

import pandas as pd

from scenedata.motion.derive import Motion
from scenedata.motion.names import EVENTS
from scenedata.tables import FRAME_KEY, SceneTables, row_of

SAME_PLACE_M = 2.0
# Events are matched by their own class, and these are counted together.
COUNTED_AS = {
    **dict.fromkeys(["LeftTurn", "RightTurn", "UTurn"], "Turn"),
    **dict.fromkeys(["LaneChangeLeft", "LaneChangeRight"], "LaneChange"),
}


def moments(tables: SceneTables, motion: Motion) -> pd.DataFrame:
    """A row for each frame of each event, with the event's number and its parties' places (x + iy).

    The recording vehicle's events alone are left out: they come from the poses, whoever made the boxes.
    """
    events = motion.events[~motion.events["is_ego"] | motion.events["other_track"].notna()]
    rows = events.drop(columns="frame").reset_index(names="number")
    rows = rows.merge(tables.frames[[*FRAME_KEY, "elapsed_s"]], on="sequence")
    rows = rows[rows["elapsed_s"].between(rows["start_s"], rows["end_s"])]
    # In an event of one object, the recording vehicle stands in as the other party, which always agrees.
    states = pd.concat([motion.states.dropna(subset="track"), motion.ego.assign(track="")])
    places = (states["world_x_m"] + 1j * states["world_y_m"]).array
    actor, other = (
        places.take(
            row_of(rows.assign(track=rows[party].fillna("")), states, [*FRAME_KEY, "track"]), allow_fill=True
        )
        for party in ("track", "other_track")
    )
    return rows[[*FRAME_KEY, "event", "number"]].assign(actor=actor, other=other)


def agreement(annotated: tuple[SceneTables, Motion], detected: tuple[SceneTables, Motion]) -> pd.DataFrame:
    """By class, each side's events in the sequences that both cover, and the share that the other has too.

    Two events agree if they have one class, and in some frame of both each party is at the same place.
    """
    sides = {"annotated": moments(*annotated), "detected": moments(*detected)}
    both = sides["annotated"].merge(
        sides["detected"], on=[*FRAME_KEY, "event"], suffixes=("_annotated", "_detected")
    )
    for party in ("actor", "other"):
        both = both[(both[f"{party}_annotated"] - both[f"{party}_detected"]).abs() <= SAME_PLACE_M]
    columns = {}
    for side, rows in sides.items():
        events = rows[rows["sequence"].isin(detected[0].sequences["sequence"])].drop_duplicates("number")
        shared = events["number"].isin(both[f"number_{side}"]).groupby(events["event"].replace(COUNTED_AS))
        columns |= {side: shared.size(), f"{side}, shared": shared.mean()}
    return pd.DataFrame(columns).reindex(list(dict.fromkeys(COUNTED_AS.get(name, name) for name in EVENTS)))
