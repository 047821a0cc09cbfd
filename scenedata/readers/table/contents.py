"""What a table's rows put in its frames: entities, their boxes, weak detections and other columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scenedata.readers.table.frames import first_rows
from scenedata.report import Count, log
from scenedata.userfiles import numbers, whole_numbers
from scenedata.userfiles.values import ABSENT

_KEY = ["sequence", "frame"]
_MEASURES = {"score": "score", "x": "x_m", "y": "y_m", "z": "z_m"}
_NO_TRACK = (*ABSENT, "-1")


@dataclass(frozen=True)
class Contents:
    """Three of the scene tables. ``observations`` is indexed by the position of its row in the table."""

    entities: pd.DataFrame
    observations: pd.DataFrame
    weak_detections: pd.DataFrame
    frame_of_observation: np.ndarray

    def placed_frames(self, frame_count: int) -> np.ndarray:
        """Which frames can answer a question of distance: all but those whose entities all lack a place."""
        placed = np.ones(frame_count, dtype=bool)
        placed[self.frame_of_observation] = False
        placed[self.frame_of_observation[self.observations[["x_m", "y_m"]].notna().all(axis=1)]] = True
        return placed


def contents(name: str, rows: pd.DataFrame, frame_of_row: np.ndarray, min_score: float) -> Contents:
    """Split the labelled rows into entities and weak detections."""
    things = rows[[*_KEY, "label"]].reset_index(drop=True)
    things["position"] = frame_of_row
    things["count"] = whole_numbers(name, rows["count"], default=1) if "count" in rows else 1
    things["track"] = _tracks(rows["id"], frame_of_row).array if "id" in rows else ""
    for column, measure in _MEASURES.items():
        things[measure] = numbers(name, rows[column]) if column in rows else np.nan

    labelled = things["label"] != ""
    nameless = ~labelled & (things["score"] > 0)
    if nameless.any():
        first = f"{rows.index.name} {rows.index[nameless.idxmax()]}"
        log.warning(
            "%s: rows with a score but no label, left out: %s (first at %s).",
            name,
            Count(nameless.sum()),
            first,
        )
    things = things[labelled & (things["count"] > 0)]
    weak = things["score"] < min_score
    weak_detections = things.loc[weak, [*_KEY, "label", *_MEASURES.values()]]
    if weak.any():
        log.info("%s: rows scored under %g, kept as weak detections: %s.", name, min_score, Count(weak.sum()))
    if (things["score"] > 1).any() and min_score <= 1:
        log.warning("%s has scores over 1; set --min-score (now %g) on the same scale.", name, min_score)

    things = things[~weak].sort_values("position", kind="stable")
    things = things.assign(number=_entity_numbers(things))
    if "id" in rows and things.duplicated(["position", "number"]).any():
        by_score = things.sort_values("score", ascending=False, kind="stable")
        repeated = by_score.duplicated(["position", "number"])
        first = f"{rows.index.name} {rows.index[repeated.index[repeated].min()]}"
        log.warning(
            "%s: repeats of an id in its frame, left out: %s (first at %s).",
            name,
            Count(repeated.sum()),
            first,
        )
        things = things.drop(index=repeated.index[repeated])

    entities = _entities(things.iloc[first_rows(things["number"].to_numpy())])
    observations = things[[*_KEY, "count", *_MEASURES.values()]].assign(
        entity=entities["entity"].array.take(things["number"].to_numpy()),
        is_box=things[["score", "x_m", "y_m"]].notna().any(axis=1),
    )
    return Contents(entities, observations, weak_detections, things["position"].to_numpy())


def _tracks(ids: pd.Series, frame_of_row: np.ndarray) -> pd.Series:
    """The ids, empty where the row has none."""
    # A column of whole numbers with gaps comes out of pandas as 7.0.
    marked = ids.str.lower().isin(_NO_TRACK)
    if ids[~marked].str.fullmatch(r"-?[0-9]+\.0").all():
        ids = ids.str.removesuffix(".0")
        marked |= ids == "-1"
    # Among words, NA or -1 may be a real id, but not if one frame has it twice.
    marks = pd.DataFrame({"id": ids, "frame": frame_of_row})[marked & (ids != "")]
    if len(marks) and (marks.duplicated().any() or ids[~marked].str.isdigit().all()):
        return ids.mask(marked, "")
    return ids


def _entity_numbers(things: pd.DataFrame) -> np.ndarray:
    """Number the entities from 0: one for each track and label, and one for each row without a track."""
    if (things["track"] == "").all():
        return np.arange(len(things))
    alone = np.where(things["track"] == "", np.arange(len(things)), -1)
    keys = things[["sequence", "track", "label"]].assign(alone=alone)
    return keys.groupby(list(keys), sort=False).ngroup().to_numpy()


def _entities(firsts: pd.DataFrame) -> pd.DataFrame:
    """Name each entity ``id``, ``id~label`` if its track changes label, or ``frame~label~n`` without one."""
    tracked = firsts["track"] != ""
    frame, label = _escaped(firsts["frame"]), _escaped(firsts["label"])
    repeat = firsts.groupby([firsts["position"], firsts["label"], tracked], sort=False).cumcount()
    entity = frame + "~" + label + "~" + repeat.astype("str")
    if tracked.any():
        track = _escaped(firsts["track"])
        changing = firsts.duplicated(["sequence", "track"], keep=False)
        entity = entity.mask(tracked, track.mask(changing, track + "~" + label))
    return firsts[["sequence", "label"]].assign(entity=entity, track=firsts["track"].where(tracked))


def _escaped(names: pd.Series) -> pd.Series:
    return names.str.replace("%", "%25").str.replace("~", "%7E")


def properties(
    rows: pd.DataFrame, columns: list[str], frame_of_row: np.ndarray, found: Contents
) -> pd.DataFrame:
    """The user's other columns: on the frame if constant within every frame, else on each row's entity."""
    if not columns:
        return pd.DataFrame()
    rows = rows.reset_index(drop=True)
    firsts = first_rows(frame_of_row)
    whole_frame = pd.Series(None, index=rows.index, dtype="str")
    entity = found.observations["entity"].reindex(rows.index)
    parts = []
    for column in columns:
        codes = pd.factorize(rows[column])[0]
        if (codes == codes[firsts][frame_of_row]).all():
            kept, owner = rows.iloc[firsts], whole_frame
        else:
            kept, owner = rows[entity.notna() | (rows["label"] == "")], entity
        kept = kept[kept[column] != ""]
        parts.append(kept[_KEY].assign(entity=owner[kept.index], key=column, value=kept[column]))
    return pd.concat(parts).drop_duplicates()
