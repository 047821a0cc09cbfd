"""One reader per format: a module with ``read(path, **options) -> SceneTables``, and no RDF.

A format whose sequences can be read apart also has ``groups(path, **options)``. Each group is a collection
of sequence names, and ``read(path, group, **options)`` reads just those.
"""

from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scenedata.tables import SceneTables
    from scenedata.userfiles import UserTable

MODULES = {
    "nuscenes": "nuscenes",
    "lyft": "lyft",
    "pandaset": "pandaset",
    "kitti": "kitti",
    "av2": "av2",
    "3dssg": "ssg3d",
    "table": "table",
    "detections": "detections",
}


def reader(format_name: str) -> Callable[..., "SceneTables"]:
    """A format's ``read`` function."""
    return import_module(f"{__name__}.{MODULES[format_name]}").read


def groups(format_name: str, path: "UserTable | None", **options: Any) -> list[Collection[str]]:
    """The groups in which a source can be read; none if it must be read whole."""
    split = getattr(import_module(f"{__name__}.{MODULES[format_name]}"), "groups", None)
    return split(path, **options) if split else []
