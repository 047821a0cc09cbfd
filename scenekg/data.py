"""What a learner is given: an export folder, or datasets in a store."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scenedata.errors import UserError
from scenedata.export import Export, ExportOptions

if TYPE_CHECKING:
    from scenekg.api import SceneKG

_DEFAULTS = ExportOptions()


def open_store(store: "Path | str | SceneKG | None") -> "SceneKG":
    """A store from its folder, or as it is."""
    from scenekg.api import SceneKG

    return store if isinstance(store, SceneKG) else SceneKG(store)


def resolve(
    data: Export | Path | str | None,
    datasets: Sequence[str] | str | None,
    store: "Path | str | SceneKG | None",
    *,
    options: ExportOptions = _DEFAULTS,
    triples: bool = True,
) -> Export:
    """The export that ``data`` is or names, else one of ``datasets`` made with ``options``.

    A folder is read without a store or pyoxigraph. ``triples=False`` skips making the integer graph.
    """
    if data is not None and datasets:
        raise UserError("Give an export folder or --dataset, not both.")
    if data is not None:
        return data if isinstance(data, Export) else Export.load(Path(data))
    if not datasets:
        raise UserError("Name the data: --dataset NAME, or an export folder.")
    return open_store(store).export(datasets=datasets, options=options, triples=triples)
