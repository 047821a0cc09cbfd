"""Conditions: the SPARQL patterns that a search's options become, before they are joined into a query."""

from collections.abc import Callable
from dataclasses import dataclass

from kg.search.patterns import select
from kg.search.request import Search
from kg.search.scope import Scope
from kg.search.vocabulary import Vocabulary
from kg.store.state import Snapshot


@dataclass(frozen=True)
class Requirement:
    """Data that a frame needs before a condition can be decided for it, such as an ego pose.

    Frames without it are left out of the search, and counted in a warning.
    """

    lacking: str
    """Words that complete "Left out 12 frames ...", such as "without an ego pose"."""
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
    """A cheap pattern that gives every frame that meets the condition, and perhaps others."""
    exact: Callable[[str | None], str] | None = None
    """Builds the exact pattern, if ``outline`` is not exact. Takes a pattern of candidate frames, or None."""
    negated: bool = False
    needs: tuple[Requirement, ...] = ()
    hint: Callable[[], str] | None = None
    """Gives advice, such as a similar name, for when ``outline`` finds nothing."""
    classes: frozenset[str] = frozenset()
    """The classes that can meet it, so that a hit is marked where one of them was accepted."""


@dataclass(frozen=True)
class ConditionBuilder:
    """What building a search's conditions draws on."""

    snapshot: Snapshot
    vocabulary: Vocabulary
    scope: Scope
    search: Search


_WITH_POSE = select("?frame", "?frame dso:hasEgoPose true")
_WITH_MAP = select("DISTINCT ?frame", "?frame dso:hasMapRadius ?radius")
POSE = Requirement("without an ego pose, so without distances", _WITH_POSE)
MAP = Requirement("without map data (see `scenekg enrich`)", _WITH_MAP)
