"""Faults planted in a table of real annotations, and a plain gap finder to set beside ``audit``.

A table has ``sequence``, ``frame`` (a number), ``label`` and perhaps ``id``. A fault, like a finding, is a
``sequence``, a ``label`` and the frames from ``first`` to ``last``.
"""

import numpy as np
import pandas as pd

LONGEST_GAP = 5
_FLANK = 3
_FAULT = ["kind", "sequence", "label", "first", "last"]


def runs(table: pd.DataFrame) -> pd.DataFrame:
    """Each run of frames in which a label is present."""
    cells = (
        table[["sequence", "label", "frame"]]
        .dropna()
        .drop_duplicates()
        .sort_values(["sequence", "label", "frame"])
    )
    run = (cells.groupby(["sequence", "label"])["frame"].diff() != 1).cumsum().rename("run")
    return cells.groupby(["sequence", "label", run])["frame"].agg(first="min", last="max").reset_index()


def plant(
    table: pd.DataFrame, seed: int, *, gaps: int = 0, changes: int = 0, drops: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the faulty table and the faults. No class of a sequence gets two, no sequence two drops."""
    random = np.random.default_rng(seed)
    table, faults = table.copy(), []
    free = runs(table).sample(frac=1, random_state=random)

    def take(rows: pd.DataFrame, count: int, one_for: list[str]) -> pd.DataFrame:
        used = pd.MultiIndex.from_frame(pd.DataFrame(faults, columns=_FAULT)[["sequence", "label"]])
        rows = rows[~pd.MultiIndex.from_frame(rows[["sequence", "label"]]).isin(used)]
        return rows.drop_duplicates(one_for).head(count)

    def within(sequence: str, label: str, first: int, last: int) -> pd.Series:
        return (
            (table["sequence"] == sequence) & (table["label"] == label) & table["frame"].between(first, last)
        )

    whole = free.groupby(["sequence", "label"], sort=False, as_index=False).agg(
        {"first": "min", "last": "max"}
    )
    faults += [("dropped", *row) for row in take(whole, drops, ["sequence"]).itertuples(index=False)]
    for run in take(
        free[free["last"] - free["first"] >= LONGEST_GAP + 2 * _FLANK], gaps, ["sequence", "label"]
    ).itertuples():
        length = random.integers(1, LONGEST_GAP + 1)
        first = random.integers(run.first + _FLANK, run.last - _FLANK - length + 2)
        faults.append(("gap", run.sequence, run.label, first, first + length - 1))
    for _, *place in faults:
        table.loc[within(*place), "label"] = None
    if changes:
        tracks = (
            table.groupby(["sequence", "label", "id"])["frame"].agg(first="min", last="max").reset_index()
        )
        tracks = tracks[tracks["last"] - tracks["first"] >= 4 * _FLANK].sample(frac=1, random_state=random)
        for track in take(tracks, changes, ["sequence", "id"]).itertuples():
            label = random.choice(sorted(set(free["label"]) - {track.label}))
            first = random.integers((track.first + track.last) // 2 + 2, track.last + 1)
            table.loc[
                within(track.sequence, track.label, first, track.last) & (table["id"] == track.id), "label"
            ] = label
            faults.append(("changed", track.sequence, label, first, track.last))
    blank = table["label"].isna()
    table.loc[blank, table.columns.intersection(["id", "count"])] = None
    return table, pd.DataFrame(faults, columns=_FAULT)


def find_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """Every absence between two runs of a label, shortest first."""
    present = runs(table)
    following = present.groupby(["sequence", "label"])["first"].shift(-1)
    gaps = present.assign(first=present["last"] + 1, last=following - 1).dropna()
    return gaps.iloc[np.argsort(gaps["last"] - gaps["first"], kind="stable")]


def recall(faults: pd.DataFrame, findings: pd.DataFrame) -> pd.Series:
    """By kind, the share of the n faults that overlap one of the first 2n findings."""
    pairs = faults.reset_index().merge(
        findings.head(2 * len(faults)), on=["sequence", "label"], suffixes=("", "_found")
    )
    found = pairs.loc[
        (pairs["first_found"] <= pairs["last"]) & (pairs["last_found"] >= pairs["first"]), "index"
    ]
    return faults.assign(found=faults.index.isin(found)).groupby("kind")["found"].mean()
