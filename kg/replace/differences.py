"""Comparing a source with the stored tables of a dataset, sequence by sequence.

A value that the stored tables lack is a gain and not a difference, so a reader may learn new columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kg.load.batches import Batch
from kg.load.labels import Labelling
from kg.load.linked import with_iris
from kg.load.stored import StoredDataset
from kg.store.terms import dataset_iri
from scenedata.readers.driving.geometry import POSE_COLUMNS
from scenedata.tables import EGO_POSE, FRAME_KEY, SCHEMAS, SceneTables, row_of, rows_in

_KEYS = {
    "sequences": ["sequence"],
    "frames": FRAME_KEY,
    "entities": ["sequence", "entity"],
    "observations": [*FRAME_KEY, "entity"],
    "weak_detections": FRAME_KEY,
    "ignored_regions": FRAME_KEY,
    "relations": ["sequence", "subject", "predicate", "object"],
    "images": [*FRAME_KEY, "camera"],
    "properties": [*FRAME_KEY, "entity", "key"],
    "points": ["sequence", "scan", "track"],
}
_POSITION = ["lat", "lon", "heading_deg"]
_BOX = ["score", "x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad"]
# What predictions rest on, beside classes. A row more in one of these tables is a change, except in `points`.
_EVIDENCE = {
    "frames": ["iri", "frame_index", "time", "scan", *_POSITION, *POSE_COLUMNS],
    "entities": ["track"],
    "observations": ["count", *_BOX],
    "weak_detections": _BOX,
    "relations": [],
    "points": ["xyz"],
}
_FILLED_IN = ("night", "has_pose", "is_box")
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Differences:
    """How a source differs from a stored dataset. A sequence that it lacks differs in every way."""

    changed: set[str]
    """The sequences whose frames, objects or classes differ, so that their predictions are outdated."""
    altered: set[str]
    """The sequences in which the source's own values differ, be it only an image's path or a note."""
    frames: pd.DataFrame
    """The frames that are gone or differ: ``sequence``, ``frame``, and whether each ``loses_map`` data
    (its position differs) and ``loses_detections`` (the format's pose, which placed them, differs)."""
    reposed: pd.DataFrame
    """The ``sequence`` and ``frame`` of each frame whose ego pose differs."""


def compare(
    stored: StoredDataset, batches: Sequence[Batch], labelling: Labelling, *, same_label_map: bool
) -> Differences:
    """Compare ``batches``, labelled as they will be written, with what is ``stored``."""
    dataset = dataset_iri(stored.state.manifest.base, stored.graph.name)
    changed = set(stored.sequences).difference(*(batch.sequences for batch in batches))
    altered = set(changed)
    absent = stored.tables(changed, ["frames"]).frames[FRAME_KEY]
    frames = [absent.assign(loses_map=True, loses_detections=True)]
    reposed = [absent]
    # An upgrade may give a label a finer class, or read a user's column as its own. Neither is a change.
    upgrading = stored.is_of_first_release
    meaning = "label" if upgrading and same_label_map else "class"
    for batch in batches:
        old = _without_former_poses(stored.tables(batch.sequences))
        if old.frames.empty:
            continue
        new = with_iris(batch.tables(), dataset, labelling)
        for name in _EVIDENCE if upgrading else SCHEMAS:
            rows = _Rows(name, getattr(old, name), rows_in(getattr(new, name), old.sequences, ["sequence"]))
            if name in _EVIDENCE:
                differing = rows.sequences_differing(_EVIDENCE[name])
                differing |= rows.sequences_grown() if name != "points" else set()
                changed |= differing | rows.sequences_differing([meaning])
                altered |= differing
            others = set(SCHEMAS[name]).difference(_FILLED_IN, _KEYS[name], _EVIDENCE.get(name, ()))
            altered |= rows.sequences_differing(["label"] if upgrading else sorted(others))
            if name == "frames":
                marks = {
                    "loses_map": rows.differing(_POSITION),
                    "loses_detections": rows.differing(POSE_COLUMNS),
                }
                frames.append(rows.old[FRAME_KEY].assign(**marks)[rows.differing(_EVIDENCE[name])])
                reposed.append(rows.old[FRAME_KEY][rows.differing(EGO_POSE)])
    return Differences(changed, altered, pd.concat(frames, ignore_index=True), pd.concat(reposed))


class _Rows:
    """One table's stored rows, each paired with the source's row of the same key."""

    def __init__(self, name: str, old: pd.DataFrame, new: pd.DataFrame) -> None:
        key = _KEYS[name]
        if name == "weak_detections":  # these have no ids, and their order means nothing
            old, new = (rows.sort_values(["score", "label", "x_m"], ignore_index=True) for rows in (old, new))
        self.old, self.new = old, new
        if old[key].equals(new[key]):
            self._new_row = np.arange(len(old))
        else:
            self._new_row = row_of(_numbered(old[key]), _numbered(new[key]), [*key, "repeat"])

    def differing(self, columns: Sequence[str]) -> np.ndarray:
        """For each stored row, whether it is gone or has lost its value in one of ``columns``."""
        differs = self._new_row < 0
        for column in self.old.columns.intersection(columns) if not differs.all() else ():
            old = self.old[column]
            new = self.new.reindex(columns=[column])[column].take(self._new_row).set_axis(old.index)
            if old.dtype == "float64":
                same = np.isclose(old, new, rtol=0, atol=_TOLERANCE)
            else:
                same = (old == new).to_numpy(bool, na_value=False)
            differs |= old.notna().to_numpy() & ~same
        return differs

    def sequences_differing(self, columns: Sequence[str]) -> set[str]:
        """The sequences of the :meth:`differing` rows."""
        return set(self.old["sequence"][self.differing(columns)].unique())

    def sequences_grown(self) -> set[str]:
        """The sequences in which the source has a row that is not stored."""
        is_new = np.ones(len(self.new), bool)
        is_new[self._new_row[self._new_row >= 0]] = False
        return set(self.new["sequence"][is_new].unique())


def _numbered(keys: pd.DataFrame) -> pd.DataFrame:
    """``keys`` made unique by a column ``repeat``."""
    keys = keys.fillna("")
    return keys.assign(repeat=keys.groupby(list(keys.columns)).cumcount().astype("str"))


def _without_former_poses(tables: SceneTables) -> SceneTables:
    """Blank the ``EGO_POSE`` of frames from the first release, where those columns meant something else."""
    frames = tables.frames
    if "ego_qw" not in frames:
        return tables
    poses = {name: frames[name].where(frames["ego_qw"].isna()) for name in EGO_POSE}
    return replace(tables, frames=frames.assign(**poses))
