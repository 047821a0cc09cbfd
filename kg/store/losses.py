"""The store's one rule about losing work: what files cannot make again goes only when the user allows it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kg.store.manifest import Manifest
from scenedata.errors import UserError
from scenedata.report import listing, log

WORK_KINDS = ("dataset", "rdf", "osm", "run", "acceptance")
"""The kinds of graph that a user makes. The store makes the others again by itself."""
_MOST_LISTED = 20


@dataclass(frozen=True)
class Loss:
    """Something that a change would destroy: ``what`` of the graph or rule ``name``."""

    name: str
    what: str

    def __str__(self) -> str:
        return f"{self.name}: {self.what}"


@dataclass(frozen=True)
class Consent:
    """Whether the user allowed losses, and what to tell one who did not."""

    given: bool
    advice: str
    """Names the option that allows them."""


def check_losses(action: str, losses: Sequence[Loss], consent: Consent) -> None:
    """Stop ``action`` if it would lose anything without consent. With consent, say what goes."""
    if not losses:
        return
    listed = "\n  " + listing(losses, _MOST_LISTED, "\n  ")
    if not consent.given:
        raise UserError(f"{action} would lose:{listed}\nNothing is changed. {consent.advice}")
    log.warning("%s loses:%s", action, listed)


def unaccounted(before: Manifest, after: Manifest, given_up: Collection[str]) -> list[str]:
    """The graphs and rules of the user's that ``after`` lacks, although nobody gave them up."""
    graphs = [graph.name for graph in before.of_kind(*WORK_KINDS) if graph.name not in after.graphs]
    rules = [name for name, text in before.rules.items() if after.rules.get(name) != text]
    return [name for name in (*graphs, *rules) if name not in given_up]


def share(part: int, whole: int, things: str) -> str:
    """Word a count for a :class:`Loss`. ``things`` is a plural whose first or last word ends in s.

    >>> share(2, 5, "accepted facts"), share(5, 5, "frames"), share(1, 1, "frames of detections")
    ('2 of 5 accepted facts', '5 frames', '1 frame of detections')
    """
    if whole == 1:
        things = things.replace("s of ", " of ") if " of " in things else things.removesuffix("s")
    return f"{part:,} {things}" if part == whole else f"{part:,} of {whole:,} {things}"
