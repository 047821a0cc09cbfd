"""Predict one frame at a time, as frames arrive."""

from collections.abc import Iterable, Mapping
from datetime import datetime, time
from math import isfinite, nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kep.evidence import NIGHT, WEATHER
from kep.frames import Block
from kep.history import History
from kep.model import Domain, Model
from kep.predicting import DEFAULT_TOP, Request
from kep.reasons import Reasons
from kep.vocabulary import PREDICTED_KINDS
from scenedata.errors import UserError, unknown
from scenedata.tables import DEFAULT_MIN_SCORE


class Prediction(NamedTuple):
    """A class that the frame does not show."""

    label: str
    probability: float
    iri: str
    reason: str | None


class Predictor:
    """Scores the frames of one sequence in order, with the same arithmetic as a whole table.

    ``dataset`` says which training dataset the frames are like, where the model has several kinds; by
    default the first frame's labels decide. One predictor serves one stream, from one thread.
    """

    def __init__(
        self, model: Model | Path | str, *, dataset: str | None = None, min_score: float = DEFAULT_MIN_SCORE
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.load(Path(model))
        self.min_score = min_score
        trained_on = [name for domain in self.model.domains for name in domain.datasets]
        if dataset is not None and dataset not in trained_on:
            raise unknown("training dataset", dataset, trained_on)
        vocabulary = self.model.vocabulary
        self._dataset = dataset
        self._columns: dict[str, int] = {}
        self._labels = vocabulary.labels.copy()
        self._context = ~vocabulary.of_kind(*PREDICTED_KINDS)
        self._chosen: tuple[Domain, Reasons] | None = None
        self._history = History(len(vocabulary))
        self._position = 0

    def reset(self) -> None:
        """Start a new sequence: forget the earlier frames."""
        self._position = 0

    def step(
        self,
        labels: Iterable[str] | Mapping[str, float | None] = (),
        *,
        detections: Iterable[tuple[str, float]] = (),
        time: datetime | time | None = None,
        night: bool = False,
        weather: str | None = None,
        top: int = DEFAULT_TOP,
        explain: bool = False,
    ) -> list[Prediction]:
        """Take the next frame, and return its likeliest missing classes; ``top=0`` gives all.

        ``labels`` are the classes seen: counts by label, or a list, in which a label that is repeated is
        counted and one that is not has an unknown count. ``detections`` are (label, score), one an
        object; those under ``min_score`` are weak. ``time`` is local. An unknown label is reported once
        and ignored; it is an error only while no label has ever been known.
        """
        request = Request(top=top)
        counts, scores = self._evidence(_counted(labels), list(detections))
        for iri in [NIGHT] * night + ([f"{WEATHER}={weather.lower()}"] if weather else []):
            if (column := self.model.vocabulary.column_of(iri)) >= 0:
                counts[0, column] = 1
        minute = (
            nan
            if time is None
            else time.hour * 60 + time.minute + (time.second + time.microsecond / 1e6) / 60
        )
        block = Block(counts, scores, np.array([minute]), np.array([self._position]))
        domain, reasons = self._domain()
        head = domain.heads[0]
        signals = head.signals(block, self._history.advance(block))
        self._position += 1
        chances = domain.chances(head, block, signals)
        rows, columns = request.pick(chances)
        texts = reasons.explain(head, block, signals, rows, columns) if explain else [None] * len(rows)
        iris = self.model.vocabulary.iris[columns]
        return list(map(Prediction, self._labels[columns], chances[0, columns].tolist(), iris, texts))

    def _evidence(
        self, counted: Mapping[str, float], detections: list[tuple[str, float]]
    ) -> tuple[np.ndarray, np.ndarray]:
        self._learn([*counted, *(label for label, _ in detections)])
        # One spare column at the end takes the unknown labels, whose column is -1.
        counts, scores = np.zeros((2, 1, len(self._labels) + 1), np.float32)
        for label, count in counted.items():
            if count:
                counts[0, self._columns[label]] += count
                scores[0, self._columns[label]] = 1
        for label, score in detections:
            if not isfinite(score):
                raise UserError(f"The score of {label!r} is {score}; it must be a number.")
            column = self._columns[label]
            counts[0, column] += score >= self.min_score
            scores[0, column] = max(scores[0, column], min(score, 1))
        counts, scores = counts[:, :-1], scores[:, :-1]
        counts[:, self._context] = counts[:, self._context] != 0
        return counts, scores

    def _learn(self, labels: list[str]) -> None:
        vocabulary = self.model.vocabulary
        new = {label: vocabulary.class_of(label) for label in labels if label not in self._columns}
        if new:
            columns = self._columns | vocabulary.resolve(new)
            vocabulary.require_known(columns)
            self._columns = columns
            self._labels[:] = vocabulary.spelled({vocabulary.class_of(label): label for label in columns})

    def _domain(self) -> tuple[Domain, Reasons]:
        if self._chosen:
            return self._chosen
        domain = self.model.domain_for(self._dataset, self._columns.values())
        chosen = domain, Reasons(domain.tally, self._labels)
        self._chosen = chosen if self._columns else None
        return chosen


def _counted(labels: Iterable[str] | Mapping[str, float | None]) -> dict[str, float]:
    """Counts by label, NaN where unknown."""
    if isinstance(labels, Mapping):
        for label, count in labels.items():
            if count is not None and not (isfinite(count) and count >= 0):
                raise UserError(f"The count of {label!r} is {count}; it must be 0 or more.")
        return {label: nan if count is None else count for label, count in labels.items()}
    listed = [labels] if isinstance(labels, str) else list(labels)
    return {label: listed.count(label) if listed.count(label) > 1 else nan for label in dict.fromkeys(listed)}
