"""The paper's task, which is to recover the (scene, class) triples held out by the split, and its metrics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from embeddings.graph import PARTS, Triples
from embeddings.ranking import rank_metrics
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.names import DSO, INCLUDES_TYPE


def map_as_context(export: Export) -> Export:
    """An export whose scenes still include their map features, but whose map classes are no candidates."""
    map_classes = export.classes.loc[export.classes["kind"] == "map_feature", "iri"]
    names_map_class = export.nodes["iri"].isin(map_classes).to_numpy()[export.triples[:, 2]]
    states_class = export.relations["iri"].isin([INCLUDES_TYPE, f"{DSO}sequenceIncludesType"]).to_numpy()
    return replace(export, triples=export.triples[~(states_class[export.triples[:, 1]] & names_map_class)])


@dataclass(frozen=True)
class ClassTask:
    """The class triples of a split graph, as (scenes, classes) bool tables."""

    relation: int
    scenes: np.ndarray
    """Sorted node ids."""
    classes: np.ndarray
    """Sorted node ids of the classes that some scene holds."""
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, graph: Triples) -> Self:
        """Pick out the triples of the graph's class relation."""
        parts = [part[part[:, 1] == graph.class_relation] for part in (graph.train, graph.valid, graph.test)]
        if not len(parts[-1]):
            raise UserError(
                "Too little data for the paper's protocol: its test part links no scene to a class."
            )
        scenes, classes = (np.unique(np.concatenate(parts)[:, end]) for end in (0, 2))
        tables = {name: np.zeros((len(scenes), len(classes)), bool) for name in PARTS}
        for table, part in zip(tables.values(), parts, strict=True):
            table[np.searchsorted(scenes, part[:, 0]), np.searchsorted(classes, part[:, 2])] = True
        return cls(int(parts[-1][0, 1]), scenes, classes, **tables)

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Each test triple's filtered rank under (scenes, classes) scores; ties count against it."""
        rows, columns = np.nonzero(self.test)
        rivals = ~(self.train | self.valid | self.test)[rows]
        return 1 + (rivals & ~(scores[rows] < scores[rows, columns, None])).sum(axis=1)

    def chosen(self, scores: np.ndarray) -> np.ndarray:
        """Algorithm 1: for a scene with K test classes, the K best that training and validation lack."""
        order = np.lexsort((self.test, -scores, self.train | self.valid))  # in a tie, wrong classes go first
        return order.argsort(axis=1) < self.test.sum(axis=1, keepdims=True)

    def metrics(self, scores: np.ndarray) -> dict[str, float]:
        """MRR, Hits@k, KEP accuracy, and F1 over the classes that are held out or chosen."""
        chosen = self.chosen(scores)
        hits, tested = chosen & self.test, self.test.any(axis=1)
        mentions = chosen.sum(axis=0) + self.test.sum(axis=0)
        return rank_metrics(self.ranks(scores)) | {
            "accuracy": float((hits[tested].sum(axis=1) / self.test[tested].sum(axis=1)).mean()),
            "micro_f1": float(2 * hits.sum() / mentions.sum()),
            "macro_f1": float((2 * hits.sum(axis=0)[mentions > 0] / mentions[mentions > 0]).mean()),
        }
