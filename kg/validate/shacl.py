"""SHACL validation: pySHACL checks one node of each signature, and Oxigraph the SPARQL constraints."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
import rdflib
from rdflib import RDF, SH

from kg.sparql.query import run_query
from kg.store import terms
from kg.validate.shapes import NodeShape, Violation, load_shapes
from kg.validate.signatures import signatures
from scenedata.names import TYPE, XSD, compact
from scenedata.report import log

MAX_REPORTED_PER_SIGNATURE = 1_000
_NODES_PER_QUERY = 20_000
_PROBLEMS = {
    SH.MinCountConstraintComponent: (SH.minCount, "needs at least {} value"),
    SH.MaxCountConstraintComponent: (SH.maxCount, "may have at most {} value"),
    SH.ClassConstraintComponent: (SH["class"], "must be a {}"),
    SH.DatatypeConstraintComponent: (SH.datatype, "must be a valid {}"),
    SH.MinInclusiveConstraintComponent: (SH.minInclusive, "must be at least {}"),
    SH.MaxInclusiveConstraintComponent: (SH.maxInclusive, "must be at most {}"),
}

# rdflib logs a traceback for each ill-formed literal, which we report ourselves.
logging.getLogger("rdflib.term").addHandler(logging.NullHandler())


class ShaclChecker:
    """Checks batches of triples. What a batch lacks, such as its objects' classes, is read from ``index``."""

    def __init__(self, index: pyoxigraph.Store) -> None:
        self._index = index
        self._shapes = load_shapes()
        classes = self._shapes.classes
        query = f"SELECT ?o ?class {{ VALUES ?class {{ {' '.join(classes)} }} ?o rdfs:subClassOf* ?class }}"
        pairs = [(name, name) for name in classes] + [tuple(map(str, pair)) for pair in self._select(query)]
        self._superclasses = pd.DataFrame(pairs, columns=["o", "class"], dtype="str")

    def violations(self, batch: pa.Table) -> Iterator[Violation]:
        """What is wrong with the subjects of ``batch``, which must hold all their triples."""
        triples = batch.select(["s", "p", "o"]).to_pandas(strings_to_categorical=True).drop_duplicates()
        classes = self._classes(triples)
        signature = signatures(triples, classes, self._shapes)
        examples = signature.drop_duplicates()
        graph = self._graph(triples, classes, examples.index)
        targeted = {
            shape: [node for node in examples.index if _is_target(shape, _node(node), graph)]
            for shape in self._shapes.node_shapes
        }

        def targets(nodes: pd.Series) -> dict[NodeShape, pd.Index]:
            return {shape: nodes.index[nodes.isin(signature[firsts])] for shape, firsts in targeted.items()}

        failing = [node for node, _ in self._core(graph, targets(examples))]
        if failing:
            alike = signature[signature.isin(signature[failing])]
            listed = alike.groupby(alike).head(MAX_REPORTED_PER_SIGNATURE)
            if len(listed) < len(alike):
                log.warning("%d more nodes have the same faults as those listed.", len(alike) - len(listed))
            graph = self._graph(triples, classes, listed.index)
            yield from (violation for _, violation in self._core(graph, targets(listed)))
        for shape, nodes in targets(signature).items():
            for query, message in shape.queries:
                yield from self._sparql(query, message, nodes.tolist())

    def _select(self, query: str, **options: Any) -> Any:
        return run_query(self._index, query, **options)

    def _classes(self, triples: pd.DataFrame) -> pd.Series:
        """By node, the shapes' classes that it belongs to, joined by spaces."""
        objects = triples.loc[triples["p"].isin(self._shapes.predicates), "o"].drop_duplicates().astype("str")
        outside = objects[~objects.str.startswith('"') & ~objects.isin(triples["s"].cat.categories)]
        looked_up = [
            (node, str(quad.object))
            for node in outside
            for quad in self._index.quads_for_pattern(_oxigraph_node(node), pyoxigraph.NamedNode(TYPE), None)
        ]
        stated = triples.loc[triples["p"] == terms.iri(TYPE), ["s", "o"]].astype("str")
        types = pd.concat([stated, pd.DataFrame(looked_up, columns=["s", "o"], dtype="str")])
        members = types.merge(self._superclasses)[["s", "class"]].drop_duplicates().sort_values("class")
        joined = pa.table(members).group_by("s", use_threads=False).aggregate([("class", "list")])
        names = pc.binary_join(joined["class_list"], pa.scalar(" ", pa.large_string()))
        return pd.Series(pd.array(names, dtype="str"), index=pd.array(joined["s"], dtype="str"))

    def _graph(self, triples: pd.DataFrame, classes: pd.Series, nodes: pd.Index) -> rdflib.Graph:
        """An rdflib graph of the triples and classes of ``nodes`` that the shapes mention."""
        rows = triples[triples["s"].isin(nodes) & triples["p"].isin(self._shapes.predicates)]
        lines = [f"{s} {p} {o} ." for s, p, o in rows.itertuples(index=False)]
        for node, names in classes[classes.index.isin([*nodes, *rows["o"].unique()])].items():
            lines += [f"{node} <{TYPE}> {name} ." for name in names.split()]
        graph = rdflib.Graph()
        for quad in pyoxigraph.parse("\n".join(lines), terms.NTRIPLES, lenient=True):
            graph.add((_rdflib_term(quad.subject), _rdflib_term(quad.predicate), _rdflib_term(quad.object)))
        return graph

    def _core(
        self, graph: rdflib.Graph, targets: dict[NodeShape, pd.Index]
    ) -> Iterator[tuple[str, Violation]]:
        """The violations of SHACL Core that pySHACL finds, each paired with its node's term."""
        import pyshacl

        shapes = rdflib.Graph() + self._shapes.core
        for shape, nodes in targets.items():
            shapes += [(shape.node, SH.targetNode, _node(node)) for node in nodes]
        _, report, _ = pyshacl.validate(graph, shacl_graph=shapes, inplace=True)
        for result in report.subjects(RDF.type, SH.ValidationResult):
            said = dict(report.predicate_objects(result))
            node, path, source = said[SH.focusNode], said.get(SH.resultPath), said[SH.sourceShape]
            component, message = said[SH.sourceConstraintComponent], said.get(SH.resultMessage)
            if component in _PROBLEMS and (source, SH.message, None) not in shapes:
                parameter, wording = _PROBLEMS[component]
                message = wording.format(compact(str(shapes.value(source, parameter))))
            shown_value = _shown(said.get(SH.value)) if path else ""
            yield node.n3(), Violation(_shown(node), _shown(path), shown_value, str(message))

    def _sparql(self, query: str, message: str, nodes: Sequence[str]) -> Iterator[Violation]:
        # VALUES binds many nodes at once, but no blank one. LATERAL keeps Oxigraph from scanning the store.
        named = [node for node in nodes if node.startswith("<")]
        results = [
            self._select(query.replace("{", f"{{ VALUES $this {{ {' '.join(batch)} }} LATERAL {{", 1) + "}")
            for batch in (named[at : at + _NODES_PER_QUERY] for at in range(0, len(named), _NODES_PER_QUERY))
        ]
        results += [
            self._select(query, substitutions={pyoxigraph.Variable("this"): _oxigraph_node(node)})
            for node in nodes
            if node.startswith("_")
        ]
        for row in chain.from_iterable(results):
            node, path, value = (row[name] and _rdflib_term(row[name]) for name in ("this", "path", "value"))
            yield Violation(_shown(node), _shown(path), _shown(value), message)


