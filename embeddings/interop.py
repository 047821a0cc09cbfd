"""A trained model in other tools' forms: Parquet vectors, PyKEEN and PyTorch Geometric."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from embeddings.graph import Graph
from embeddings.interactions import ConvKB, HolE
from embeddings.interactions.convkb import FILTERS
from embeddings.model import Embedding, TableEmbedding
from embeddings.trained import TrainedModel
from scenedata.errors import unknown
from scenedata.extras import needing
from scenedata.folders import write_folder
from scenedata.names import compact

if TYPE_CHECKING:
    from pykeen.models import Model
    from pykeen.triples import TriplesFactory
    from torch_geometric.data import HeteroData


def write(model: TrainedModel, to: str, path: Path) -> None:
    """Write a model as a ``pykeen`` or a ``parquet`` folder, whole or not at all."""
    targets = {"pykeen": ("PyKEEN export", _write_pykeen), "parquet": ("vector export", _write_vectors)}
    if to not in targets:
        raise unknown("export target", to, targets)
    (kind, fill), info = targets[to], model.info
    provenance = {"model": info.settings.model, "data_checksum": info.data_checksum, "seed": info.seed}
    with write_folder(path, kind, provenance) as folder:
        fill(model, folder)


def _write_vectors(model: TrainedModel, folder: Path) -> None:
    """Write ``nodes.parquet`` and ``relations.parquet``, which have each IRI beside its ``vector``."""
    tables = {
        "nodes": (model.graph.nodes, model.embedding.node_vectors()),
        "relations": (pd.DataFrame({"iri": model.graph.relations}), model.embedding.relation_vectors()),
    }
    for name, (names, vectors) in tables.items():
        starts = np.arange(len(vectors) + 1) * vectors.shape[1]
        column = pa.LargeListArray.from_arrays(starts, vectors.cpu().numpy().ravel())
        table = pa.Table.from_pandas(names, preserve_index=False).append_column("vector", column)
        pq.write_table(table, folder / f"{name}.parquet")


def _write_pykeen(model: TrainedModel, folder: Path) -> None:
    """Write the files of PyKEEN's ``save_to_directory``. Reading them needs pickle."""
    graph = model.graph
    torch.save(to_pykeen_model(model.embedding, graph).cpu(), folder / "trained_model.pkl")
    for name, triples in {"training": graph.train, "validation": graph.valid, "testing": graph.test}.items():
        if len(triples):
            to_triples_factory(graph, triples).to_path_binary(folder / f"{name}_triples")


def to_triples_factory(graph: Graph, triples: np.ndarray) -> "TriplesFactory":
    """A PyKEEN factory of some of the graph's (n, 3) triples, such as ``graph.train``, with our ids."""
    with needing("pykeen"):
        from pykeen.triples import TriplesFactory

    return TriplesFactory(
        torch.tensor(triples, dtype=torch.int64),
        entity_to_id={iri: number for number, iri in enumerate(graph.node_index)},
        relation_to_id={iri: number for number, iri in enumerate(graph.relations)},
    )


@torch.no_grad()
def to_pykeen_model(embedding: Embedding, graph: Graph) -> "Model":
    """A PyKEEN model that gives the same scores. HolE becomes ComplEx, with its scale in the relations."""
    with needing("pykeen"):
        from pykeen import models
        from pykeen.regularizers import NoRegularizer
        from pykeen.triples import KGInfo
        from pykeen.utils import NoRandomSeedNecessary

    if not isinstance(embedding, TableEmbedding):
        return cast("Model", embedding.get_submodule("model"))
    model: Any
    interaction, relations = embedding.interaction, embedding.relation_vectors()
    width = interaction.width
    options: dict[str, Any] = {
        "triples_factory": KGInfo(graph.node_count, graph.relation_count, create_inverse_triples=False),
        "random_seed": NoRandomSeedNecessary,
        "regularizer": NoRegularizer(),
    }
    if isinstance(interaction, HolE):
        model = models.ComplEx(embedding_dim=width // 2, **options)
        relations = relations * interaction.scale
    elif isinstance(interaction, ConvKB):
        options |= {"num_filters": FILTERS, "hidden_dropout_rate": interaction.dropout_rate}
        model = models.ConvKB(embedding_dim=width, **options)
        convolution, dense = model.interaction.conv, model.interaction.linear
        convolution.weight.copy_(interaction.filters.view_as(convolution.weight))
        convolution.bias.copy_(interaction.biases[:, 0])
        dense.weight.copy_(interaction.dense.view_as(dense.weight))
        dense.bias.zero_()
    else:
        model = models.TransE(embedding_dim=width, scoring_fct_norm=1, entity_constrainer=None, **options)
    next(model.entity_representations.parameters()).copy_(embedding.node_vectors())
    next(model.relation_representations.parameters()).copy_(relations)
    return model.eval()


def to_hetero_data(graph: Graph, embedding: Embedding | None = None) -> "HeteroData":
    """The graph for PyTorch Geometric, with a node type for each kind of node.

    Nodes have ``iri`` and, given an embedding, ``x``.
    Edges have ``train_mask``, ``val_mask`` and ``test_mask``.
    """
    from torch_geometric.data import HeteroData

    data = HeteroData()
    by_kind = graph.nodes.groupby("kind")
    vectors = None if embedding is None else embedding.node_vectors().cpu()
    for kind, ids in by_kind.indices.items():
        data[kind].num_nodes, data[kind].iri = len(ids), graph.node_index[ids].tolist()
        if vectors is not None:
            data[kind].x = vectors[ids]
    facts, parts, places = graph.facts(), graph.fact_parts(), by_kind.cumcount().to_numpy()
    kind_of, kinds = graph.nodes["kind"].factorize()
    types = pd.DataFrame(
        {"head": kind_of[facts[:, 0]], "relation": facts[:, 1], "tail": kind_of[facts[:, 2]]}
    )
    for (head, relation, tail), rows in types.groupby(list(types.columns)).indices.items():
        # PyG builds module names from edge types, so a prefix is joined by an underscore.
        edges = data[kinds[head], compact(graph.relations[relation]).replace(":", "_"), kinds[tail]]
        edges.edge_index = torch.tensor(places[facts[rows, ::2].T]).contiguous()
        for part, name in enumerate(("train_mask", "val_mask", "test_mask")):
            edges[name] = torch.from_numpy(parts[rows] == part)
    return data
