"""One reader per format: a module with ``read(path, **options) -> SceneTables``, and no RDF."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scenedata.tables import SceneTables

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
