"""A graph as the trainer sees it: integer triples in three parts, and the names behind the integers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from scenedata.errors import UserError, suggestion, unknown
from scenedata.export import Export
from scenedata.names import DSO, compact, expand

PARTS = ("train", "valid", "test")
NODE_DETAILS = ["kind", "dataset", "sequence", "frame", "label"]


def _no_triples() -> np.ndarray:
    return np.empty((0, 3), np.int32)


@dataclass(frozen=True, kw_only=True)
class Triples:
    """(n, 3) head, relation and tail ids. This is all that training needs."""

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


@dataclass(frozen=True, kw_only=True)
class Graph(Triples):
    """Triples with their names."""

    nodes: pd.DataFrame
    """By id: ``iri``, ``kind`` (frame, sequence, class, entity or other) and, where they apply,
    ``dataset``, ``sequence``, ``frame`` and ``label``."""
    relations: pd.Index
    checksum: str

    @cached_property
    def node_index(self) -> pd.Index:
        """IRIs by node id."""
        return pd.Index(self.nodes["iri"])

    def node_id(self, name: str) -> int:
        """The id of a node, given by its IRI, as ``dso:Car``, or by a class's or a scene's name."""
        if (found := self.node_ids(pd.Series([name]))[0]) >= 0:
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
        if (found := self.relation_ids(pd.Series([name]))[0]) < 0:
            raise unknown("relation", name, map(compact, self.relations))
        return int(found)

    def relation_ids(self, names: pd.Series) -> np.ndarray:
        """The id of each name, or -1."""
        return _ids(self.relations, names)

    def node_ids(self, names: pd.Series) -> np.ndarray:
        """The id of each name, or -1."""
        return _ids(self.node_index, names)


def _ids(index: pd.Index, names: pd.Series) -> np.ndarray:
    ids = index.get_indexer(names)
    if (absent := ids < 0).any():
        ids[absent] = index.get_indexer(names[absent].map(expand))
    return ids


def hold_out(triples: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split off up to ``count`` random triples, in random order; return the rest and those.

    Every head stays a head in the rest, every tail a tail, and every relation stays.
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
    valid, test = np.array_split(held, 2)
    relations = pd.Index(export.relations["iri"])
    has_classes = export.class_relation in relations
    return Graph(
        node_count=len(export.nodes),
        relation_count=len(relations),
        train=train,
        valid=valid,
        test=test,
        class_relation=int(relations.get_loc(export.class_relation)) if has_classes else None,
        nodes=_described_nodes(export),
        relations=relations,
        checksum=export.info.checksum,
    )


def _described_nodes(export: Export) -> pd.DataFrame:
    described = [export.classes[["iri", "label"]].assign(kind="class")]
    for dataset, tables in export.tables.items():
        described += [
            tables.sequences[["iri", "sequence"]].assign(kind="sequence", dataset=dataset),
            tables.frames[["iri", "sequence", "frame"]].assign(kind="frame", dataset=dataset),
            tables.entities[["iri", "sequence", "label"]].assign(kind="entity", dataset=dataset),
        ]
    details = pd.concat(described).drop_duplicates("iri").reindex(columns=["iri", *NODE_DETAILS])
    return export.nodes[["iri"]].merge(details.astype("str"), how="left", on="iri").fillna({"kind": "other"})
