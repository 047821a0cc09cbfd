"""The rules for a dataset's name."""

from kg.store.manifest import LOADED_KINDS, Graph, Manifest
from scenedata.errors import UserError
from scenedata.options import option

MAX_NAME_CHARACTERS = 200


def check_name(name: str) -> None:
    """Refuse a dataset name that could be taken for another graph's."""
    if name == "ontology" or "/" in name or not name.strip() or not name.isprintable():
        raise UserError(
            f"{name!r} cannot name a dataset: give {option('name')} printable text with no slash."
        )
    if len(name) > MAX_NAME_CHARACTERS:
        raise UserError(f"A dataset's name may have up to {MAX_NAME_CHARACTERS} characters.")


def earlier_load(manifest: Manifest, name: str) -> Graph | None:
    """The dataset or RDF graph of this name, if there is one. A run's or an acceptance's name is refused."""
    old = manifest.graphs.get(name)
    if old is not None and old.kind not in LOADED_KINDS:
        raise UserError(f"The name {name!r} is taken by a {old.kind}; choose another {option('name')}.")
    return old
