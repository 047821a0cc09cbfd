"""Train one model for some epochs, by the same settings and loss, and time each epoch."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from embeddings.graph import Triples
from embeddings.interactions.convkb import FILTERS
from embeddings.model import Embedding, TableEmbedding
from embeddings.pykeen_models import PykeenEmbedding
from embeddings.settings import Settings
from embeddings.trainer import Trainer

AMPLIGRAPH_ENVIRONMENT = Path(__file__).parents[2] / ".venv-ampligraph"


@dataclass(frozen=True)
class Run:
    """The seconds of each epoch, and the final model, ready for our ranking."""

    epoch_s: list[float]
    embedding: Embedding

    @property
    def steady_epoch_s(self) -> float:
        """The median epoch after the first, which holds the warm-up."""
        return float(np.median(self.epoch_s[1:]))


def timed_epoch(trainer: Trainer) -> float:
    """The seconds of one of our epochs, shuffling and sampling included."""
    start = time.perf_counter()
    trainer.run_epoch()
    return time.perf_counter() - start


def run_ours(graph: Triples, settings: Settings, epochs: int, device: str, seed: int = 0) -> Run:
    """scenekg's own trainer."""
    trainer = Trainer(graph, settings, seed, device)
    return Run([timed_epoch(trainer) for _ in range(epochs)], trainer.embedding)


def run_pykeen(graph: Triples, settings: Settings, epochs: int, device: str, seed: int = 0) -> Run:
    """PyKEEN's own model, sampler and loop, with the same number of reals."""
    from pykeen import models
    from pykeen.losses import CrossEntropyLoss
    from pykeen.regularizers import NoRegularizer
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback
    from pykeen.triples import CoreTriplesFactory

    factory = CoreTriplesFactory(torch.as_tensor(graph.train).long(), graph.node_count, graph.relation_count)
    common = {"triples_factory": factory, "random_seed": seed, "loss": CrossEntropyLoss(reduction="sum")}
    if settings.model == "hole":
        model = models.HolE(embedding_dim=2 * settings.dim, **common)
    elif settings.model == "transe":
        model = models.TransE(embedding_dim=settings.dim, scoring_fct_norm=1, **common)
    else:
        model = models.ConvKB(
            embedding_dim=settings.dim,
            num_filters=FILTERS,
            hidden_dropout_rate=0.1,
            regularizer=NoRegularizer(),
            **common,
        )
    model.to(device)
    ends: list[float] = []

    class Clock(TrainingCallback):
        def post_epoch(self, epoch: int, epoch_loss: float, **_: Any) -> None:
            ends.append(time.perf_counter())

    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=torch.optim.Adam(model.get_grad_params(), lr=settings.learning_rate),
        negative_sampler_kwargs={"num_negs_per_pos": settings.negatives},
        automatic_memory_optimization=False,
    )
    ends.append(time.perf_counter())
    batch_size = settings.batch_size_for(len(graph.train))
    loop.train(
        factory,
        num_epochs=epochs,
        batch_size=batch_size,
        use_tqdm=False,
        callbacks=Clock(),
        pin_memory=device != "cpu",
    )
    return Run(np.diff(ends).tolist(), PykeenEmbedding(model, settings.dim).eval())


def run_ampligraph(graph: Triples, settings: Settings, epochs: int, device: str, seed: int = 0) -> Run:
    """AmpliGraph 2.2 on the CPU, in its own environment, with torch's number of threads. It has no ConvKB."""
    job = {
        "scoring_type": {"transe": "TransE", "hole": "HolE"}[settings.model],
        "k": settings.dim,
        "eta": settings.negatives,
        "rate": settings.learning_rate,
        "batch_size": settings.batch_size_for(len(graph.train)),
        "epochs": epochs,
        "seed": seed,
        "threads": torch.get_num_threads(),
    }
    embedding = TableEmbedding(settings, graph.node_count, graph.relation_count)
    with tempfile.TemporaryDirectory() as scratch:
        # AmpliGraph never shuffles, and would learn badly from triples sorted by relation.
        np.save(Path(scratch, "train.npy"), np.random.default_rng(seed).permutation(graph.train))
        worker = Path(__file__).with_name("ampligraph_worker.py")
        quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
        subprocess.run(
            [_ampligraph_python(), "-P", worker, json.dumps(job)], cwd=scratch, env=quiet, check=True
        )
        with np.load(Path(scratch, "result.npz")) as result:
            for kind, table in (("e", embedding.node_vectors()), ("r", embedding.relation_vectors())):
                vectors = torch.from_numpy(result[f"{kind}_vectors"])
                if settings.model == "hole":  # AmpliGraph keeps all real parts before all imaginary ones
                    vectors = vectors.unflatten(1, (2, -1)).mT.flatten(1)
                table[result[f"{kind}_ids"]] = vectors
            return Run(result["epoch_s"].tolist(), embedding.to(device))


def _ampligraph_python() -> Path:
    python = AMPLIGRAPH_ENVIRONMENT / "bin" / "python"
    if not any(AMPLIGRAPH_ENVIRONMENT.glob("lib/*/site-packages/ampligraph")):
        print(f"Installing AmpliGraph and TensorFlow in {AMPLIGRAPH_ENVIRONMENT}...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", AMPLIGRAPH_ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "ampligraph==2.2.0"], check=True)
    return python
