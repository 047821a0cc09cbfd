"""Conditions: the SPARQL patterns that a search's options become, before they are joined into a query."""

from collections.abc import Callable
from dataclasses import dataclass

from kg.search.coverage import Coverage, Sequences
from kg.search.patterns import select
from kg.search.request import Search
from kg.search.scope import Scope
from kg.search.vocabulary import Vocabulary
from kg.store.state import Snapshot
from scenedata.names import local_name
from scenedata.report import listing, log


@dataclass(frozen=True)
class Requirement:
    """Data that a frame needs before a condition can be decided for it, such as an ego pose.

    Frames without it are left out of the search, and counted in a warning.
    """

    lacking: str
    """Words that complete "Left out 12 frames ...", such as "without an ego pose"."""
    pattern: str = ""
    """The frames that have it, each once. Empty if ``among`` alone decides."""
    among: Sequences | None = None
    """The only sequences in which a frame can lack it; None for all."""
    unless_found: bool = False
    """Whether a frame in which the condition finds its class is decided without it."""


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
    coverage: Coverage
    """Of the datasets that the conditions read."""

    def searched(self, sequences: Sequences) -> Sequences:
        """``sequences`` under the names of the searched datasets: a detector's, in a search for misses."""
        return sequences.renamed({each.name: self.scope.read_as(each) for each in self.scope.datasets})


def not_labelled(iri: str) -> str:
    """Words that complete "Left out 12 frames ...", for those that cannot tell of a class."""
    return f"whose labels cannot tell of {local_name(iri)}"


def report_absent(iri: str, tables: list[str]) -> None:
    """Say that a class is taken to be absent from some of the user's tables."""
    if tables:
        log.warning("%s never occurs in %s, so it counts as absent there.", local_name(iri), listing(tables))


_WITH_POSE = select("?frame", "?frame dso:hasEgoPose true")
_WITH_MAP = select("DISTINCT ?frame", "?frame dso:hasMapRadius ?radius")
POSE = Requirement("without an ego pose, so without distances", _WITH_POSE)
MAP = Requirement("without map data (see `scenekg enrich`)", _WITH_MAP, unless_found=True)
UNMATCHED = "that could not be matched, for want of 3D boxes on both sides"
