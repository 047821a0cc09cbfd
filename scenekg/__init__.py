"""A knowledge graph of driving scenes and indoor scans.

``scenekg.open(path)`` gives a store. The trainers and predictors are in ``scenekg.kep``,
``scenekg.embed`` and ``scenekg.scenegraph``.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from scenedata.errors import UserError

if TYPE_CHECKING:
    from scenekg.api import SceneKG

__all__ = ["UserError", "open"]


def open(path: Path | str | None = None, *, base: str | None = None) -> "SceneKG":
    """The store at ``path``, else ``$SCENEKG_STORE``, else ``./scenekg-store``. The first load makes it.

    ``base`` starts the data IRIs of a new store.
    """
    from scenekg.api import SceneKG

    return SceneKG(path, base=base)


def __getattr__(name: str) -> ModuleType:
    if name in ("kep", "embed", "scenegraph"):
        return import_module(f"scenekg.{name}")
    raise AttributeError(f"module 'scenekg' has no attribute {name!r}")
