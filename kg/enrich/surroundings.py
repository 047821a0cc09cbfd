"""What geometry found, as the tables that are kept beside the graph so that another extract can be added."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import pandas as pd

# `frame_row` is a row of the dataset's frames; `element` is a name such as way/123.
_PAIR = {"frame_row": "int64", "element": "str"}
SCHEMAS = {
    "covered": {"frame_row": "int64", "radius_m": "float64"},
    "near": _PAIR | {"distance_m": "float64"},
    "roads": _PAIR | {"distance_m": "float64", "cost_m": "float64"},
    "inside": _PAIR,
    "tags": {"element": "str", "key": "str", "value": "str"},
}


@dataclass(frozen=True)
class Surroundings:
    """The frames that an extract covers, their elements, roads and boundaries, and the tags of all those."""

    covered: pd.DataFrame
    near: pd.DataFrame
    roads: pd.DataFrame
    inside: pd.DataFrame
    tags: pd.DataFrame

    @classmethod
    def of(cls, **tables: pd.DataFrame) -> Self:
        """Fill in absent tables and columns."""
        return cls(
            **{
                name: tables.get(name, pd.DataFrame()).reindex(columns=list(types)).astype(types)
                for name, types in SCHEMAS.items()
            }
        )

    @classmethod
    def concat(cls, parts: Iterable["Surroundings"]) -> Self:
        """Put tables end to end."""
        listed = [cls.of(), *parts]
        return cls(
            **{
                name: pd.concat([getattr(part, name) for part in listed], ignore_index=True)
                for name in SCHEMAS
            }
        )

    def items(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each table with its name."""
        return ((name, getattr(self, name)) for name in SCHEMAS)


def merged(oldest_first: list[Surroundings]) -> Surroundings:
    """One view of several sources, in frame order.

    Each frame has the widest radius, the nearest piece of each element and the likeliest road. An element
    has the tags of the newest source that holds it.
    """
    newest_first: list[Surroundings] = []
    for part in reversed(oldest_first):
        tags = part.tags[~part.tags["element"].isin(Surroundings.concat(newest_first).tags["element"])]
        newest_first.append(Surroundings.of(**dict(part.items()) | {"tags": tags}))
    every = Surroundings.concat(newest_first)
    return Surroundings(
        covered=every.covered.groupby("frame_row", as_index=False).max(),
        near=every.near.groupby(list(_PAIR), as_index=False).min(),
        roads=every.roads.sort_values(["frame_row", "cost_m"]).drop_duplicates("frame_row"),
        inside=every.inside.drop_duplicates().sort_values(list(_PAIR)),
        tags=every.tags.sort_values(["key", "element"]),
    )
