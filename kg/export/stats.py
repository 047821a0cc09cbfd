"""Statistics: the graphs of a store, and the size, class counts and co-occurrence of an export."""

import numpy as np
import pandas as pd

from kg.store.manifest import Manifest
from scenedata.export import Export
from scenedata.names import compact

_COUNTS = ["sequences", "frames", "objects", "boxes", "predictions"]


def overview(manifest: Manifest) -> pd.DataFrame:
    """One row per graph of the record."""
    rows = [
        {
            "name": graph.name,
            "kind": graph.kind,
            "triples": graph.triples,
            "indexed": graph.indexed,
            **{count: graph.details.get(count) for count in _COUNTS},
            "source": graph.source or graph.details.get("model"),
        }
        for graph in manifest.graphs.values()
    ]
    return pd.DataFrame(rows).astype(dict.fromkeys(_COUNTS, "Int64"))


def graph_statistics(export: Export) -> pd.DataFrame:
    """Size and mean degrees, as in the driving paper's Table 3. A mean is over nodes with such an edge."""
    triples = len(export.triples)
    heads, tails = (len(pd.unique(export.triples[:, end])) for end in (0, 2))
    row = {
        "dataset": " + ".join(export.info.datasets),
        "triples": triples,
        "entities": len(export.nodes),
        "relations": len(export.relations),
        "triples_per_entity": triples / max(len(export.nodes), 1),
        "mean_in_degree": triples / max(tails, 1),
        "mean_out_degree": triples / max(heads, 1),
    }
    return pd.DataFrame([row])


def class_counts(export: Export) -> pd.DataFrame:
    """For each direct class: its frames, entities, and sightings (entities summed over frames)."""
    by_class = export.presence.groupby("class").agg(frames=("iri", "size"), sightings=("count", "sum"))
    labelled = [tables.entities["class"] for tables in export.tables.values() if len(tables.entities)]
    entities = pd.concat([pd.Series(dtype="str"), *labelled]).value_counts()
    counts = export.classes.set_index("iri")[["label", "kind"]].join(by_class, how="inner")
    counts.insert(3, "entities", entities.reindex(counts.index, fill_value=0))
    counts.insert(0, "class", counts.index.map(compact))
    return counts.sort_values(["frames", "label"], ascending=[False, True]).reset_index(drop=True)


def commonest_classes(export: Export) -> pd.Index:
    """The IRIs of the classes that frames hold, commonest first."""
    return export.presence["class"].value_counts().index


def cooccurrence(export: Export, classes: pd.Index) -> pd.DataFrame:
    """Among ``classes``, the share of the row class's frames that also hold the column class.

    This is the driving paper's Figure 4.
    """
    from scipy.sparse import csr_array

    if classes.empty:
        return pd.DataFrame()
    presence = export.presence[export.presence["class"].isin(classes)]
    frames, _ = pd.factorize(presence["iri"])
    holds = csr_array((np.ones(len(frames)), (frames, classes.get_indexer(presence["class"]))))
    together = (holds.T @ holds).toarray()
    labels = export.classes.set_index("iri")["label"][classes].rename(None)
    return pd.DataFrame(together / together.diagonal()[:, None], index=labels, columns=labels)
