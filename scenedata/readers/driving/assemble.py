"""From a reader's boxes to entities, events and observations.

Rows refer to frames and boxes by position until the last step, so each text column is built once.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.names import HAS_PARTICIPANT
from scenedata.readers.driving.notes import Notes
from scenedata.report import log, progress
from scenedata.tables import SceneTables, Source

FRAME_INTERVAL_S = 0.1
"""Of KITTI and PandaSet, for where no times are given."""

_SEQUENCES_PER_GROUP = 4
_SHARED_WITH_EVENTS = ("x_m", "y_m", "score")


def clock_columns(time_us: np.ndarray, zone: str | None = None) -> dict[str, object]:
    """``time`` for microseconds since 1970 UTC, and ``utc_offset_min`` in the IANA ``zone`` if given."""
    time = pd.to_datetime(time_us, unit="us", utc=True)
    if zone is None:
        return {"time": time}
    offset = time.tz_convert(zone).tz_localize(None) - time.tz_localize(None)
    return {"time": time, "utc_offset_min": pd.array(offset // pd.Timedelta(minutes=1), "Int64")}


def in_groups(sequences: Mapping[str, Path]) -> list[dict[str, Path]]:
    """Sequences' paths by name, a few at a time."""
    listed = list(sequences.items())
    starts = range(0, len(listed), _SEQUENCES_PER_GROUP)
    return [dict(listed[start : start + _SEQUENCES_PER_GROUP]) for start in starts]


def read_sequences(
    title: str, sequences: Mapping[str, Path], read_one: Callable[[str, Path, Notes], SceneTables | None]
) -> SceneTables:
    """Read each sequence by its name and path, then report once what they lacked."""
    notes, parts = Notes(), []
    with progress(f"Reading {len(sequences):,} {title}", len(sequences)) as advance:
        for name, path in sequences.items():
            parts.append(read_one(name, path, notes))
            advance(1)
    if not any(parts):
        raise UserError(f"{next(iter(sequences.values()))} holds no frame.")
    notes.add("Sequences without a frame, left out: {}", sum(part is None for part in parts))
    notes.report()
    return SceneTables.concat(filter(None, parts))


def images_of(frames: pd.DataFrame, paths: Mapping[str, Sequence[str | None]]) -> pd.DataFrame:
    """The ``images`` table, from each camera's path for every frame (None where it has none)."""
    wide = frames[["sequence", "frame"]].join(pd.DataFrame(paths, index=frames.index, dtype="str"))
    return wide.melt(["sequence", "frame"], var_name="camera", value_name="path").dropna()


def assemble(
    source: Source,
    frames: pd.DataFrame,
    boxes: pd.DataFrame | None,
    *,
    states: pd.DataFrame | None = None,
    surroundings: pd.DataFrame | None = None,
    **tables: pd.DataFrame,
) -> SceneTables:
    """Build a dataset's tables, with observations in the order of ``frames``.

    ``boxes`` has ``frame_row``, ``track`` (missing where the source has no ids), ``label`` and any
    numeric columns of an observation. ``states`` has ``box_row`` and ``label``: each label of an
    object becomes one event, observed wherever a box has that state. ``surroundings`` has
    ``frame_row`` and ``label``: each label of a sequence becomes one entity without boxes.
    """
    frames = frames.reset_index(drop=True).astype({"sequence": "str", "frame": "str"})
    boxes = _no_rows("frame_row").assign(track=pd.array([], "str")) if boxes is None else boxes
    states = _no_rows("box_row") if states is None else states
    surroundings = _no_rows("frame_row") if surroundings is None else surroundings
    box_frame, state_box = boxes["frame_row"].to_numpy(int), states["box_row"].to_numpy(int)
    around_frame = surroundings["frame_row"].to_numpy(int)

    objects, box_object = _objects(frames, boxes)
    events, state_event, participants = _owned(objects, box_object[state_box], states["label"])
    sequence_row, names = pd.factorize(frames["sequence"])
    whole = pd.DataFrame({"sequence": names, "entity": names})
    around, around_entity, _ = _owned(whole, sequence_row[around_frame], surroundings["label"])
    entities = pd.concat([objects, events, around], ignore_index=True)

    frame_row = np.concatenate([box_frame, box_frame[state_box], around_frame])
    order = np.argsort(frame_row, kind="stable")
    frame_row = frame_row[order]
    entity_row = np.concatenate(
        [box_object, len(objects) + state_event, len(objects) + len(events) + around_entity]
    )[order]
    # Row -1 of each numeric column is a NaN, for what has no box.
    box_row = np.concatenate([np.arange(len(boxes)), state_box, np.full(len(around), -1)[around_entity]])
    is_box = order < len(boxes)
    place_row = box_row[order]
    own_row = np.where(is_box, place_row, -1)
    observations = {
        "sequence": frames["sequence"].array.take(frame_row),
        "frame": frames["frame"].array.take(frame_row),
        "entity": entities["entity"].array.take(entity_row),
        "is_box": is_box,
    } | {
        name: np.append(boxes[name], np.nan)[place_row if name in _SHARED_WITH_EVENTS else own_row]
        for name in boxes.columns.drop(["frame_row", "track", "label"])
    }
    relations = events[["sequence"]].assign(
        subject=events["entity"], predicate=HAS_PARTICIPANT, object=participants
    )
    return SceneTables.of(
        source,
        frames=frames,
        entities=entities,
        observations=pd.DataFrame(observations, copy=False),
        relations=relations,
        **({"sequences": whole[["sequence"]]} | tables),
    )


