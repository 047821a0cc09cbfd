"""A whole training job: from an export or a folder of triples to a model folder."""

import logging
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from embeddings import tsv
from embeddings.graph import split_export
from embeddings.settings import Settings
from embeddings.trained import KIND, ModelInfo, TrainedModel
from embeddings.trainer import fit
from learning.checkpoints import Checkpoint
from learning.process_group import ProcessGroup
from scenedata.export import Export
from scenedata.folders import check_writable
from scenedata.report import log


def train_model(
    data: Export | Path,
    settings: Settings,
    out: Path | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
) -> TrainedModel:
    """Train on an export, under the paper's split, or on a folder of tab-separated triples.

    Given ``out``, the run keeps a checkpoint beside it until the model is written there.
    Under torchrun, the processes share the work.
    """
    processes = ProcessGroup.join(device)
    export = data if isinstance(data, Export) else None
    graph = tsv.read_folder(data, seed) if isinstance(data, Path) else split_export(data, seed)
    settings, checkpoint = settings.for_graph(len(graph.train), graph.node_count), None
    if out:
        check_writable(out, KIND)
        # A resumed run may be given more epochs, or a lower rate after a NaN.
        fixed = {
            name: value for name, value in asdict(settings).items() if name not in ("epochs", "learning_rate")
        }
        checkpoint = Checkpoint(out, {"data checksum": graph.checksum, "seed": seed} | fixed, processes)
    log.info(
        "Training %s on %s triples (%s nodes, %s relations), validating on %s.",
        settings.model,
        *(
            f"{count:,}"
            for count in (len(graph.train), graph.node_count, graph.relation_count, len(graph.valid))
        ),
    )
    fitted = fit(
        graph,
        settings,
        seed=seed,
        device=processes,
        checkpoint=checkpoint,
        resume=resume,
        log_level=logging.INFO,
    )
    info = ModelInfo(
        settings=settings,
        seed=seed,
        data_checksum=graph.checksum,
        export=export.info if export else None,
        sequences={name: t.sequences["sequence"].tolist() for name, t in export.tables.items()}
        if export
        else {},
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