def _is_target(shape: NodeShape, node: rdflib.term.Node, graph: rdflib.Graph) -> bool:
    patterns: list[Any] = [(node, RDF.type, _node(name)) for name in shape.classes]
    patterns += [(node, _node(name), None) for name in shape.subjects_of]
    return any(pattern in graph for pattern in patterns)


def _oxigraph_node(term: str) -> pyoxigraph.NamedNode | pyoxigraph.BlankNode:
    return pyoxigraph.BlankNode(term[2:]) if term.startswith("_") else pyoxigraph.NamedNode(term[1:-1])


def _node(term: str) -> rdflib.term.Node:
    return _rdflib_term(_oxigraph_node(term))


def _rdflib_term(term: Any) -> Any:
    if not isinstance(term, pyoxigraph.Literal):
        return (rdflib.BNode if isinstance(term, pyoxigraph.BlankNode) else rdflib.URIRef)(term.value)
    is_plain = term.language or term.datatype.value == XSD + "string"
    datatype = None if is_plain else term.datatype.value
    return rdflib.Literal(term.value, term.language, datatype, normalize=False)


def _shown(term: Any) -> str:
    if term is None:
        return ""
    if isinstance(term, rdflib.URIRef):
        return compact(str(term))
    return term.n3() if isinstance(term, rdflib.BNode) else str(term)
