"""A source as batches of whole sequences, which are read and written apart, in any process."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd

from scenedata.report import Count, Message, gathering, log
from scenedata.sampling import thin
from scenedata.tables import SceneTables, Source

T = TypeVar("T")
_OBSERVATIONS_PER_BATCH = 150_000


class Runner(Protocol):
    """Where batches are handled."""

    is_local: bool

    def map(self, work: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        """Yield ``work(item)`` for each item, in order. An item may be worked on more than once."""


class InProcess:
    """Handles each batch here, when its result is asked for."""

    is_local = True

    def map(self, work: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        return map(work, items)


@dataclass(frozen=True)
class Batch:
    """Some sequences that have been read: what a load must know of them, and their tables."""

    source: Source
    sequences: list[str]
    labels: Counter[str]
    digest: bytes
    held: SceneTables | Path

    @classmethod
    def of(cls, tables: SceneTables, folder: Path | None = None) -> "Batch":
        """Describe ``tables``, and keep them in ``folder`` or else in memory."""
        digest = hashlib.sha256()
        for name, table in tables.items():
            if len(table):
                content = table.to_parquet(index=False, compression="lz4", write_statistics=False)
                digest.update(content)
                if folder:
                    folder.mkdir(parents=True, exist_ok=True)
                    (folder / f"{name}.parquet").write_bytes(content)
        labels = pd.concat([tables.entities["label"], tables.weak_detections["label"]]).value_counts()
        names = tables.sequences["sequence"].tolist()
        return cls(tables.source, names, Counter(labels.to_dict()), digest.digest(), folder or tables)

    def tables(self) -> SceneTables:
        """The batch's tables."""
        return SceneTables.read(self.held, self.source) if isinstance(self.held, Path) else self.held


@dataclass(frozen=True)
class BatchReader:
    """How a reader's tables become batches."""

    every_s: float | None = None
    skipped: Collection[str] = ()
    scratch: Path | None = None
    """Where batches wait, so that memory holds one at a time and any worker can take any of them."""

    def batches(self, tables: SceneTables) -> list[Batch]:
        """Thin ``tables``, leave out the skipped sequences, and cut them up if they go to disk."""
        names = tables.sequences["sequence"]
        if (skipped := names.isin(self.skipped)).any():
            report_skipped(skipped.sum())
            tables = tables.with_sequences(names[~skipped])
        if tables.frames.empty:
            return []
        if self.every_s is not None:
            tables = thin(tables, self.every_s)
        if self.scratch is None:
            return [Batch.of(tables)]
        return [Batch.of(piece, self.scratch / uuid4().hex) for piece in _pieces(tables)]

    def read(self, read: Callable[[], SceneTables]) -> tuple[list[Batch], list[Message]]:
        """Run a reader, and return its messages instead of showing them."""
        with gathering() as messages:
            return self.batches(read()), messages


def report_skipped(sequences: int) -> None:
    """Say that an append leaves some sequences out."""
    if sequences:
        log.warning(
            "Left out %s sequences of names that the dataset has; those stay as they are.", Count(sequences)
        )


def _pieces(tables: SceneTables) -> Iterator[SceneTables]:
    names = tables.sequences["sequence"]
    count = round(len(tables.observations) / _OBSERVATIONS_PER_BATCH)
    if count < 2:
        yield tables
        return
    for piece in np.array_split(names.to_numpy(), min(count, len(names))):
        yield tables.with_sequences(piece)
