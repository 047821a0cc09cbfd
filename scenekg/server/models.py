"""The models that a server was started with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from kep.model import trained as entity_models
from scenedata.errors import UserError, unknown
from scenedata.files import user_path
from scenedata.folders import folder_kind
from scenedata.options import option
from scenegraph.models.base import SceneGraphModel
from scenegraph.models.registry import load_model
from scenekg.server.site import NotFound

T = TypeVar("T")


@dataclass(frozen=True)
class Models:
    """Loaded models by name, for each route. The first of a kind is its default."""

    entities: dict[str, entity_models.Model]
    scenegraph: dict[str, SceneGraphModel]

    @classmethod
    def load(cls, given: Sequence[Path | str]) -> Self:
        """Load ``[NAME=]MODEL`` texts. A name defaults to the folder's."""
        models = cls({}, {})
        for text in map(str, given):
            name, equals, source = text.partition("=")
            if not equals or user_path(text).exists():
                name, source = user_path(text).resolve().name, text
            for_entities = folder_kind(user_path(source)) == entity_models.KIND
            if name in (models.entities if for_entities else models.scenegraph):
                raise UserError(
                    f"Two models are called {name!r}; name one, as NAME={source} in {option('models')}."
                )
            if for_entities:
                models.entities[name] = entity_models.Model.load(user_path(source))
            else:
                models.scenegraph[name] = load_model(source)
        return models


def choose(models: Mapping[str, T], name: str | None, kind: str) -> tuple[str, T]:
    """The named model of a kind, else the first."""
    if not models:
        raise NotFound(f"This server has no {kind} model. Start it with: scenekg serve --model MODEL")
    name = next(iter(models)) if name is None else name
    if name not in models:
        raise NotFound(str(unknown(f"{kind} model", name, models)))
    return name, models[name]
