"""The rules for a dataset's name, and for replacing or removing what has that name."""

from pathlib import PurePath

from kg.store.change import Change
from kg.store.manifest import LOADED_KINDS, Graph
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.report import log

MAX_NAME_CHARACTERS = 200
# What to call the derived graphs whose removal is reported. Rule output is not: it is made again unasked.
_REPORTED = {"dataset": "detections", "osm": "map data", "run": "predictions", "acceptance": "accepted facts"}


def check_name(name: str) -> None:
    """Refuse a dataset name that could be taken for another graph's."""
    if name == "ontology" or "/" in name or not name.strip() or not name.isprintable():
        raise UserError(
            f"{name!r} cannot name a dataset: give {option('name')} printable text with no slash."
        )
    if len(name) > MAX_NAME_CHARACTERS:
        raise UserError(f"A dataset's name may have up to {MAX_NAME_CHARACTERS} characters.")


def make_room(change: Change, wanted: Graph, *, replace: bool) -> bool:
    """Remove an earlier load of ``wanted``'s name. Returns False, and keeps it, if it is identical.

    Without ``replace``, refuse to lose another source, appended sequences, map data or accepted facts.
    """
    old = change.manifest.graphs.get(wanted.name)
    if old is None:
        return True
    if old.kind not in LOADED_KINDS:
        raise UserError(f"The name {old.name!r} is taken by a {old.kind}; choose another {option('name')}.")
    if (old.checksum, old.source) == (wanted.checksum, wanted.source):
        log.info("%s is unchanged.", old.name)
        return False
    if not replace:
        overwrite = option("replace", True)
        if PurePath(old.source) != PurePath(wanted.source):
            raise UserError(
                f"{old.name!r} was loaded from {old.source}. "
                f"Give this source another {option('name')}, or overwrite it with {overwrite}."
            )
        loses = f"Loading {old.name!r} again would lose"
        if old.details.get("appended"):
            raise UserError(
                f"{loses} the sequences that were appended to it. "
                f"Add new ones with {option('append', True)}, or start over with {overwrite}."
            )
        derived = change.manifest.derived_from(old.name)
        if precious := [graph for graph in derived if graph.kind in ("osm", "acceptance")]:
            raise UserError(f"{loses} {_described(precious)}. To go on, add {overwrite}.")
    remove_and_report(change, old.name)
    return True


def remove_and_report(change: Change, name: str) -> None:
    """Remove a graph and what was derived from it, saying what else went."""
    if derived := [graph for graph in change.remove(name) if graph.kind in _REPORTED]:
        log.warning("Also removing what was made from %s: %s.", name, _described(derived))


def _described(graphs: list[Graph]) -> str:
    return ", ".join(f"{graph.name} ({_REPORTED[graph.kind]})" for graph in graphs)
