"""Reading the SHACL shapes, and splitting them into SHACL Core, targets and SPARQL constraints."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from rdflib import RDF, SH, Graph
from rdflib.term import Node

import ontology

BOUNDS = (SH.minInclusive, SH.maxInclusive, SH.minExclusive, SH.maxExclusive)
_COUNTS = (SH.minCount, SH.maxCount)
_TARGETS = (SH.targetClass, SH.targetSubjectsOf)
# Only under these SHACL terms are nodes of one signature (see signatures.py) sure to get the same verdict.
_SUPPORTED = {
    *BOUNDS,
    *_COUNTS,
    *_TARGETS,
    *(SH[name] for name in ("property", "path", "class", "datatype", "nodeKind", "in", "hasValue")),
    *(SH[name] for name in ("and", "or", "not", "xone", "name", "description", "message")),
    *(SH[name] for name in ("sparql", "select", "prefixes", "declare", "prefix", "namespace")),
}


class Violation(NamedTuple):
    """One thing that is wrong with a node."""

    node: str
    property: str
    value: str
    problem: str


@dataclass(frozen=True)
class NodeShape:
    """A shape's targets, as N-Triples terms, and its SPARQL constraints, as pairs of query and message."""

    node: Node
    classes: frozenset[str]
    subjects_of: frozenset[str]
    queries: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Shapes:
    """All shapes. ``core`` is their graph without targets or SPARQL constraints, for pySHACL.

    The fields from ``predicates`` on list all that the shapes mention, from which signatures are made.
    """

    core: Graph
    node_shapes: tuple[NodeShape, ...]
    predicates: frozenset[str]
    classes: frozenset[str]
    constants: frozenset[str]
    bounds: np.ndarray
    largest_count: int


@cache
def load_shapes() -> Shapes:
    """Read every shapes file."""
    graph = Graph()
    for path in ontology.shape_files():
        graph.parse(path)
    if unsupported := {term for term in graph.predicates() if str(term).startswith(str(SH))} - _SUPPORTED:
        raise ValueError(f"The shapes use {min(map(str, unsupported))}, which validation does not support.")

    def values(*predicates: Node, of: Node | None = None) -> list[Node]:
        return [value for predicate in predicates for value in graph.objects(of, predicate)]

    def spelled(*predicates: Node, of: Node | None = None) -> frozenset[str]:
        return frozenset(value.n3() for value in values(*predicates, of=of))

    def node_shape(shape: Node) -> NodeShape:
        constraints = values(SH.sparql, of=shape)
        pairs = tuple((str(graph.value(c, SH.select)), str(graph.value(c, SH.message))) for c in constraints)
        classes, subjects_of = spelled(SH.targetClass, of=shape), spelled(SH.targetSubjectsOf, of=shape)
        return NodeShape(shape, classes, subjects_of, pairs)

    targeting = dict.fromkeys(shape for target in _TARGETS for shape in graph.subjects(target))
    shapes = Shapes(
        core=graph,
        node_shapes=tuple(map(node_shape, targeting)),
        predicates=spelled(SH.path, SH.targetSubjectsOf),
        classes=spelled(SH["class"], SH.targetClass),
        constants=spelled(SH.hasValue, RDF.first),
        bounds=np.unique([float(str(bound)) for bound in values(*BOUNDS)]),
        largest_count=max(int(str(count)) for count in values(*_COUNTS)),
    )
    for predicate in (*_TARGETS, SH.sparql):
        graph.remove((None, predicate, None))
    return shapes
