"""Accepting predictions: copying the likely or reviewed ones of a run into a graph of plain facts."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kg.load.triples import SCORE_DECIMALS
from kg.runs.accepted import unstated
from kg.runs.predictions import as_triples
from kg.runs.review import approved_statements
from kg.search.accepted import ACCEPTED_PATH
from kg.store import record, terms
from kg.store.change import Change
from kg.store.manifest import Graph
from scenedata.errors import UserError
from scenedata.names import INCLUDES_TYPE
from scenedata.report import log
from scenedata.userfiles import UserTable


def accept(change: Change, run: str, *, min_probability: float | None, rows: UserTable | None) -> Graph:
    """Copy a run's predictions from ``min_probability`` up, or those in ``rows``, into plain triples."""
    source = change.manifest.named(run, "run", "run")
    if rows is None:
        chosen = record.read_table(change.state, source, "predictions")
    else:
        chosen = approved_statements(change.state, source, rows)
    if min_probability is not None:
        best = chosen["probability"].max()
        chosen = chosen[chosen["probability"].round(SCORE_DECIMALS) >= min_probability]
        if chosen.empty and not np.isnan(best):
            raise UserError(f"No prediction of {run} reaches {min_probability}; the highest is {best:.3f}.")
    if chosen.empty:
        raise UserError(f"There is nothing to accept from {run}.")

    statements = as_triples(chosen)
    guessed = unstated(statements, change.state)
    new = len(record.absent_from(guessed, change.state, change.manifest.of_kind("acceptance")))
    name = change.next_name("accepted")
    checksum = hashlib.sha256(terms.to_ntriples(statements)).hexdigest()
    content = change.new_graph()
    content.append(statements)
    content.append(_presences(guessed), "detail")
    graph = Graph(
        name=name,
        kind="acceptance",
        checksum=checksum,
        depends_on=source.depends_on,
        licence=source.licence,
        options={"run": run, "min_probability": min_probability},
        details={"facts": len(chosen), "predictions": len(chosen), "model": source.details["model"]},
    )
    counts = f"{new:,} new, {len(chosen) - new:,} already among the facts"
    log.info(f"Accepted {len(chosen):,} predictions as {name}: {counts}. Undo with: scenekg remove {name}")
    return change.add(graph, content)


def _presences(statements: pa.Table) -> pa.Table:
    """A ``dso:Presence`` node, which searches read, for each accepted class of a frame.

    Its IRI depends only on the frame and the class, so a class that is accepted twice counts once.
    Searches and pages know an accepted class by that IRI.
    """
    classes = statements.filter(pc.equal(statements["p"], terms.iri(INCLUDES_TYPE)))
    frames = terms.column(classes["s"])
    nodes = terms.join("<", terms.bare(frames), ACCEPTED_PATH, terms.segments(terms.bare(classes["o"])), ">")
    presence = {"rdf:type": terms.iri("dso:Presence"), "dso:presentIn": frames, "dso:ofClass": classes["o"]}
    return terms.describe(nodes, presence | {"dso:count": terms.integers(np.ones(len(classes), np.int64))})
