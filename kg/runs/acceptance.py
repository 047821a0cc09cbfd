"""Accepting predictions: copying the likely or reviewed ones of a run into a graph of plain facts."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kg.load.triples import SCORE_DECIMALS
from kg.runs.predictions import ROLES, as_triples
from kg.store import record, terms
from kg.store.change import Change
from kg.store.manifest import Graph
from scenedata.errors import UserError
from scenedata.names import INCLUDES_TYPE
from scenedata.report import log
from scenedata.runs import ADDING_KINDS, FINDING_START
from scenedata.userfiles import UserTable, read_user_table

_YES = {"yes", "y", "true", "1", "x", "accept", "accepted", "ok"}
_NO = {"no", "n", "false", "0", "reject", "rejected", ""}


def accept(change: Change, run: str, *, min_probability: float | None, rows: UserTable | None) -> Graph:
    """Copy a run's predictions from ``min_probability`` up, or those in ``rows``, into plain triples."""
    source = change.manifest.named(run, "run", "run")
    chosen = record.read_table(change.state, source, "predictions")
    if rows is not None:
        chosen = _reviewed(chosen, rows, run)
    if min_probability is not None:
        best = chosen["probability"].max()
        chosen = chosen[chosen["probability"].round(SCORE_DECIMALS) >= min_probability]
        if chosen.empty and not np.isnan(best):
            raise UserError(f"No prediction of {run} reaches {min_probability}; the highest is {best:.3f}.")
    if chosen.empty:
        raise UserError(f"There is nothing to accept from {run}.")

    statements = as_triples(chosen)
    name = change.next_name("accepted")
    checksum = hashlib.sha256(terms.to_ntriples(statements)).hexdigest()
    content = change.new_graph()
    content.append(statements)
    content.append(_presences(statements), "detail")
    graph = Graph(
        name=name,
        kind="acceptance",
        checksum=checksum,
        depends_on=source.depends_on,
        options={"run": run, "min_probability": min_probability},
        details={"facts": len(chosen)},
    )
    log.info("Accepted %s predictions as %s. Undo with: scenekg remove %s", f"{len(chosen):,}", name, name)
    return change.add(graph, content)


def _presences(statements: pa.Table) -> pa.Table:
    """A ``dso:Presence`` node, which searches read, for each accepted class of a frame.

    Its IRI depends only on the frame and the class, so a class that is accepted twice counts once.
    """
    classes = statements.filter(pc.equal(statements["p"], terms.iri(INCLUDES_TYPE)))
    frames = terms.column(classes["s"])
    nodes = terms.join("<", terms.bare(frames), "/accepted/", terms.segments(terms.bare(classes["o"])), ">")
    presence = {"rdf:type": terms.iri("dso:Presence"), "dso:presentIn": frames, "dso:ofClass": classes["o"]}
    return terms.describe(nodes, presence | {"dso:count": terms.integers(np.ones(len(classes), np.int64))})


def _reviewed(predictions: pd.DataFrame, reviewed: UserTable, run: str) -> pd.DataFrame:
    """The predictions that a reviewed copy of the printed table names, less those marked as not accepted."""
    printed = {name: name for name in ("sequence", "frame", "label")}
    if "scene" in predictions:
        printed = {"scene": "scene"} | {role: f"printed_{role}" for role in ROLES}
    elif not set(printed) <= set(predictions):
        printed = {role: role for role in ROLES}
    rows = read_user_table(reviewed, list(printed), name="The reviewed rows")
    if "dataset" in rows and "dataset" in predictions:
        printed["dataset"] = "dataset"
    if "accept" in rows:
        marks = rows["accept"].str.strip().str.casefold()
        if unclear := sorted(set(marks) - _YES - _NO):
            raise UserError(f"The column `accept` holds {unclear[0]!r}; write yes or no.")
        rows = rows[marks.isin(_YES)]
    one_each = predictions
    if FINDING_START in predictions:  # an audit prints one row for several consecutive frames
        printed["frame"] = FINDING_START
        one_each = predictions.drop_duplicates(list(printed.values()))
        rows = _adding(rows)

    keys, wanted = _keys(predictions[list(printed.values())]), _keys(rows[list(printed)])
    if not (found := wanted.isin(keys)).all():
        line, row = next(rows[~found].iterrows())
        raise UserError(f"Row {line} ({', '.join(row[list(printed)])}) is not a prediction of {run}.")
    matched = keys.isin(wanted)
    if keys[matched & predictions.index.isin(one_each.index)].has_duplicates:
        raise UserError(
            f"A reviewed row fits several predictions of {run}; keep ids as text, and the dataset column."
        )
    return predictions[matched]


def _adding(findings: pd.DataFrame) -> pd.DataFrame:
    """The findings of an audit that add a class. The others are corrections, which are skipped."""
    if "kind" not in findings:
        return findings
    adds = findings["kind"].str.strip().str.casefold().isin(ADDING_KINDS)
    if not adds.all():
        log.warning("Skipping %s changed or odd findings, which only the source can correct.", (~adds).sum())
    return findings[adds]


def _keys(table: pd.DataFrame) -> pd.MultiIndex:
    """Keys to match rows by, which survive a spreadsheet: letter case, 0007 as 7, 3 as 3.0, =A as '=A."""
    texts = (column.astype("str").str.lstrip("'").str.strip().str.casefold() for _, column in table.items())
    keys = [text.str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True) for text in texts]
    return pd.MultiIndex.from_arrays(keys)
