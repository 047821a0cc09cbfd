"""The entity classes that a store knows: the ontology's, minted ones, and a user's own."""

from collections import defaultdict

import ontology
from kg.store import record, terms
from kg.store.state import State
from ontology import EntityClass
from ontology.spellings import fold
from scenedata.errors import UserError, suggestion
from scenedata.names import expand, local_name


def known_classes(state: State) -> dict[str, EntityClass]:
    """Every class under ``dso:Entity``, by IRI, with the parents that loaded RDF adds."""
    own = ontology.entity_classes()
    parents = defaultdict(list, {iri: list(each.parents) for iri, each in own.items()})
    children = defaultdict(list)
    for child, parent in _statements(state, "rdfs:subClassOf"):
        if child[0] == parent[0] == "<" and child != parent and parent[1:-1] not in parents[child[1:-1]]:
            parents[child[1:-1]].append(parent[1:-1])
            children[parent[1:-1]].append(child[1:-1])

    kinds = {iri: each.kind for iri, each in own.items()}
    waiting = list(kinds)
    for parent in waiting:
        for child in children[parent]:
            if child not in kinds:
                kinds[child] = kinds[parent]
                waiting.append(child)

    labels = {iri: each.label for iri, each in own.items()}
    for subject, label in _statements(state, "rdfs:label", [f"<{iri}>" for iri in kinds if iri not in own]):
        labels.setdefault(subject[1:-1], terms.literal_value(label))
    return {
        iri: EntityClass(iri, labels.get(iri, local_name(iri)), tuple(parents[iri]), kinds[iri])
        for iri in sorted(kinds)
    }


def spellings(classes: dict[str, EntityClass], *, indoor: bool = False) -> dict[str, str]:
    """Class IRIs by folded name or label (see ``fold``); the ontology's own meaning wins."""
    own = ontology.entity_classes()
    added = [each for each in classes.values() if each.iri not in own]
    names = {fold(name): each.iri for each in added for name in (local_name(each.iri), each.label)}
    return names | ontology.known_labels(indoor)


def find_class(name: str, classes: dict[str, EntityClass], *, indoor: bool = False) -> str:
    """The IRI for what a user typed: ``Car``, ``dso:Car``, a full IRI, or a dataset's label."""
    if expand(name) in classes:
        return expand(name)
    found = spellings(classes, indoor=indoor).get(fold(name))
    if found is None:
        raise UserError(f"Unknown class {name!r}.{suggestion(name, map(local_name, classes))}")
    return found


def _statements(state: State, predicate: str, subjects: list[str] | None = None) -> list[tuple[str, str]]:
    wanted = {"p": [terms.iri(predicate)], "s": subjects}
    minted = record.scan(state, state.manifest.of_kind("dataset", "osm"), ["schema"], **wanted)
    loaded = record.scan(state, state.manifest.of_kind("rdf"), None, **wanted)
    triples = terms.concat([*minted, *loaded])
    return sorted(zip(triples["s"].to_pylist(), triples["o"].to_pylist(), strict=True))
