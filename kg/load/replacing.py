"""What happens when a name is loaded again, or removed."""

from pathlib import PurePath

from kg.store.change import Change
from kg.store.manifest import LOADED_KINDS, Graph
from scenedata.errors import UserError
from scenedata.report import log

MAX_NAME_CHARACTERS = 200
# Rule output is made again by itself, so its loss is not worth a message.
_REPORTED = {"dataset": "detections", "osm": "map data", "run": "predictions", "acceptance": "accepted facts"}


def check_name(name: str) -> None:
    """Refuse a dataset name that could be taken for another graph's."""
    if name == "ontology" or "/" in name or not name.strip() or not name.isprintable():
        raise UserError(f"{name!r} cannot name a dataset: give --name a printable name without a slash.")
    if len(name) > MAX_NAME_CHARACTERS:
        raise UserError(f"A dataset's name may have up to {MAX_NAME_CHARACTERS} characters.")


def make_room(change: Change, wanted: Graph, *, replace: bool) -> bool:
    """Make room for ``wanted``. False if the store already holds just that, so there is nothing to do."""
    old = change.manifest.graphs.get(wanted.name)
    if old is None:
        return True
    if old.kind not in LOADED_KINDS:
        raise UserError(f"The name {old.name!r} is taken by a {old.kind}; choose another with --name.")
    if (old.checksum, old.source) == (wanted.checksum, wanted.source):
        log.info("%s is unchanged.", old.name)
        return False
    if not replace:
        if PurePath(old.source) != PurePath(wanted.source):
            raise UserError(
                f"{old.name!r} was loaded from {old.source}. "
                "Give this source another --name, or overwrite it with --replace."
            )
        if old.details.get("appended"):
            raise UserError(
                f"Loading {old.name!r} again would lose the sequences that were appended to it. "
                "Add new ones with --append, or start over with --replace."
            )
        precious = [
            graph for graph in change.manifest.derived_from(old.name) if graph.kind in ("osm", "acceptance")
        ]
        if precious:
            raise UserError(
                f"Loading {old.name!r} again would lose {_listing(precious)}. To go on, add --replace."
            )
    remove_and_report(change, old.name)
    return True


def remove_and_report(change: Change, name: str) -> list[Graph]:
    """Remove a graph and what was derived from it, saying what else went."""
    derived = [graph for graph in change.remove(name) if graph.kind in _REPORTED]
    if derived:
        log.warning("Also removing what was made from %s: %s.", name, _listing(derived))
    return derived


def _listing(graphs: list[Graph]) -> str:
    return ", ".join(f"{graph.name} ({_REPORTED[graph.kind]})" for graph in graphs)
