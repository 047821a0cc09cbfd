"""Builds a driving dataset's entities, events and observations from a reader's frames and boxes.

Rows refer to frames and boxes by position until the last step, so each text column is built once.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from scenedata.names import HAS_PARTICIPANT
from scenedata.omissions import warn_of
from scenedata.tables import SceneTables, Source

_SHARED_WITH_EVENTS = ("x_m", "y_m", "score")
"""The columns that an event's observation copies from its participant's box."""


def clock_columns(time_us: np.ndarray | ExtensionArray, zone: str | None = None) -> dict[str, object]:
    """``time`` for microseconds since 1970 UTC, and ``utc_offset_min`` in the IANA ``zone`` if given."""
    time = pd.to_datetime(time_us, unit="us", utc=True)
    if zone is None:
        return {"time": time}
    offset = time.tz_convert(zone).tz_localize(None) - time.tz_localize(None)
    return {"time": time, "utc_offset_min": pd.array(offset // pd.Timedelta(minutes=1), "Int64")}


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
    events, state_event, participants = _per_owner(objects, box_object[state_box], states["label"])
    sequence_row, names = pd.factorize(frames["sequence"])
    whole = pd.DataFrame({"sequence": names, "entity": names})
    around, around_entity, _ = _per_owner(whole, sequence_row[around_frame], surroundings["label"])
    entities = pd.concat([objects, events, around], ignore_index=True)

    frame_row = np.concatenate([box_frame, box_frame[state_box], around_frame])
    order = np.argsort(frame_row, kind="stable")
    frame_row = frame_row[order]
    entity_row = np.concatenate(
        [box_object, len(objects) + state_event, len(objects) + len(events) + around_entity]
    )[order]
    # Each numeric column gets a NaN appended below, which row -1 picks for an entity without a box.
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
    """An empty table of ``label`` and the row-number column ``position``."""
    return pd.DataFrame({position: np.empty(0, int), "label": pd.array([], "str")})


def _number_groups(keys: Sequence[np.ndarray | pd.Series]) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of ``keys`` as they appear: each row's group, and each group's first row."""
    group = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, values = pd.factorize(key, use_na_sentinel=False)
        group = pd.factorize(group * len(values) + codes)[0]
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


def _text_at(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return column.take(rows).astype("str").reset_index(drop=True)


def _objects(frames: pd.DataFrame, boxes: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """One entity per track and label, or per box where there is no track; and each box's entity."""
    frame_row = boxes["frame_row"].to_numpy(int)
    untracked = np.where(boxes["track"].isna(), np.arange(len(boxes)), -1)
    sequence_row = pd.factorize(frames["sequence"])[0][frame_row]
    box_object, first = _number_groups([sequence_row, boxes["track"], boxes["label"], untracked])
    sighting = pd.Series(box_object * len(frames) + frame_row)
    repeat = sighting.groupby(sighting, sort=False).cumcount()
    if repeat.any():
        warn_of("Boxes that repeat a track id in a frame, kept as separate objects", (repeat > 0).sum())
        box_object, first = _number_groups([box_object, repeat])
    objects = pd.DataFrame(
        {
            "sequence": _text_at(frames["sequence"], frame_row[first]),
            "label": _text_at(boxes["label"], first),
            "track": _text_at(boxes["track"], first),
        }
    )
    place_in_frame = objects.groupby(frame_row[first]).cumcount().astype("str")
    entity = objects["track"].fillna(_text_at(frames["frame"], frame_row[first]) + "-" + place_in_frame)
    entity = entity.mask(repeat.to_numpy()[first] > 0, entity + "~" + _text_at(repeat, first))
    relabelled = objects.assign(entity=entity).duplicated(["sequence", "entity"])
    return objects.assign(entity=entity.mask(relabelled, entity + "-" + objects["label"])), box_object


def _per_owner(
    owners: pd.DataFrame, owner_row: np.ndarray, labels: pd.Series
) -> tuple[pd.DataFrame, np.ndarray, pd.Series]:
    """Make one entity per owner and label: an object's event, or a sequence's surroundings.

    Returns those entities, each input row's entity, and each entity's owner.
    """
    entity_row, first = _number_groups([owner_row, labels])
    owner, label = _text_at(owners["entity"], owner_row[first]), _text_at(labels, first)
    sequence = _text_at(owners["sequence"], owner_row[first])
    entities = pd.DataFrame({"sequence": sequence, "label": label, "entity": owner + "-" + label})
    return entities, entity_row, owner
