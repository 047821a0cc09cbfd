"""The Python twins of ``scenekg embed``.

``data`` is an export, an export folder, or a folder with a tab-separated ``train.txt``; or give ``datasets``
of a ``store``. A ``model`` is what :func:`train` returns, or its folder.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
import torch

from embeddings import interop, tsv
from embeddings.job import train_model
from embeddings.links import LinkPredictor
from embeddings.ranking import rank_both_ends, rank_metrics
from embeddings.settings import Preset, settings_for
from embeddings.trained import TrainedModel
from kep import paper
from learning.device import resolve_device
from scenedata.errors import UserError, unknown
from scenedata.export import Export, ExportOptions
from scenedata.folders import folder_kind
from scenedata.report import log
from scenedata.runs import Run
from scenekg.api.data import resolve
from scenekg.api.runs import stored

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

    from scenekg.graph import SceneKG

Data = Export | Path | str | None
Model = TrainedModel | Path | str


@dataclass(frozen=True)
class Links:
    """Predicted links, and the name of their run if they were stored."""

    table: pd.DataFrame
    """``head``, ``relation``, ``tail`` and ``probability``."""
    run: str | None = None


def train(
    data: Data = None,
    *,
    datasets: list[str] | None = None,
    store: "Path | SceneKG | None" = None,
    out: Path | str | None = None,
    model: str = "hole",
    preset: Preset = "default",
    dim: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    negatives: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
) -> TrainedModel:
    """Train transe, hole, convkb or any PyKEEN model, and write it to ``out`` if that is given."""
    resolve_device(device)
    settings = settings_for(
        model,
        preset,
        dim=dim,
        epochs=epochs,
        batch_size=batch_size,
        negatives=negatives,
        learning_rate=learning_rate,
    )
    source = _source(data, datasets, store, ExportOptions())
    return train_model(source, settings, Path(out) if out else None, seed=seed, device=device, resume=resume)


def load(model: Model, device: str = "auto") -> TrainedModel:
    """Read a model folder. A model that is already in memory is returned as it is."""
    return model if isinstance(model, TrainedModel) else TrainedModel.load(Path(model), device)


def evaluate(
    model: Model,
    data: Data = None,
    *,
    datasets: list[str] | None = None,
    store: "Path | SceneKG | None" = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Rank the test triples of the data that the model was trained on; ties count against it.

    On an export this is the paper's protocol, with its baselines. On a folder of triples it ranks the heads
    and tails of ``test.txt``, or else of the validation triples, among all nodes.
    """
    model = load(model, device)
    source = _source(data, datasets, store, _options(model))
    if isinstance(source, Export):
        return paper.evaluate_model(model, source)
    model.check_data(tsv.checksum(source), str(source))
    graph = model.graph
    part, triples = "test", tsv.read_held_out(source / "test.txt", graph.node_index, graph.relations)
    if not len(triples):
        if not len(graph.valid):
            raise UserError(f"{source} has no test or validation triples to rank.")
        log.warning("%s has no test triples; ranking the validation triples, which chose the epoch.", source)
        part, triples = "valid", graph.valid
    ranks = rank_both_ends(
        model.embedding, triples, np.concatenate([graph.facts(), triples]), graph.node_count
    )
    return pd.DataFrame(
        [{"method": model.info.settings.model, "part": part, "triples": len(triples)} | rank_metrics(ranks)]
    )


