"""Track ids for the boxes of a drive's typed tables that have none."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from scenedata.motion.kinds import Kind
from scenedata.motion.sightings import ego_poses
from scenedata.motion.tracking_links import link_boxes
from scenedata.tables import FRAME_KEY, SceneTables, row_of

LINKED = "linked-"
"""The start of every id that the tracker gives, which tells it from a source's own."""

_MEASURES = ["x_m", "y_m", "yaw_rad", "length_m", "width_m"]


def link_tracks(tables: SceneTables, kinds: Mapping[str, Kind]) -> SceneTables:
    """Give a track id to each box that has none. No sequence's result depends on another.

    Args:
        tables: Whole sequences. ``frames``, ``entities``, ``observations`` and ``weak_detections`` are read.
        kinds: The kind of each label. A label that is left out is ``Kind.OTHER``.

    Returns:
        The same rows in the same order, with ``entities.track`` filled in: ``linked-1``, ``linked-2``...
        in each sequence. A source's own ids stay. A box gets no id if it has no x and y, or its frame no time
        or pose. ``weak_detections`` gains a column ``track``, filled where a detection continues a track.
    """
    entities, rows, weak = tables.entities, tables.observations, tables.weak_detections
    without_id = entities["track"].isna().to_numpy()
    rows = rows[rows["is_box"] & rows["x_m"].notna()]
    if not without_id.any() or rows.empty:
        return tables
    entity = row_of(rows, entities, ["sequence", "entity"])
    rows, entity = rows[without_id[entity]], entity[without_id[entity]]
    strong = rows[[*FRAME_KEY, *_MEASURES]].assign(label=entities["label"].array.take(entity), weak=False)
    boxes = pd.concat([strong, weak[[*FRAME_KEY, *_MEASURES, "label"]].assign(weak=True)], ignore_index=True)
    boxes = boxes_in_world(tables, boxes, kinds)
    usable = np.isfinite(boxes["time_s"] + boxes["x_m"] + boxes["y_m"]).to_numpy()
    track = np.full(len(boxes), -1)
    track[usable] = link_boxes(boxes[usable])
    names = _names(track, boxes["sequence"], entities)
    own_names = entities["track"].copy()
    own_names.iloc[entity] = names[: len(rows)]
    return replace(
        tables,
        entities=entities.assign(track=own_names),
        weak_detections=weak.assign(track=names[len(rows) :]),
    )


def boxes_in_world(tables: SceneTables, boxes: pd.DataFrame, kinds: Mapping[str, Kind]) -> pd.DataFrame:
    """Turn labelled boxes of the frames of ``tables`` into the input of :func:`link_boxes`."""
    frame = row_of(boxes, tables.frames, FRAME_KEY)
    origin, heading = ego_poses(tables)
    ahead_left = boxes["x_m"].to_numpy() + 1j * boxes["y_m"].to_numpy()
    place = origin[frame] + ahead_left * np.exp(1j * heading)[frame]
    label, labels = pd.factorize(boxes["label"], use_na_sentinel=False)
    return boxes.assign(
        time_s=tables.frames["elapsed_s"].to_numpy()[frame],
        x_m=place.real,
        y_m=place.imag,
        yaw_rad=boxes["yaw_rad"] + heading[frame],
        range_m=abs(ahead_left),
        kind=np.array([kinds.get(name, Kind.OTHER) for name in labels], np.int8)[label],
    )


def _names(
    track: np.ndarray, sequence: pd.Series, entities: pd.DataFrame
) -> pd.api.extensions.ExtensionArray:
    """The id of each box's track. Numbers go on from the highest that its sequence already has."""
    a_box = np.empty(track.max(initial=-1) + 1, np.int64)
    a_box[track[track >= 0]] = np.flatnonzero(track >= 0)
    sequence = sequence.take(a_box)
    named = entities[entities["track"].str.fullmatch(LINKED + "[0-9]{1,15}")]
    taken = named["track"].str.removeprefix(LINKED).astype(int).groupby(named["sequence"]).max()
    number = sequence.groupby(sequence).cumcount() + 1 + sequence.map(taken).fillna(0).astype(int)
    return (LINKED + number.astype("str")).array.take(track, allow_fill=True)
