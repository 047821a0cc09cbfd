"""Removing a graph by name, and making room for an RDF file under a name that is taken."""

from msgspec.structs import replace as replaced

from kg.load.names import earlier_load
from kg.replace.impact import Impact, Outdated
from kg.store.change import Change
from kg.store.losses import WORK_KINDS, Consent, Loss
from kg.store.manifest import LOADED_KINDS, Graph
from scenedata.options import option
from scenedata.report import log


def remove(change: Change, name: str, *, force: bool) -> None:
    """Remove a graph. Unless ``force``, refuse if other work rests on it."""
    graph = change.manifest.named(name, "dataset or run", *WORK_KINDS)
    change.asked_to_remove(name)
    if graph.kind not in LOADED_KINDS:
        change.remove(name)
        return
    impact = Impact.of(change.state, Outdated(graph))
    consent = Consent(force, f"To remove that too, add {option('force', True)}.")
    change.give_up(f"Removing {name}", impact.losses, consent)
    impact.clear(change)


def replacing_consent(replace: bool) -> Consent:
    """The consent that ``replace`` gives a load."""
    advice = f"Load this under another {option('name')}, or give that up with {option('replace', True)}."
    return Consent(replace, advice)


def make_room(change: Change, wanted: Graph, *, replace: bool) -> bool:
    """Clear the name for a graph that shares no sequences with the one that has it, as an RDF file cannot.

    Returns False, and keeps the earlier graph, if that has the same content.
    """
    old = earlier_load(change.manifest, wanted.name)
    if old is None:
        return True
    if old.checksum == wanted.checksum:
        change.describe(replaced(old, source=wanted.source))
        log.info("%s is unchanged.", old.name)
        return False
    impact = Impact.of(change.state, Outdated(old))
    is_edit = old.kind == wanted.kind and old.source == wanted.source
    own = [] if is_edit else [Loss(old.name, f"all that was loaded from {old.source or 'memory'}")]
    change.give_up(f"Loading {old.name} again", own + impact.losses, replacing_consent(replace))
    impact.clear(change)
    return True
