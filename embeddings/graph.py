"""A graph as the trainer sees it: integer triples in three parts, and the names behind the integers."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from scenedata.errors import UserError, suggestion, unknown
from scenedata.export import Export
from scenedata.names import DSO, compact, expand

PARTS = ("train", "valid", "test")
COLUMNS = ["head", "relation", "tail"]
NODE_COLUMNS = ["iri", "kind", "dataset", "sequence", "frame", "label"]
_no_triples = partial(np.empty, (0, 3), np.int32)


@dataclass(frozen=True, kw_only=True)
class Triples:
    """A graph's training, validation and test triples, each as (n, 3) head, relation and tail ids."""

    node_count: int
    relation_count: int
    train: np.ndarray
    valid: np.ndarray = field(default_factory=_no_triples)
    test: np.ndarray = field(default_factory=_no_triples)
    class_relation: int | None = None
    """The relation from scenes to classes, if there is one. Validation then ranks its tails alone."""

    def facts(self) -> np.ndarray:
        """The triples of all three parts."""
        return np.concatenate([self.train, self.valid, self.test])

    def fact_parts(self) -> np.ndarray:
        """For each of :meth:`facts`, the position of its part in ``PARTS``."""
        return np.repeat(range(len(PARTS)), [len(self.train), len(self.valid), len(self.test)])


@dataclass(frozen=True, kw_only=True)
class Graph(Triples):
    """Integer triples with the names of their nodes and relations."""

    nodes: pd.DataFrame
    """By id: ``iri``, ``kind`` (frame, sequence, class, entity or other) and, where they apply,
    ``dataset``, ``sequence``, ``frame`` and ``label``."""
    relations: pd.Index
    """IRIs by relation id."""

    @classmethod
    def of(
        cls,
        nodes: pd.DataFrame,
        relations: pd.Index,
        parts: list[np.ndarray],
        class_relation: int | None = None,
    ) -> "Graph":
        """Build a graph from its names and its training, validation and test triples."""
        counts = {"node_count": len(nodes), "relation_count": len(relations)}
        fields: dict[str, Any] = counts | dict(zip(PARTS, parts, strict=True))
        return cls(nodes=nodes, relations=relations, class_relation=class_relation, **fields)

    @cached_property
    def node_index(self) -> pd.Index:
        """IRIs by node id."""
        return pd.Index(self.nodes["iri"])

    def node_id(self, name: str) -> int:
        """The id of a node, given by its IRI, as ``dso:Car``, or by a class's or a scene's name."""
        if (found := _ids(self.node_index, pd.Series([name]))[0]) >= 0:
            return int(found)
        nodes = self.nodes
        own_names = {"class": "label", "sequence": "sequence", "frame": "frame"}
        named = [(nodes["kind"] == kind) & (nodes[column] == name) for kind, column in own_names.items()]
        matches = np.flatnonzero(np.any([*named, nodes["iri"] == DSO + name], axis=0))
        if len(matches) > 1:
            raise UserError(
                f"{len(matches)} nodes are called {name!r}; give an IRI, such as {nodes['iri'][matches[0]]}"
            )
        if not len(matches):
            classes = nodes["iri"][nodes["kind"] == "class"].map(compact)
            raise UserError(f"The model knows no node {name!r}.{suggestion(name, classes)}")
        return int(matches[0])

    def relation_id(self, name: str) -> int:
        """The id of a relation, given in full or as ``dso:includes``."""
        if (found := _ids(self.relations, pd.Series([name]))[0]) < 0:
            raise unknown("relation", name, map(compact, self.relations))
        return int(found)


def triple_ids(named: pd.DataFrame, nodes: pd.Index, relations: pd.Index) -> np.ndarray:
    """The (n, 3) ids of a table's ``head``, ``relation`` and ``tail``, with -1 for an unknown name."""
    indexes = zip((nodes, relations, nodes), COLUMNS, strict=True)
    return np.column_stack([_ids(index, named[column]) for index, column in indexes])


def _ids(index: pd.Index, names: pd.Series) -> np.ndarray:
    """Each name's position in ``index``, as it is written or else with its prefix expanded; or -1."""
    ids = index.get_indexer(names)
    if (absent := ids < 0).any():
        ids[absent] = index.get_indexer(names[absent].map(expand))
    return ids


def hold_out(triples: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split off up to ``count`` random triples, in random order; return the rest and those.

    The rest keeps a triple for every head, relation and tail, so no held-out triple names something unseen.
    """
    order = np.random.default_rng(seed).permutation(len(triples))
    spare = np.ones(len(triples), bool)
    for column in triples.T:
        keeper = np.full(column.max(initial=0) + 1, -1)
        keeper[column[order]] = order
        spare[keeper[keeper >= 0]] = False
    held = order[spare[order]][:count]
    return np.delete(triples, held, axis=0), triples[held]


def split_export(export: Export, seed: int) -> Graph:
    """The paper's split of an export's triples: 8:1:1 at random, with no node unseen in training."""
    if not len(export.triples):
        raise UserError("The export is empty: there are no triples to train on.")
    train, held = hold_out(export.triples, 2 * (len(export.triples) // 10), seed)
    relations = pd.Index(export.relations["iri"])
    class_id = int(relations.get_loc(export.class_relation)) if export.class_relation in relations else None
    return Graph.of(_described_nodes(export), relations, [train, *np.array_split(held, 2)], class_id)


def _described_nodes(export: Export) -> pd.DataFrame:
    """The export's nodes in the form of ``Graph.nodes``."""
    described = [export.classes[["iri", "label"]].assign(kind="class")]
    for dataset, tables in export.tables.items():
        described += [
            tables.sequences[["iri", "sequence"]].assign(kind="sequence", dataset=dataset),
            tables.frames[["iri", "sequence", "frame"]].assign(kind="frame", dataset=dataset),
            tables.entities[["iri", "sequence", "label"]].assign(kind="entity", dataset=dataset),
        ]
    details = pd.concat(described).drop_duplicates("iri").reindex(columns=NODE_COLUMNS)
    return export.nodes[["iri"]].merge(details.astype("str"), how="left", on="iri").fillna({"kind": "other"})
