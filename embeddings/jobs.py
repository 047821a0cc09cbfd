"""Training a model on an export or on named triples, and evaluating it on held-out triples."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from embeddings import sources
from embeddings.ranking import rank_both_ends, rank_metrics
from embeddings.settings import Settings
from embeddings.trained import KIND, ModelInfo, TrainedModel
from embeddings.trainer import fit
from learning.checkpoints import Checkpoint
from learning.process_group import ProcessGroup
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.files import user_path
from scenedata.folders import check_writable
from scenedata.report import Count, log


def train(
    source: sources.Source,
    settings: Settings,
    out: Path | str | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    replace: bool = False,
) -> TrainedModel:
    """Train on an export, under the paper's split, or on named triples.

    Given ``out``, the run keeps a checkpoint beside it until the model is written there.
    Under torchrun, the processes share the work.
    """
    processes = ProcessGroup.join(device)
    graph, checksum, checkpoint = sources.read_graph(source, seed), sources.checksum(source), None
    if out:
        check_writable(user_path(out), KIND)
        checkpoint = Checkpoint(user_path(out), {"data checksum": checksum, "seed": seed}, processes)
    sizes = map(Count, (len(graph.train), graph.node_count, graph.relation_count, len(graph.valid)))
    log.info("Training %s on %s triples (%s nodes, %s relations), validating on %s.", settings.model, *sizes)
    fitted = fit(
        graph,
        settings,
        seed=seed,
        device=processes,
        checkpoint=checkpoint,
        resume=resume,
        replace=replace,
        log_level=logging.INFO,
    )
    export = source if isinstance(source, Export) else None
    datasets = export.tables if export else {}
    info = ModelInfo(
        settings=fitted.settings,
        seed=seed,
        data_checksum=checksum,
        export=export.info if export else None,
        sequences={name: tables.sequences["sequence"].tolist() for name, tables in datasets.items()},
        class_relation=graph.class_relation,
        curves=fitted.curves,
        kept_epoch=fitted.kept_epoch,
    )
    classes, labels = (export.classes, export.labels) if export else (pd.DataFrame(), pd.DataFrame())
    model = TrainedModel(info, fitted.embedding, graph, classes, labels)
    if out and checkpoint and processes.is_leader:
        model.save(out)
        checkpoint.remove()
    return model


def evaluate(model: TrainedModel, parts: sources.Parts) -> pd.DataFrame:
    """Filtered MRR and Hits@k of the test triples, or without any of the validation triples, as one row.

    Both ends are ranked among all nodes. An export is evaluated by the paper's protocol, which is in ``kep``.
    """
    model.info.check_data(parts)
    graph = model.graph
    part, triples = "test", sources.read_held_out(parts, "test", graph.node_index, graph.relations)
    if not len(triples):
        if not len(graph.valid):
            raise UserError("There are no test or validation triples to rank.")
        log.warning("There are no test triples; ranking the validation triples, which chose the epoch.")
        part, triples = "valid", graph.valid
    known = np.concatenate([graph.facts(), triples])
    metrics = rank_metrics(rank_both_ends(model.embedding, triples, known, graph.node_count))
    return pd.DataFrame(
        [{"method": model.info.settings.model, "part": part, "triples": len(triples)} | metrics]
    )
