"""A knowledge graph of driving scenes and indoor scans.

``scenekg.open(path)`` gives a store. The trainers and predictors are in ``scenekg.kep``,
``scenekg.embed`` and ``scenekg.scenegraph``.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from scenedata.errors import UserError

if TYPE_CHECKING:
    from scenedata.export import ExportOptions
    from scenekg import embed, kep, rooms, scenegraph, server
    from scenekg.api.graph import SceneKG
    from scenekg.api.queryable import Endpoint

__all__ = [
    "Endpoint",
    "ExportOptions",
    "SceneKG",
    "UserError",
    "connect",
    "embed",
    "kep",
    "open",
    "rooms",
    "scenegraph",
    "server",
]

# Imported at first use, since they bring pyoxigraph, pandas or torch with them.
_MODULE_OF_CLASS = {
    "Endpoint": "scenekg.api.queryable",
    "SceneKG": "scenekg.api.graph",
    "ExportOptions": "scenedata.export",
}


def open(path: Path | str | None = None, *, base: str | None = None) -> "SceneKG":
    """The store at ``path``, else ``$SCENEKG_STORE``, else ``./scenekg-store``. The first load makes it.

    ``base`` starts the data IRIs of a new store.
    """
    from scenekg.api.graph import SceneKG

    return SceneKG(path, base=base)


def connect(url: str, *, timeout_s: float | None = None) -> "Endpoint":
    """A SPARQL endpoint that a store was published to, for queries, searches and exports."""
    from scenekg.api.queryable import Endpoint

    return Endpoint(url, timeout_s=timeout_s)


def __getattr__(name: str) -> object:
    if name in _MODULE_OF_CLASS:
        return getattr(import_module(_MODULE_OF_CLASS[name]), name)
    if name in __all__:
        return import_module(f"scenekg.{name}")
    raise AttributeError(f"module 'scenekg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