def predict(
    model: Model,
    data: Data = None,
    *,
    relation: str,
    heads: list[str] | None = None,
    top: int = 3,
    datasets: list[str] | None = None,
    store: "Path | SceneKG | None" = None,
    device: str = "auto",
) -> Links:
    """The ``top`` likeliest new tails (0 for all) of each head of ``relation``, the likeliest links first.

    The model holds its own graph, so data is only checked against it. With ``datasets`` the run is stored.
    """
    model = load(model, device)
    graph = model.graph
    relation_id = graph.relation_id(relation)
    if data is not None or datasets:
        source = _source(data, datasets, store, _options(model))
        model.check_data(
            source.info.checksum if isinstance(source, Export) else tsv.checksum(source), "this data"
        )
    # An export's relations are typed; in a graph that we know nothing of, any node may be a tail.
    tails = None if model.info.export else np.arange(graph.node_count)
    predictor = LinkPredictor(model.embedding, graph, relation_id, tails)
    head_ids = np.unique([graph.node_id(head) for head in heads]) if heads else predictor.heads
    found = predictor.predict(head_ids, top).sort_values("probability", ascending=False, kind="stable")
    table = pd.DataFrame(
        {
            "head": graph.node_index[found["head"]],
            "relation": graph.relations[relation_id],
            "tail": graph.node_index[found["tail"]],
            "probability": found["probability"].to_numpy(),
        }
    )
    if not datasets:
        return Links(table)
    run = stored(
        pd.DataFrame(),
        Run(
            table.rename(columns={"head": "subject", "relation": "predicate", "tail": "object"}),
            datasets=datasets,
            model=model.info.settings.model,
            data_checksum=model.info.data_checksum,
            seed=model.info.seed,
        ),
        store,
    ).attrs["run"]
    return Links(table, run)


def similar(model: Model, node: str, *, top: int = 10, device: str = "auto") -> pd.DataFrame:
    """The ``top`` nodes (0 for all) of the same kind whose vectors are nearest by cosine ``similarity``."""
    model = load(model, device)
    nodes, vectors, node_id = model.graph.nodes, model.embedding.node_vectors(), model.graph.node_id(node)
    lengths = vectors.norm(dim=1).clamp(min=1e-12)
    cosines = (vectors @ vectors[node_id] / lengths / lengths[node_id]).clamp(-1, 1).double().cpu().numpy()
    peers = nodes.assign(similarity=cosines)[nodes["kind"] == nodes["kind"][node_id]].drop(index=node_id)
    nearest = peers.nlargest(top or len(peers), "similarity").reset_index(drop=True)
    return nearest[["iri", *nodes.loc[node_id].dropna().index.drop(["iri", "kind"]), "similarity"]]


def score(model: Model, triples: Path | str | pd.DataFrame, *, device: str = "auto") -> pd.DataFrame:
    """Add the raw ``score`` to a table or tab-separated file of ``head``, ``relation`` and ``tail``."""
    model = load(model, device)
    graph = model.graph
    table = triples if isinstance(triples, pd.DataFrame) else tsv.read_triples(Path(triples))
    ids = np.column_stack(
        [graph.node_ids(table["head"]), graph.relation_ids(table["relation"]), graph.node_ids(table["tail"])]
    )
    if (ids < 0).any():
        row, column = np.argwhere(ids < 0)[0]
        place = "Row" if isinstance(triples, pd.DataFrame) else f"{triples}, line"
        role = tsv.COLUMNS[column]
        raise UserError(
            f"{place} {table.index[row]}: the model does not know the {role} {table[role].iloc[row]!r}."
        )
    with torch.no_grad():
        scores = model.embedding.score_triples(torch.as_tensor(ids, device=model.embedding.device))
    return table.assign(score=scores.double().cpu().numpy()).reset_index(drop=True)


def export(model: Model, to: Literal["pykeen", "parquet"], out: Path | str) -> None:
    """Write a folder for PyKEEN, or one of vectors with their IRIs."""
    writers = {"pykeen": interop.write_pykeen, "parquet": interop.write_vectors}
    if to not in writers:
        raise unknown("export target", to, writers)
    writers[to](load(model, "cpu"), Path(out))


def to_hetero_data(model: Model) -> "HeteroData":
    """The model's graph and split for PyTorch Geometric, with its vectors as node features."""
    model = load(model, "cpu")
    return interop.to_hetero_data(model.graph, model.embedding)


def _source(
    data: Data, datasets: list[str] | None, store: "Path | SceneKG | None", options: ExportOptions
) -> Export | Path:
    """An export, or the path of a folder of triples."""
    if isinstance(data, Path | str) and not datasets and folder_kind(Path(data)) is None:
        if not tsv.is_triples_folder(Path(data)):
            state = "is not" if Path(data).exists() else "does not exist; expected"
            raise UserError(f"{data} {state} a scenekg export or a folder with a train.txt.")
        return Path(data)
    return resolve(data, datasets, store, options=options)


def _options(model: TrainedModel) -> ExportOptions:
    return model.info.export.options if model.info.export else ExportOptions()
