"""Algorithm 1 of the driving paper: the classes that a scene of the graph probably lacks."""

import numpy as np
import pandas as pd

from embeddings.links import LinkPredictor
from embeddings.trained import TrainedModel
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.report import log
from scenedata.tables import row_of


def predict(model: TrainedModel, export: Export | None = None, top: int = 3) -> pd.DataFrame:
    """Each scene's ``top`` likeliest further classes (0 for all), in time order and best first.

    The scenes are those of ``export``, whose datasets must be ones that the model was trained on (its
    options may differ, and it needs no triples), or else all of the model's. A known fact is never
    predicted. ``probability`` is the chance that the scene holds the class, calibrated on validation triples.

    Returns ``dataset``, ``sequence``, ``frame`` (empty if sequences are scenes), ``iri`` (the scene's),
    ``predicate`` and ``class`` (IRIs), ``label`` (the dataset's own where it has one) and ``probability``.
    """
    graph = model.graph
    if model.info.export is None or graph.class_relation is None:
        raise UserError("This model knows no scenes with classes. Use `scenekg embed predict --relation`.")
    predictor = LinkPredictor(model.embedding, graph, graph.class_relation)
    scenes = predictor.heads if export is None else _scenes_of(model, export)
    links = predictor.predict(scenes, top=0)
    table = graph.nodes.iloc[links["head"]][["dataset", "sequence", "frame", "iri"]].reset_index(drop=True)
    table["predicate"] = graph.relations[graph.class_relation]
    table["class"] = graph.node_index[links["tail"]]
    own_rows = row_of(table, model.labels, ["dataset", "class"])
    labels = pd.concat([model.labels["label"], graph.nodes["label"]], ignore_index=True)
    table["label"] = labels.array[np.where(own_rows >= 0, own_rows, len(model.labels) + links["tail"])]
    table["probability"] = links["probability"]
    if export is not None:  # it may hold facts that the model's graph left out, such as accepted ones
        table = table[row_of(table, export.presence, ["iri", "class"]) < 0]
    return (table.groupby("iri").head(top) if top else table).reset_index(drop=True)


def _scenes_of(model: TrainedModel, export: Export) -> np.ndarray:
    """The model's ids of the export's scenes."""
    assert model.info.export is not None
    trained_on = model.info.export.datasets
    for name, dataset in export.info.datasets.items():
        if name not in trained_on or trained_on[name].checksum != dataset.checksum:
            raise UserError(
                f"The model was trained on another export ({', '.join(trained_on)}), which lacks this "
                f"version of {name!r}. An embedding knows only its own scenes; "
                "`scenekg kep train` makes a model for new ones."
            )
    by_frame = model.info.export.options.scenes == "frames"
    listed = [
        t.frames.sort_values(["sequence", "frame_index"]) if by_frame else t.sequences
        for t in export.tables.values()
    ]
    ids = model.graph.node_index.get_indexer(pd.concat(listed)["iri"])
    if (ids < 0).all():
        raise UserError("None of these scenes is in the graph that the model was trained on.")
    if absent := int((ids < 0).sum()):
        log.warning("Left out %d scenes that are not in the model's graph.", absent)
    return ids[ids >= 0]
