"""Finding the data that a learner is given: an export, its folder, or datasets in a store."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from scenedata.errors import UserError
from scenedata.export import Export, ExportOptions
from scenedata.files import user_path
from scenedata.options import Names, listed, option
from scenekg.api.stores import StoreLike, open_store

if TYPE_CHECKING:
    from kg.store.state import Readable

Data: TypeAlias = Export | Path | str | None
"""An export, or the folder of one."""


def resolve(
    data: Data,
    datasets: Names,
    store: StoreLike,
    *,
    options: ExportOptions | None = None,
    triples: bool = True,
) -> Export:
    """The export that ``data`` is or names, else one of ``datasets`` made with ``options``.

    A folder is read without a store or pyoxigraph. ``triples=False`` skips making the integer graph.
    """
    if data is not None and datasets:
        raise UserError(f"Give an export folder or {option('datasets')}, not both.")
    if data is not None:
        return data if isinstance(data, Export) else Export.load(user_path(data))
    if not datasets:
        raise UserError(f"Name the data: {option('datasets', 'NAME')}, or an export folder.")
    return export_of(open_store(store), datasets, options, triples=triples)


def export_of(store: "Readable", datasets: Names, options: ExportOptions | None, *, triples: bool) -> Export:
    """Export datasets from the present state of a store or an endpoint."""
    from kg.export.build import build_export

    with store.snapshot() as snapshot:
        return build_export(snapshot, listed(datasets), options or ExportOptions(), triples=triples)
