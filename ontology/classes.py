"""The ontology's files, and the classes that entities can have."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from ontology.spellings import FOLDER, NAMESPACES

Kind = Literal["object", "event", "condition", "map_feature"]

# The top class of each kind. Condition is a subclass of Event, so it comes later and overwrites that kind.
_ROOTS: dict[str, Kind] = {
    "Object": "object",
    "MapFeature": "map_feature",
    "Event": "event",
    "Condition": "condition",
}
_RDFS = "http://www.w3.org/2000/01/rdf-schema#"


@dataclass(frozen=True)
class EntityClass:
    """A named class under ``dso:Entity``. ``parents`` holds the IRIs of its direct superclasses."""

    iri: str
    label: str
    parents: tuple[str, ...]
    kind: Kind

    @property
    def name(self) -> str:
        """The IRI without its namespace, such as ``PickupTruck``."""
        return self.iri.rpartition("#")[2]


def files() -> list[Path]:
    """Every OWL file, in Turtle."""
    return sorted(FOLDER.glob("*.ttl"))


def shape_files() -> list[Path]:
    """Every SHACL file, in Turtle."""
    return sorted(FOLDER.glob("shapes/*.ttl"))


@cache
def entity_classes() -> dict[str, EntityClass]:
    """Every named class under ``dso:Entity``, by IRI in sorted order. Do not change the result."""
    import pyoxigraph as ox

    labels: dict[str, str] = {}
    parents: dict[str, list[str]] = defaultdict(list)
    children: dict[str, list[str]] = defaultdict(list)
    for path in files():
        for subject, predicate, value, _ in ox.parse(path=path):
            if predicate.value == _RDFS + "label":
                labels.setdefault(subject.value, value.value)
            elif predicate.value == _RDFS + "subClassOf" and isinstance(value, ox.NamedNode):
                parents[subject.value].append(value.value)
                children[value.value].append(subject.value)

    kinds: dict[str, Kind] = {}
    for root, kind in _ROOTS.items():
        waiting = [NAMESPACES["dso"] + root]
        while waiting:
            iri = waiting.pop()
            if kinds.get(iri) != kind:
                kinds[iri] = kind
                waiting += children[iri]
    return {iri: EntityClass(iri, labels[iri], tuple(parents[iri]), kinds[iri]) for iri in sorted(kinds)}
