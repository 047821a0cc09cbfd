"""A trained model, and its folder of JSON, safetensors and Parquet."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from kep.corpus import Corpus, fingerprints, sequence_folds
from kep.fitting import fit_head
from kep.frames import Block
from kep.head import Head
from kep.layers import Layer
from kep.methods.registry import SCORERS
from kep.signals import Signals
from kep.tally import Tally
from kep.vocabulary import Vocabulary
from scenedata.errors import UserError
from scenedata.folders import read_info, write_folder
from scenedata.report import progress

KIND = "KEP model"
FOLDS = 5


@dataclass(frozen=True)
class Domain:
    """The part of a model for datasets that label the same classes."""

    datasets: list[str]
    candidates: np.ndarray
    """(classes,) whether each may be predicted."""
    events: np.ndarray
    """(classes,) whether each is an event."""
    heads: list[Head]
    """The first saw every sequence. With truth, each further one saw all but a fold."""
    tally: Tally

    def chances(self, head: Head, block: Block, signals: Signals) -> np.ndarray:
        """(frames, classes) probabilities, with -1 for what is reported or no candidate.

        A source that never states events is not missing them, so they are offered only once the sequence
        has shown one.
        """
        offered = self.candidates & ~block.present
        if self.events.any() and not self.events[self.candidates].all():
            offered &= ~self.events | signals.seen[:, self.events].any(axis=1, keepdims=True)
        return np.where(offered, head.probabilities(signals), -1)


@dataclass(frozen=True)
class ModelInfo:
    """How a model was made."""

    method: str
    seed: int
    data_checksum: str
    truth: str | None


@dataclass(frozen=True)
class _SavedHead:
    scorer: str
    lone: Layer
    history: Layer | None
    trusts_weak: bool


@dataclass(frozen=True)
class _SavedModel:
    vocabulary: Vocabulary
    domains: list[tuple[list[str], list[_SavedHead]]]


@dataclass(frozen=True)
class Model:
    """All that predicting needs; no store."""

    info: ModelInfo
    vocabulary: Vocabulary
    domains: list[Domain]
    sequences: pd.DataFrame
    """Those trained on: ``dataset``, ``sequence``, ``digest``, and ``head``: the one that scores it."""

    def domain_for(self, dataset: str | None, columns: Iterable[int] = ()) -> Domain:
        """The domain trained on ``dataset``, else the one whose classes cover most of ``columns``."""
        named = [domain for domain in self.domains if dataset in domain.datasets]
        known = [column for column in columns if column >= 0]
        return max(named or self.domains, key=lambda domain: domain.candidates[known].sum())

    def save(self, path: Path) -> None:
        """Write the folder, whole or not at all."""
        arrays: dict[str, np.ndarray] = {}
        saved = []
        for number, domain in enumerate(self.domains):
            arrays |= {f"{number}/candidates": domain.candidates, f"{number}/events": domain.events}
            arrays |= _arrays_of(domain.tally, f"{number}/tally")
            for place, head in enumerate(domain.heads):
                arrays |= _arrays_of(head.scorer, f"{number}/{place}")
            heads = [
                _SavedHead(type(h.scorer).__name__, h.lone, h.history, h.trusts_weak) for h in domain.heads
            ]
            saved.append((domain.datasets, heads))
        with write_folder(path, KIND, msgspec.to_builtins(self.info)) as folder:
            (folder / "model.json").write_bytes(msgspec.json.encode(_SavedModel(self.vocabulary, saved)))
            (folder / "weights.safetensors").write_bytes(save(arrays))
            self.sequences.to_parquet(folder / "sequences.parquet", index=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model folder."""
        try:
            info = msgspec.convert(read_info(path, KIND), ModelInfo)
            saved = msgspec.json.decode((path / "model.json").read_bytes(), type=_SavedModel)
            arrays = load_file(path / "weights.safetensors")
            domains = [_domain(arrays, number, *each) for number, each in enumerate(saved.domains)]
            return cls(info, saved.vocabulary, domains, pd.read_parquet(path / "sequences.parquet"))
        except (msgspec.DecodeError, SafetensorError, pa.ArrowException, KeyError) as error:
            raise UserError(f"The model {path} is damaged: {error}") from None


def train_model(corpus: Corpus, info: ModelInfo) -> Model:
    """Fit every domain. With truth, a head is also fitted without each fold, to score that fold."""
    frames = corpus.frames
    if frames.sequences < 2:
        raise UserError(
            "Too few sequences to hold any out: the data has 1, and validation needs at least 2. "
            "Add another dataset with --dataset, or cut a long recording into several sequences."
        )
    fold = sequence_folds(frames, FOLDS, info.seed)
    held_out = [] if frames.truth is None else list(np.unique(fold))
    domains, events = [], corpus.vocabulary.of_kind("event")
    with progress(
        f"Training {info.method} on {frames.sequences:,} sequences", len(corpus.domains) * (1 + len(held_out))
    ) as advance:
        for datasets in corpus.domains:
            own, heads = corpus.own(datasets), []
            for training in [corpus, *(corpus.take(fold != each) for each in held_out)]:
                heads.append(fit_head(training, datasets, info.method, info.seed))
                advance(1)
            domains.append(
                Domain(datasets, own.candidates & own.frames.occurring(), events, heads, Tally.of(own.frames))
            )
    head = np.searchsorted(held_out, fold[frames.starts()]) + 1 if held_out else 0
    return Model(info, corpus.vocabulary, domains, fingerprints(frames).assign(head=head))


def _arrays_of(holder: Any, prefix: str) -> dict[str, np.ndarray]:
    return {
        f"{prefix}/{field.name}": np.ascontiguousarray(getattr(holder, field.name))
        for field in fields(holder)
    }


def _domain(
    arrays: dict[str, np.ndarray], number: int, datasets: list[str], saved: list[_SavedHead]
) -> Domain:
    def build(kind: type, prefix: str) -> Any:
        return kind(**{field.name: arrays[f"{number}/{prefix}/{field.name}"] for field in fields(kind)})

    heads = [
        Head(build(SCORERS[head.scorer], str(place)), head.lone, head.history, head.trusts_weak)
        for place, head in enumerate(saved)
    ]
    return Domain(
        datasets, arrays[f"{number}/candidates"], arrays[f"{number}/events"], heads, build(Tally, "tally")
    )
