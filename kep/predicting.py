"""Rank the classes that frames do not show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kep.frames import Frames
from kep.head import Head
from kep.history import History
from kep.model import Domain, Model
from kep.reasons import Reasons
from kep.signals import Signals
from scenedata.errors import UserError
from scenedata.report import log

DEFAULT_TOP = 3


@dataclass(frozen=True)
class Request:
    """Which predictions to give."""

    top: int | None = None
    """For each frame; 0 is every candidate. By default 3, or with ``limit`` every candidate."""
    limit: int | None = None
    """Rank across frames, and give so many runs of frames."""
    min_probability: float = 0.0
    explain: bool = False

    def __post_init__(self) -> None:
        if (self.top or 0) < 0 or (self.limit is not None and self.limit < 1):
            raise UserError("--top cannot be negative, and --limit must be at least 1.")
        if not 0 <= self.min_probability <= 1:
            raise UserError(f"--min-probability must lie between 0 and 1, not {self.min_probability}.")

    def pick(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns of the cells wanted, likeliest first in each row. No candidate is -1."""
        top = (0 if self.limit else DEFAULT_TOP) if self.top is None else self.top
        order = np.argsort(-chances, axis=1, kind="stable")[:, : top or None]
        rows, places = np.nonzero(np.take_along_axis(chances, order, axis=1) >= self.min_probability)
        return rows, order[rows, places]


def predict_frames(
    model: Model, domain: Domain, frames: Frames, labels: np.ndarray, request: Request
) -> pd.DataFrame:
    """Predict for the frames of one dataset; ``labels`` spell the classes.

    Returns ``sequence``, ``frame``, ``label``, ``probability``, then ``first_frame`` and ``last_frame``
    with a limit, ``reason`` if asked for, and ``iri`` and ``class`` for the store.
    """
    reasons = Reasons(domain.tally, labels) if request.explain else None
    head_of = _head_of(model, domain, frames)
    parts = []
    for number in np.unique(head_of):
        rows = np.flatnonzero(head_of == number)
        own = frames if len(rows) == len(frames) else frames.take(rows)
        for part in _ranked(domain, domain.heads[number], own, request, reasons):
            parts.append(part.assign(row=rows[part["row"]], first=rows[part["first"]]))
    found = pd.concat(parts, ignore_index=True)
    if request.limit:
        found = _peaks(found, request.limit)
    elif head_of.any():
        found = found.sort_values("row", kind="stable")
    rows, columns = found["row"].to_numpy(), found["column"].to_numpy()

    def at(name: str, places: np.ndarray = rows) -> pd.api.extensions.ExtensionArray:
        return frames.table[name].array.take(places)

    table = {"sequence": at("sequence"), "frame": at("frame"), "label": pd.array(labels, "str").take(columns)}
    table["probability"] = found["probability"].to_numpy()
    if request.limit:
        table["first_frame"] = at("frame", found["first"].to_numpy())
        table["last_frame"] = at("frame", _run_ends(frames, rows, columns))
    if request.explain:
        table["reason"] = pd.array(found["reason"], "str")
    return pd.DataFrame(
        table | {"iri": at("iri"), "class": pd.array(model.vocabulary.iris, "str").take(columns)}
    )


def _head_of(model: Model, domain: Domain, frames: Frames) -> np.ndarray:
    """(frames,) heads. A sequence that has a training sequence's name gets the head that never saw it."""
    if len(domain.heads) == 1:
        return np.zeros(len(frames), np.int64)
    trained = model.sequences.drop_duplicates("sequence").set_index("sequence")["head"]
    head_of = frames.table["sequence"].map(trained).fillna(0).to_numpy(np.int64)
    if head_of.any():
        log.info("Scoring %d training sequences out of fold.", len(np.unique(frames.sequence[head_of > 0])))
    return head_of


def _ranked(
    domain: Domain, head: Head, frames: Frames, request: Request, reasons: Reasons | None
) -> Iterator[pd.DataFrame]:
    history = History(frames.classes)
    for span in frames.spans():
        block = frames.block(span)
        signals = head.signals(block, history.advance(block))
        chances = domain.chances(head, block, signals)
        chances[frames.accepted[span].nonzero()] = -1
        rows, columns = request.pick(chances)
        first = rows - _frames_absent_before(signals, rows, columns) if request.limit else rows
        part = pd.DataFrame(
            {"row": rows, "column": columns, "probability": chances[rows, columns], "first": first}
        )
        if request.limit:
            part = _peaks(part, request.limit)
        if reasons:
            part["reason"] = reasons.explain(
                head, block, signals, part["row"].to_numpy(), part["column"].to_numpy()
            )
        yield part.assign(row=part["row"] + span.start, first=part["first"] + span.start)


def _frames_absent_before(signals: Signals, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.minimum(signals.since[rows, columns] - 1, signals.position[rows]).astype(np.int64)


def _peaks(cells: pd.DataFrame, limit: int) -> pd.DataFrame:
    """The likeliest frame of each run in which a class is absent, for the ``limit`` likeliest runs."""
    ranked = cells.iloc[np.lexsort((cells["row"], -cells["probability"]))]
    return ranked.drop_duplicates(["first", "column"]).head(limit).reset_index(drop=True)


def _run_ends(frames: Frames, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The last frame before the class is next reported, or the sequence ends."""
    starts = np.r_[np.flatnonzero(frames.position == 0), len(frames)]
    seen_rows, seen_columns = frames.counts.nonzero()
    seen = np.r_[np.sort(seen_columns.astype(np.int64) * len(frames) + seen_rows), np.iinfo(np.int64).max]
    next_seen = seen[np.searchsorted(seen, columns * len(frames) + rows)] - columns * len(frames)
    return np.minimum(next_seen, starts[np.searchsorted(starts, rows, "right")]) - 1
