"""The keywords that ``SceneKG`` passes on, for editors and type checkers."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from scenedata.options import Names

if TYPE_CHECKING:
    from scenekg.pictures.images import MediaRoots


class FindOptions(TypedDict, total=False):
    """The options of ``scenekg find``. ``night=False`` is day; ``positions`` adds ``lat`` and ``lon``."""

    with_: Names
    without: Names
    near: Names
    missed: Names
    where: Mapping[str, object] | Names
    night: bool | None
    street: str | None
    with_predicted: float | None
    datasets: Names
    sequences: Names
    clips: bool
    per_sequence: int | None
    limit: int | None
    positions: bool
    images: bool
    sheet: Path | str | None
    cameras: Names
    media_root: "MediaRoots"


class EnrichOptions(TypedDict, total=False):
    """The options of ``scenekg enrich``."""

    osm: Path | str | None
    nominatim: str | None
    user_agent: str | None
    radius_m: float | None
    tags: Path | str | None
    delay_s: float | None
    cache: Path | str | None
