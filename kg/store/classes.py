"""The entity classes of a store: the ontology's, a user's own, and those minted for unknown labels."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

import ontology
from kg.closure import closure
from kg.store import record, terms
from kg.store.state import State
from ontology import EntityClass
from ontology.spellings import fold
from scenedata.labels import LabelResolver
from scenedata.names import local_name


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


def superclasses(iri: str, classes: Mapping[str, EntityClass]) -> set[str]:
    """A class and all classes above it."""
    return closure([iri], lambda each: classes[each].parents if each in classes else ())


def class_names(classes: Iterable[EntityClass]) -> dict[str, str]:
    """A table for :class:`LabelResolver`: each class by IRI, name and label. The last of namesakes wins."""
    return {key: c.iri for c in classes for key in (c.iri, fold(local_name(c.iri)), fold(c.label))}


def class_resolver(classes: Iterable[EntityClass], *, indoor: bool) -> LabelResolver:
    """Resolves any spelling of ``classes``. The ontology's meaning wins over a class that was added."""
    return LabelResolver(ontology.known_labels(indoor), class_names(classes))


def minted_prefix(state: State) -> str:
    """What the IRI of each class that was minted for a label starts with."""
    return f"{state.manifest.base}class/"


def minted_triples(iris: list[str], labels: list[str], parents: Any) -> pa.Table:
    """The triples that declare new classes. ``parents`` is one term for all, or a column of terms."""
    declared = {"rdf:type": terms.iri("owl:Class"), "rdfs:subClassOf": parents}
    return terms.describe(terms.iris(iris), declared | {"rdfs:label": terms.texts(labels)})


def _statements(state: State, predicate: str, subjects: list[str] | None = None) -> list[tuple[str, str]]:
    """The subject and object terms of a predicate, in the datasets' schema layers and in loaded RDF."""
    wanted = {"p": [terms.iri(predicate)], "s": subjects}
    minted = record.scan(state, state.manifest.of_kind("dataset", "osm"), ["schema"], **wanted)
    loaded = record.scan(state, state.manifest.of_kind("rdf"), None, **wanted)
    triples = terms.concat([*minted, *loaded])
    return sorted(zip(triples["s"].to_pylist(), triples["o"].to_pylist(), strict=True))
