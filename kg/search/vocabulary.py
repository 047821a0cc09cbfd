"""The class hierarchy as searches see it, read from the index so that an endpoint serves too."""

from collections import defaultdict
from collections.abc import Collection

from pyoxigraph import Store

import ontology
from kg.closure import closure
from kg.search.patterns import rows
from ontology.spellings import fold
from scenedata.labels import LabelResolver
from scenedata.names import DSO, expand, local_name

# What one dataset has as a class, another has as an attribute of a box, which is an event here.
_ALSO_MARKED_AS = {
    DSO + "Cyclist": DSO + "Cycling",
    DSO + "Rider": DSO + "WithRider",
    DSO + "Child": DSO + "ChildAge",
    DSO + "Adult": DSO + "AdultAge",
}
# Some sources say only "rider", of anything; the vehicle in the same frame tells which kind.
_RIDER_AND_RIDDEN = {
    DSO + "Cyclist": [{DSO + "Rider"}, {DSO + "Bicycle"}],
    DSO + "Motorcyclist": [{DSO + "Rider", DSO + "WithRider"}, {DSO + "Motorcycle"}],
}

Marking = list[set[str]]
"""One way in which datasets label a thing: a frame needs a class from each set."""


class Vocabulary:
    """A store's entity classes: the ontology's, minted ones and a user's own."""

    def __init__(self, index: Store) -> None:
        self._children: dict[str, list[str]] = defaultdict(list)
        self._labels: dict[str, str] = {}
        statements = "?class rdfs:subClassOf ?parent OPTIONAL { ?class rdfs:label ?label }"
        for iri, parent, label in rows(index, f"SELECT ?class ?parent ?label {{ {statements} }}"):
            self._children[parent].append(iri)
            self._labels[iri] = label

    def under(self, iri: str) -> set[str]:
        """A class and its subclasses, at any depth."""
        return closure([iri], self._children.__getitem__)

    def covered_by(self, iri: str) -> set[str]:
        """A class, its subclasses, and the events by which other datasets mark the same thing."""
        return self.under(iri) | self.under(_ALSO_MARKED_AS.get(iri, iri))

    def markings(self, iri: str) -> list[Marking]:
        """The ways to mark a class: first as itself, then as a rider beside what is ridden."""
        return [[self.covered_by(iri)], *([_RIDER_AND_RIDDEN[iri]] if iri in _RIDER_AND_RIDDEN else [])]

    def find(self, name: str, *, indoor: bool = False, prefer: Collection[str] = ()) -> str:
        """The IRI for ``Car``, ``dso:Car``, a full IRI, or a label of the ontology or of a dataset.

        Of several meanings, one in ``prefer`` wins; then the one that a load would choose.
        """
        classes = sorted(self.under(DSO + "Entity"))
        if expand(name) in classes:
            return expand(name)
        folded, labels = fold(name), self._labels
        meanings = [c for c in classes if name and folded in map(fold, (local_name(c), labels.get(c, "")))]
        if len(meanings) != 1:  # parsing the ontology's files is slow, so only if the store cannot decide
            resolver = LabelResolver(ontology.known_labels(indoor), {name: meanings[0]} if meanings else {})
            readable = (labels[iri] if "%" in iri else local_name(iri) for iri in sorted(prefer or classes))
            meanings.insert(0, resolver.require(name, filter(None, readable)))
        return next((iri for iri in meanings if iri in prefer), meanings[0])
