"""Put held-out frames to some heads, and record what they answer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from kep.frames import Frames
from kep.head import Head
from kep.history import History, alone, faded
from kep.signals import Signals
from learning.calibration import MIN_PROBABILITY, log_losses

LONE = "lone"
WITH_HISTORY = "history"
HIDDEN_FOR = (1, 5, 20)


@dataclass
class Record:
    """One method's answers in one setting, as parts of tables; ``sequence`` numbers lead each."""

    ranks: list[pd.DataFrame] = field(default_factory=list)
    """``column`` and ``rank`` of each hidden class."""
    losses: list[pd.DataFrame] = field(default_factory=list)
    """``loss`` summed over a frame's ``cells``."""
    cells: list[pd.DataFrame] = field(default_factory=list)
    """``probability`` and ``truth``; with truth also ``score``, by which the method ranks."""


class Trials:
    """Records by setting and method."""

    def __init__(self, candidates: np.ndarray) -> None:
        self.candidates = candidates
        self.records: dict[tuple[str, str], Record] = defaultdict(Record)

    def run(self, heads: Mapping[str, Head], frames: Frames) -> None:
        """Try every head on whole sequences."""
        for rows in frames.parts():
            part = frames.take(rows)
            if part.truth is None:
                self._hide_each_class(heads, part)
            else:
                self._find_misses(heads, part)

    def _find_misses(self, heads: Mapping[str, Head], frames: Frames) -> None:
        block = frames.block(slice(None))
        truth, asked = frames.outcomes()
        asked &= self.candidates
        histories = {
            LONE: (alone(block), np.zeros_like(block.position)),
            WITH_HISTORY: (History(frames.classes).advance(block), block.position),
        }
        for method, head in heads.items():
            context = head.scorer.scores(block)
            for setting, (states, position) in histories.items():
                signals = Signals(context, block.scores, states, position)
                chances = head.probabilities(signals)
                # Calibration differs from fold to fold, which would blur a baseline's pooled ranking.
                scores = chances if method == "best" else signals[next(iter(head.lone.weights))]
                self._note(self.records[setting, method], frames, chances, truth, asked, asked, scores)

    def _hide_each_class(self, heads: Mapping[str, Head], frames: Frames) -> None:
        block = frames.block(slice(None))
        states = History(frames.classes).advance(block)
        row, hidden = np.nonzero(block.present & self.candidates)
        nothing = np.zeros_like(block.scores)
        settings = list(_settings(frames, states))
        chances = {}
        for method, head in heads.items():
            context = head.scorer.scores(block)
            for setting, past, position, _ in settings:
                chances[setting, method] = expit(head.logits(Signals(context, nothing, past, position)))
        for span in frames.spans(len(row)):
            rows, columns = row[span], hidden[span]
            own = np.arange(len(rows)), columns
            without = frames.hiding(rows, columns)
            contexts = {method: head.scorer.scores(without) for method, head in heads.items()}
            rivals = self.candidates & ~block.present[rows]
            for setting, past, position, counted in settings:
                # Only the hidden class loses its recent past; its rivals keep theirs.
                seen = past[rows] if setting == LONE else states[rows]
                seen[own[0], :, columns] = past[rows, :, columns]
                signals = Signals(nothing[rows], nothing[rows], seen, position[rows])
                for method, head in heads.items():
                    logits = head.logits(replace(signals, context=contexts[method]))
                    chances[setting, method][rows, columns] = expit(logits[own])
                    rank = 1 + (rivals & ~(logits < logits[own][:, None])).sum(axis=1)
                    ranks = pd.DataFrame({"sequence": frames.sequence[rows], "column": columns, "rank": rank})
                    self.records[setting, method].ranks.append(ranks[counted[rows]])
        for setting, _, _, counted in settings:
            asked = counted[:, None] & self.candidates
            for method in heads:
                found = chances[setting, method]
                kept = asked & (found >= MIN_PROBABILITY)
                self._note(self.records[setting, method], frames, found, block.present, asked, kept, found)

    @staticmethod
    def _note(
        record: Record,
        frames: Frames,
        chances: np.ndarray,
        truth: np.ndarray,
        asked: np.ndarray,
        kept: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        loss = (log_losses(chances, truth) * asked).sum(axis=1)
        record.losses.append(
            pd.DataFrame({"sequence": frames.sequence, "loss": loss, "cells": asked.sum(axis=1)})
        )
        cells = {"sequence": frames.sequence[np.nonzero(kept)[0]], "probability": chances[kept]}
        record.cells.append(pd.DataFrame(cells | {"truth": truth[kept], "score": scores[kept]}))


def _settings(frames: Frames, states: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a name, each class's state had it been hidden, the positions, and (frames,) which count."""
    yield LONE, np.zeros_like(states), np.zeros_like(frames.position), np.ones(len(frames), bool)
    for hidden_for in HIDDEN_FOR:
        counted = frames.position >= hidden_for
        if counted.any():
            past = faded(np.roll(states, hidden_for, axis=0), hidden_for) * counted[:, None, None]
            yield f"hidden for {hidden_for}", past, frames.position, counted
