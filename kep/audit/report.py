"""Rank gaps, changed tracks and classes at odds with their context in one list."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from kep.audit.gaps import gap_findings, is_gap
from kep.audit.runs import FINDING, class_runs, frame_count
from kep.audit.tracks import changed_tracks, tracked_objects
from kep.corpus import Corpus, sequence_folds
from kep.fitting import fit_head
from kep.frames import Frames
from kep.head import Head
from kep.history import alone
from kep.model import FOLDS
from kep.reasons import Reasons
from kep.tally import Tally
from scenedata.report import log, progress
from scenedata.tables import SceneTables

DROP_RATE = 0.05
"""The assumed chance that a class is left out of a whole sequence, or that some class is wrongly put in."""
MIN_PROBABILITY = 0.01
# A class that is elsewhere in the sequence was not overlooked, so its absence is more often real.
_PARTIAL_DROP_RATE = 0.01


def audit_corpus(
    corpus: Corpus, tables: SceneTables, seed: int = 0, limit: int | None = None
) -> pd.DataFrame:
    """The likeliest faults of one dataset's objects.

    Returns ``sequence``, ``frame`` (the first), ``label``, ``probability`` (that the annotation is
    wrong), ``reason``, ``kind`` (gap, changed, missing or odd) and ``last_frame``.
    """
    frames, labels = corpus.frames, corpus.vocabulary.labels
    fold = sequence_folds(frames, FOLDS, seed)
    heads = _heads(corpus, fold, seed)
    runs = _runs(corpus, fold, heads)
    sightings = tracked_objects(tables, frames, corpus.vocabulary)
    changes = changed_tracks(sightings, fold, labels)
    others = [
        gap_findings(frames, runs, sightings, fold, seed),
        _against_context(runs, corpus) if heads else None,
    ]
    parts = [changes[FINDING], *(_unless_explained(part, changes) for part in others if part is not None)]
    found = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    found = found.astype({"first": int, "last": int, "column": int, "log_odds": float, "reason": object})
    found = found[found["log_odds"] >= logit(MIN_PROBABILITY)]
    found = found.sort_values(["log_odds", "first"], ascending=[False, True], ignore_index=True)
    if limit and len(found) > limit:
        log.info("Listing the first %s of %s findings; --limit 0 lists all.", f"{limit:,}", f"{len(found):,}")
        found = found.head(limit)
    missing = found[found["kind"] == "missing"]
    for each, rows in missing.groupby(fold[missing["first"]]):
        why = _evidence(heads[each], frames, Reasons(Tally.of(frames.take(fold != each)), labels), rows)
        found.loc[rows.index, "reason"] = rows["reason"] + why
    first = frames.table.iloc[found["first"]].reset_index(drop=True)
    return first[["sequence", "frame"]].assign(
        label=pd.array(labels[found["column"]], "str"),
        probability=expit(found["log_odds"]),
        reason=found["reason"].astype("str"),
        kind=found["kind"].astype("str"),
        last_frame=frames.table["frame"].array.take(found["last"].to_numpy()),
    )


def _heads(corpus: Corpus, fold: np.ndarray, seed: int) -> dict[int, Head]:
    """By fold, a model of lone frames that never saw it."""
    folds = np.unique(fold).tolist()
    if len(folds) < 2:
        log.warning("One sequence is too few to learn context from: checking only gaps and tracks.")
        return {}
    lone = replace(corpus, frames=replace(corpus.frames, position=np.zeros_like(corpus.frames.position)))
    heads = {}
    with progress(f"Learning context on {len(folds)} folds", len(folds)) as advance:
        for each in folds:
            heads[each] = fit_head(lone.take(fold != each), corpus.domains[0], "best", seed)
            advance(1)
    return heads


def _runs(corpus: Corpus, fold: np.ndarray, heads: dict[int, Head]) -> pd.DataFrame:
    """Every run of an object class, but for long absences that nothing speaks against."""
    objects, parts = corpus.candidates & corpus.vocabulary.of_kind("object"), []
    for each in np.unique(fold):
        fold_rows = np.flatnonzero(fold == each)
        held_out = corpus.frames.take(fold_rows)
        for rows in held_out.parts():
            frames = held_out.take(rows)
            block = frames.block(slice(None))
            context = heads[each].scorer.scores(block) if heads else np.zeros_like(block.counts)
            runs = class_runs(frames, objects, context)
            length = runs["last"] - runs["first"] + 1
            runs = runs.assign(before=length.shift(1, fill_value=0), after=length.shift(-1, fill_value=0))
            runs = runs[
                runs["present"] | is_gap(runs) | (runs["context"] > logit(MIN_PROBABILITY / DROP_RATE) - 1)
            ]
            parts.append(
                runs.assign(first=fold_rows[rows[runs["first"]]], last=fold_rows[rows[runs["last"]]])
            )
    return pd.concat(parts, ignore_index=True)


def _against_context(runs: pd.DataFrame, corpus: Corpus) -> pd.DataFrame:
    """Bayes' rule: the odds of a fault are its assumed rate times the context's odds against the label."""
    runs = runs[~is_gap(runs)]
    rate = np.where(runs["opens"] & runs["closes"], DROP_RATE, _PARTIAL_DROP_RATE)
    spurious = np.log(DROP_RATE / corpus.candidates.sum()) - runs["context"]
    runs = runs.assign(log_odds=spurious.where(runs["present"], np.log(rate) + runs["context"]))
    runs = runs[runs["log_odds"] >= logit(MIN_PROBABILITY)]
    reasons = [
        f"{'present' if run.present else 'absent'} for {frame_count(run.last - run.first + 1)}, "
        f"where its context gives it {100 * expit(run.context):.3g}%"
        for run in runs.itertuples()
    ]
    return runs.assign(kind=np.where(runs["present"], "odd", "missing"), reason=reasons)[FINDING]


def _unless_explained(findings: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """Drop findings that are only the trace of a changed track: the hole it left, or its new class."""
    if findings.empty or changes.empty:
        return findings
    touched = pd.concat([changes, changes.assign(column=changes["usual"])])[["column", "first", "last"]]
    pairs = findings.reset_index().merge(touched, on="column", suffixes=("", "_changed"))
    within = (pairs["first"] >= pairs["first_changed"]) & (pairs["last"] <= pairs["last_changed"])
    return findings.drop(pairs.loc[within, "index"].unique())


def _evidence(head: Head, frames: Frames, reasons: Reasons, findings: pd.DataFrame) -> list[str]:
    """What speaks for each missing class, in the middle frame of its run."""
    rows, columns = ((findings["first"] + findings["last"]) // 2).to_numpy(), findings["column"].to_numpy()
    texts = []
    for span in frames.spans(len(rows)):
        block = replace(frames.block(rows[span]), position=np.zeros(len(rows[span]), np.int64))
        texts += reasons.explain(
            head, block, head.signals(block, alone(block)), np.arange(len(block)), columns[span]
        )
    return [f"; {text}" for text in texts]
