"""The geometry of the explorer's pictures. Templates turn it into SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kep.data.vocabulary import lineage
from ontology import EntityClass
from scenedata.names import DSO

_METRES_PER_DEGREE = 111_320
_RANGES_M = (15, 30, 45, 60, 90, 150, 300)
_TRACK_POINTS = 400
_TRACK_HALF_SIDE = 85
_FAMILIES = {
    DSO + "Human": "person",
    DSO + "Bicycle": "cycle",
    DSO + "Motorcycle": "cycle",
    DSO + "Rider": "cycle",
    DSO + "Vehicle": "vehicle",
}


@dataclass(frozen=True)
class Track:
    """A path in a square from -100 to 100, north up."""

    points: str
    here: tuple[float, float] | None
    length_m: float
    scale_m: float
    scale_width: float


def number(text: str, default: float | None = None) -> float | None:
    """A literal's value, unless it is unbound or, as imported RDF may be, no finite number."""
    try:
        return value if math.isfinite(value := float(text)) else default
    except ValueError:
        return default


def family(iri: str, classes: Mapping[str, EntityClass]) -> str:
    """The colour of a class: person, cycle, vehicle or other."""
    parents = {each: known.parents for each, known in classes.items()}
    return next((_FAMILIES[wider] for wider in lineage(iri, parents) if wider in _FAMILIES), "other")


def range_m(distances_m: list[float]) -> int:
    """How far a view from above reaches. There are few choices, so that it seldom jumps between frames."""
    return next((each for each in _RANGES_M if each >= max(distances_m, default=0)), _RANGES_M[-1])


def track(lat_lon: list[tuple[float | None, float | None]], position: int) -> Track | None:
    """The path through some positions in degrees; None if there is none."""
    degrees = np.array(lat_lon, float)
    placed = ~np.isnan(degrees).any(axis=1)
    if not placed.any():
        return None
    lat, lon = (degrees - degrees[placed][0]).T
    east = ((lon + 180) % 360 - 180) * math.cos(math.radians(degrees[placed][0, 0]))
    metres = np.column_stack([east, -lat]) * _METRES_PER_DEGREE
    low, high = metres[placed].min(axis=0), metres[placed].max(axis=0)
    half_side_m = max((high - low).max() / 2, 10)
    drawn = ((metres - (low + high) / 2) * _TRACK_HALF_SIDE / half_side_m).round(1)
    path = drawn[placed]
    path = path[np.linspace(0, len(path) - 1, min(len(path), _TRACK_POINTS)).astype(int)]
    scale_m = 10 ** math.floor(math.log10(half_side_m))
    return Track(
        points=" ".join(f"{x},{y}" for x, y in path),
        here=(drawn[position, 0], drawn[position, 1]) if placed[position] else None,
        length_m=float(np.hypot(*np.diff(metres[placed], axis=0).T).sum()),
        scale_m=scale_m,
        scale_width=scale_m * _TRACK_HALF_SIDE / half_side_m,
    )
