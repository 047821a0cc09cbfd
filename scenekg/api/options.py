"""The options of ``find`` and ``enrich``. Each is declared once, as a field of a dataclass."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from kg.search.request import Search
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.pictures import RASTER_ENDINGS, check_picture

if TYPE_CHECKING:
    from scenedata.userfiles import UserTable
    from scenekg.pictures.images import MediaRoots

P = ParamSpec("P")
O = TypeVar("O")  # noqa: E741
R = TypeVar("R")


@dataclass(kw_only=True)
class FindOptions(Search):
    """A search, and what to do about its hits' camera images. ``SceneKG.find`` describes each field."""

    images: bool = False
    sheet: Path | str | None = None
    replace: bool = False
    cameras: Sequence[str] = ()
    media_root: "MediaRoots" = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_picture(self.sheet, RASTER_ENDINGS, replace=self.replace)
        if (self.cameras or self.media_root) and not (self.images or self.sheet):
            raise UserError(
                f"{option('cameras')} and {option('media_root')} go with "
                f"{option('images', True)} or {option('sheet')}."
            )


@dataclass(frozen=True)
class EnrichOptions:
    """Which dataset gets map data, and from where. ``SceneKG.enrich`` describes each field."""

    name: str
    osm: Path | str | None = None
    nominatim: str | None = None
    user_agent: str | None = None
    radius_m: float | None = None
    tags: "UserTable | None" = None
    delay_s: float | None = None
    cache: Path | str | None = None


def takes(options: Callable[P, O]) -> Callable[[Callable[[Any, O], R]], Callable[Concatenate[Any, P], R]]:
    """Let callers give a method the fields of the dataclass ``options``, where it takes an instance of that.

    Editors, type checkers and ``help`` then all see the fields as the method's parameters.
    """

    def decorate(method: Callable[[Any, O], R]) -> Callable[Concatenate[Any, P], R]:
        def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
            return method(self, options(*args, **kwargs))

        own = inspect.signature(method)
        parameters = [own.parameters["self"], *inspect.signature(options).parameters.values()]
        update_wrapper(call, method).__dict__["__signature__"] = own.replace(parameters=parameters)
        return call

    return decorate
