"""Telling which results rest on accepted predictions, which count as facts but were never annotated."""

from collections import defaultdict
from collections.abc import Collection
from urllib.parse import unquote

from kg.search.hits import Hit
from kg.search.patterns import classes_as, group, literal, rows, scan, select
from kg.search.scope import Scope
from kg.store.manifest import Manifest
from kg.store.state import Snapshot
from scenedata.names import local_name
from scenedata.report import log

ACCEPTED_PATH = "/accepted/"
"""What follows the frame's IRI in that of an accepted class's ``dso:Presence``."""


def with_accepted(hits: list[Hit], snapshot: Snapshot, scope: Scope, classes: Collection[str]) -> list[Hit]:
    """Give each hit those of the searched ``classes`` that its frame holds as accepted predictions."""
    manifest = snapshot.manifest
    # An RDF file may be the dump of a store, and an endpoint without a catalogue may hold anything.
    if not (hits and classes and (manifest.of_kind("acceptance", "rdf") or not manifest.graphs)):
        return hits
    path = literal(ACCEPTED_PATH)
    presences = scan(
        classes_as("?class", classes),
        f"?presence dso:ofClass ?class FILTER(CONTAINS(STR(?presence), {path}))",
    )
    own = f"FILTER(STRSTARTS(STR(?presence), CONCAT(STR(?frame), {path})))"
    accepted = select("?frame ?class", presences, scan("?presence dso:presentIn ?frame"), own)
    body = group(accepted, scope.frames, scan(f"{scope.listed} rdfs:label ?label"))
    names = defaultdict(set)
    for *frame, iri in rows(snapshot.index, f"SELECT ?dataset ?sequence ?label ?class {body}"):
        names[tuple(frame)].add(unquote(local_name(iri)))
    if names:
        hits = [hit._replace(accepted=frozenset(names[hit.dataset, hit.sequence, hit.frame])) for hit in hits]
    if marked := sum(bool(hit.accepted) for hit in hits):
        log.info("Hits with an accepted prediction, named in the last column: %s.", f"{marked:,}")
    return hits


def acceptance_note(manifest: Manifest) -> str:
    """What to say beside a named query's answer; ``""`` if nothing was accepted."""
    names = ", ".join(graph.name for graph in manifest.of_kind("acceptance"))
    return names and f"Accepted predictions count as facts in this answer: those of {names}."
