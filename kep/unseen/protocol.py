"""Hold out whole sequences, and score each method on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from kep.corpus import Corpus, evidence_datasets, fingerprints, sequence_folds, with_truth
from kep.fitting import fit_head
from kep.head import Head
from kep.inputs import read_dataset
from kep.model import FOLDS, Model
from kep.unseen.metrics import summarise
from kep.unseen.trials import Trials
from kep.vocabulary import listing
from learning.calibration import plot_reliability, reliability
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.report import log, progress

Fit = Callable[[Corpus, list[str], str, int], Head]
_TOO_FEW = "Too few sequences to hold any out: {folds} folds need at least {folds}, and {name} has {count}."


@dataclass(frozen=True)
class Evaluation:
    """What was measured."""

    table: pd.DataFrame
    """A row for each dataset, setting and method."""
    calibration: dict[tuple[str, str, str], pd.DataFrame]
    """Reliability bins by dataset, setting and method."""

    def plot(self, path: Path | str) -> None:
        """Draw the calibration of ``best``, or else of the last method, in every setting."""
        methods = list(self.table["method"])
        method = "best" if "best" in methods else methods[-1]
        curves = {
            f"{name}, {setting}": bins for (name, setting, m), bins in self.calibration.items() if m == method
        }
        plot_reliability(curves, Path(path), f"Calibration of {method} on held-out sequences")


def cross_validate(
    corpus: Corpus,
    methods: Sequence[str],
    *,
    folds: int = FOLDS,
    seed: int = 0,
    with_accepted: bool = False,
    only: str | None = None,
    fit: Fit = fit_head,
) -> Evaluation:
    """Score each domain, or ``only`` the one with that dataset, on folds that ``fit`` is never shown."""
    if folds < 2:
        raise UserError(f"--folds must be at least 2, not {folds}.")
    domains = _large_enough(corpus, [each for each in corpus.domains if only in (None, *each)], folds)
    fold = sequence_folds(corpus.frames, folds, seed)
    source = replace(corpus, frames=corpus.frames.with_accepted()) if with_accepted else corpus
    trials = {}
    with progress(
        f"Scoring {len(methods)} methods on {folds} folds", len(domains) * folds * len(methods)
    ) as advance:
        for domain in domains:
            own = corpus.frames.of_datasets(domain)
            trial = trials["+".join(domain)] = Trials(
                corpus.candidates & corpus.own(domain).frames.occurring()
            )
            for each in np.unique(fold[own]):
                training, heads = source.take(fold != each), {}
                for method in methods:
                    heads[method] = fit(training, domain, method, seed)
                    advance(1)
                trial.run(heads, corpus.frames.take(own & (fold == each)))
    return _evaluation(trials, seed)


def evaluate_model(model: Model, export: Export, truth: str | None = None, seed: int = 0) -> Evaluation:
    """Score a trained model on other sequences than its own."""
    if (truth is None) != (model.info.truth is None):
        trained = (
            "with --truth, so it needs annotations: give" if truth is None else "without --truth: leave out"
        )
        raise UserError(f"This model was trained {trained} --truth.")
    trials = {}
    for dataset in evidence_datasets(export, truth):
        given = read_dataset(model, export, dataset)
        frames = given.frames
        frames = (
            frames.without_weak() if truth is None else with_truth(frames, model.vocabulary, export, truth)
        )
        _refuse_training_sequences(model, fingerprints(frames))
        trials[dataset] = Trials(given.domain.candidates)
        trials[dataset].run({model.info.method: given.domain.heads[0]}, frames)
    return _evaluation(trials, seed)


def _refuse_training_sequences(model: Model, sequences: pd.DataFrame) -> None:
    named = sequences.merge(model.sequences, on=["dataset", "sequence"])["sequence"]
    seen = sequences.loc[sequences["digest"].isin(model.sequences["digest"]), "sequence"]
    if repeated := sorted({*named, *seen}):
        raise UserError(
            f"The model was trained on {listing(repeated, 3)} of {sequences['dataset'].iloc[0]}, "
            "and is never scored on its own sequences. "
            "Give other data, or leave out --model to cross-validate."
        )


def _large_enough(corpus: Corpus, domains: list[list[str]], folds: int) -> list[list[str]]:
    counts = {"+".join(domain): corpus.own(domain).frames.sequences for domain in domains}
    kept = [domain for domain, count in zip(domains, counts.values(), strict=True) if count >= folds]
    for name, count in counts.items():
        message = _TOO_FEW.format(folds=folds, name=name, count=count)
        if not kept:
            raise UserError(message + (f" Try --folds {count}." if count > 1 else ""))
        if count < folds:
            log.warning("%s It is learnt from, and not scored.", message)
    return kept


def _evaluation(trials: Mapping[str, Trials], seed: int) -> Evaluation:
    tables, calibration = [], {}
    for name, trial in trials.items():
        for setting in dict.fromkeys(setting for setting, _ in trial.records):
            records = {method: record for (each, method), record in trial.records.items() if each == setting}
            table = summarise(records, seed)
            if "misses" in table and not table["misses"].any():
                raise UserError(f"{name} misses nothing in these frames, so there is nothing to score.")
            tables.append(pd.DataFrame({"dataset": name, "setting": setting} | dict(table.items())))
            for method, record in records.items():
                cells = pd.concat(record.cells)
                bins = reliability(cells["probability"].to_numpy(), cells["truth"].to_numpy())
                calibration[name, setting, method] = bins
    return Evaluation(pd.concat(tables, ignore_index=True), calibration)