def _no_rows(position: str) -> pd.DataFrame:
    return pd.DataFrame({position: np.empty(0, int), "label": pd.array([], "str")})


def _groups(keys: Sequence[np.ndarray | pd.Series]) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of ``keys`` as they appear: each row's group, and each group's first row."""
    group = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, values = pd.factorize(key, use_na_sentinel=False)
        group = pd.factorize(group * len(values) + codes)[0]
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


def _text(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return column.take(rows).astype("str").reset_index(drop=True)


def _objects(frames: pd.DataFrame, boxes: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """One entity per track and label, or per box where there is no track; and each box's entity."""
    frame_row = boxes["frame_row"].to_numpy(int)
    untracked = np.where(boxes["track"].isna(), np.arange(len(boxes)), -1)
    sequence_row = pd.factorize(frames["sequence"])[0][frame_row]
    box_object, first = _groups([sequence_row, boxes["track"], boxes["label"], untracked])
    sighting = pd.Series(box_object * len(frames) + frame_row)
    repeat = sighting.groupby(sighting, sort=False).cumcount()
    if repeat.any():
        count = f"{np.count_nonzero(repeat):,}"
        log.warning("Boxes that repeat a track id within a frame, kept as objects of their own: %s.", count)
        box_object, first = _groups([box_object, repeat])
    objects = pd.DataFrame(
        {
            "sequence": _text(frames["sequence"], frame_row[first]),
            "label": _text(boxes["label"], first),
            "track": _text(boxes["track"], first),
        }
    )
    place_in_frame = objects.groupby(frame_row[first]).cumcount().astype("str")
    entity = objects["track"].fillna(_text(frames["frame"], frame_row[first]) + "-" + place_in_frame)
    entity = entity.mask(repeat.to_numpy()[first] > 0, entity + "~" + _text(repeat, first))
    relabelled = objects.assign(entity=entity).duplicated(["sequence", "entity"])
    return objects.assign(entity=entity.mask(relabelled, entity + "-" + objects["label"])), box_object


def _owned(
    owners: pd.DataFrame, owner_row: np.ndarray, labels: pd.Series
) -> tuple[pd.DataFrame, np.ndarray, pd.Series]:
    """One entity per owner and label. Returns them, each input row's entity and each entity's owner."""
    entity_row, first = _groups([owner_row, labels])
    owner, label = _text(owners["entity"], owner_row[first]), _text(labels, first)
    sequence = _text(owners["sequence"], owner_row[first])
    return (
        pd.DataFrame({"sequence": sequence, "label": label, "entity": owner + "-" + label}),
        entity_row,
        owner,
    )
