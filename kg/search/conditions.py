"""The form that every option of a search takes before it is a query."""

from collections.abc import Callable
from dataclasses import dataclass

from kg.search.patterns import select


@dataclass(frozen=True)
class Requirement:
    """What a frame must have for a condition to be asked of it."""

    lacking: str
    """Completes "left out 12 frames ..."."""
    pattern: str
    """The frames that have it, each once."""
    met_by: frozenset[str] = frozenset()
    """Datasets in which every frame has it."""
    unmet_by: frozenset[str] = frozenset()
    """Datasets in which none has."""


@dataclass(frozen=True)
class Condition:
    """One option of a search. Its patterns give each ``?frame`` once."""

    description: str
    """What ``outline`` finds, for the message that explains an empty result."""
    outline: str
    """A pattern that is quick to read. Every frame that meets the condition is in it."""
    exact: Callable[[str | None], str] | None = None
    """The full pattern, where the outline is not enough. It is given the frames that matter, if few."""
    negated: bool = False
    needs: tuple[Requirement, ...] = ()
    hint: Callable[[], str] | None = None
    """What to add if the outline finds nothing."""


POSE = Requirement(
    "without an ego pose, so without distances", select("?frame", "?frame dso:hasEgoPose true")
)
MAP = Requirement(
    "without map data (see `scenekg enrich`)", select("DISTINCT ?frame", "?frame dso:hasMapRadius ?radius")
)
