"""How fast embeddings train and rank, beside PyKEEN and AmpliGraph.

    python -m benchmarks.embedding_speed [PART]... [--device cuda] [--export FOLDER]

All trainers get the same vector width, negatives, batch size, loss, rate and threads.
No first epoch is counted in a rate.
"""

import argparse
import logging
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.embedding_peers.graphs import first_sequences, pandaset_store, synthetic_graph
from benchmarks.embedding_peers.trainers import Run, run_ampligraph, run_ours, run_pykeen, timed_epoch
from embeddings.graph import Graph, Triples, split_export
from embeddings.interop import to_pykeen_model
from embeddings.ranking import RankingTask
from embeddings.settings import OWN_MODELS, Settings, settings_for
from embeddings.trainer import Trainer, fit
from embeddings.validation import Validation
from kep.paper.protocol import class_scores
from kep.paper.task import ClassTask
from learning.checkpoints import Checkpoint
from scenedata.export import Export
from scenekg.cli.output import print_table

Rows = Iterator[dict[str, Any]]
Runner = Callable[[Triples, Settings, int, str], Run]


@dataclass
class Bench:
    """The options and the graph that the benchmark's parts share.

    ``scale`` shrinks the synthetic graphs and the work, for a smoke test.
    """

    export_folder: Path | None
    device: str
    scale: float
    with_ampligraph: bool

    @cached_property
    def graph(self) -> Graph:
        """The PandaSet graph under the paper's split."""
        if self.export_folder:
            return split_export(Export.load(self.export_folder), seed=0)
        with tempfile.TemporaryDirectory() as scratch:
            return split_export(pandaset_store(Path(scratch, "store")).export(), seed=0)

    def peers(self, model: str) -> dict[str, Runner]:
        """The other libraries that have this model, the slower first."""
        has_it = self.with_ampligraph and model != "convkb" and self.device == "cpu"
        return {"PyKEEN": run_pykeen} | ({"AmpliGraph": run_ampligraph} if has_it else {})

    def scaled(self, count: int, least: int = 2) -> int:
        """``count`` at this scale."""
        return max(round(count * self.scale), least)


def throughput(bench: Bench) -> Rows:
    """Positives a second on the PandaSet graph, with the paper's settings"""
    graph = bench.graph
    for model in OWN_MODELS:
        settings = settings_for(model, "paper")
        settings = replace(settings, batch_size=settings.batch_size_for(len(graph.train)))
        yield {"model": model} | _rates(
            bench,
            graph,
            settings,
            batches={"PyKEEN": 2 if model == "convkb" else 12, "ours": 10 if model == "convkb" else 100},
        )


def fifty_thousand(bench: Bench) -> Rows:
    """Positives a second for HolE on a synthetic graph of 50,000 entities, in batches of 16,384"""
    graph = synthetic_graph(bench.scaled(50_000), bench.scaled(1_000_000))
    for dim in (50, 100):
        settings = settings_for("hole", "paper", dim=dim, batch_size=bench.scaled(16_384))
        yield {"reals": 2 * dim} | _rates(bench, graph, settings, batches={"PyKEEN": 8, "AmpliGraph": 20})


def _rates(bench: Bench, graph: Triples, settings: Settings, batches: dict[str, int]) -> dict[str, Any]:
    """Each trainer's rate. One named in ``batches`` gets only so many an epoch, on the whole table."""
    rates = {}
    for name, run in ({"ours": run_ours} | bench.peers(settings.model)).items():
        count = bench.scaled(batches.get(name, 100)) * settings.batch_size_for(len(graph.train))
        train = np.random.default_rng(0).permutation(graph.train)[:count]
        rates[name] = round(
            len(train) / run(replace(graph, train=train), settings, 3, bench.device).steady_epoch_s
        )
    ours = rates["ours"]
    return rates | {f"x {name}": round(ours / rate, 1) for name, rate in rates.items() if name != "ours"}


def convergence(bench: Bench) -> Rows:
    """Seconds to the faster peer's final validation MRR, at the paper's sizes (ConvKB: 4 sequences)"""
    for model, epochs in (("transe", 10), ("hole", 6), ("convkb", 6)):
        graph = first_sequences(bench.graph, 4) if model == "convkb" else bench.graph
        paper, validation = settings_for(model, "paper"), Validation(graph, torch.device(bench.device))
        name, run_peer = list(bench.peers(model).items())[-1]
        peer = run_peer(graph, paper, bench.scaled(epochs), bench.device)
        goal, peer_s = validation.score(peer.embedding), peer.steady_epoch_s * len(peer.epoch_s)
        sizes = {
            "dim": paper.dim,
            "negatives": paper.negatives,
            "batch_size": paper.batch_size_for(len(graph.train)),
        }
        for preset, settings in (("paper", paper), ("default", settings_for(model, **sizes))):
            trainer, score = Trainer(graph, settings, device=bench.device), 0.0
            times: list[float] = []
            while score < goal and len(times) < 4 * len(peer.epoch_s):
                times.append(timed_epoch(trainer))
                score = max(score, validation.score(trainer.embedding))
            yield {
                "model": model,
                "peer": name,
                "peer epochs": len(peer.epoch_s),
                "peer MRR": goal,
                "peer s": round(peer_s, 1),
                "our preset": preset,
                "our epochs": len(times),
                "our MRR": score,
                "our s": round(sum(times), 1),
                "x": round(peer_s / sum(times), 1) if score >= goal else "not reached",
            }


def ranking(bench: Bench) -> Rows:
    """Filtered ranks a second over the classes, of the same weights, against PyKEEN's evaluator"""
    from pykeen.evaluation import RankBasedEvaluator

    graph = bench.graph
    facts, test = (
        torch.as_tensor(part[part[:, 1] == graph.class_relation]).long()
        for part in (graph.facts(), graph.test)
    )
    classes = facts[:, 2].unique()
    for model, count, batch_size in (("transe", 512, 16), ("hole", 2048, 128), ("convkb", 8, 1)):
        embedding = Trainer(graph, settings_for(model, "paper"), device=bench.device).embedding
        peer, sample = to_pykeen_model(embedding, graph).to(bench.device), test[: bench.scaled(count)]

        def ours(embedding: Any = embedding) -> None:
            RankingTask(*(ids.to(bench.device) for ids in (test, classes, facts))).ranks(embedding).cpu()

        def theirs(peer: Any = peer, sample: Any = sample, batch_size: int = batch_size) -> None:
            RankBasedEvaluator().evaluate(
                peer,
                sample,
                batch_size=batch_size,
                additional_filter_triples=[facts],
                restrict_entities_to=classes.tolist(),
                targets=("tail",),
                pre_filtered_triples=True,
                do_time_consuming_checks=False,
                use_tqdm=False,
            )

        our_rate, their_rate = len(test) / _second_call_s(ours), len(sample) / _second_call_s(theirs)
        yield {
            "model": model,
            "ours": round(our_rate),
            "PyKEEN": round(their_rate, 1),
            "x": round(our_rate / their_rate),
        }


def _second_call_s(work: Callable[[], None]) -> float:
    """The seconds that ``work`` takes after one call to warm up."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def scaling(bench: Bench) -> Rows:
    """A step of 16,384 for HolE, k = 100, and peak memory with validation and a checkpoint (synthetic)"""
    for nodes, triples in ((50_000, 1_000_000), (500_000, 1_500_000), (2_000_000, 5_900_000)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            yield fresh.submit(
                _scaling_row, bench.scaled(nodes), bench.scaled(triples), bench.scaled(16_384), bench.device
            ).result()


def _scaling_row(nodes: int, triples: int, batch_size: int, device: str) -> dict[str, Any]:
    graph, settings = (
        synthetic_graph(nodes, triples),
        settings_for("hole", "paper", epochs=1, batch_size=batch_size),
    )
    with tempfile.TemporaryDirectory() as scratch:
        fit(graph, settings, device=device, checkpoint=Checkpoint(Path(scratch, "model"), {}))
    peak_gb = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )
    trainer = Trainer(replace(graph, train=graph.train[: 50 * batch_size]), settings, device=device)
    step_s = _second_call_s(trainer.run_epoch) / trainer.batches.steps
    table = next(trainer.embedding.parameters())
    del trainer
    table.grad = torch.ones_like(table)
    dense = torch.optim.Adam([table], fused=True)
    dense_s = _second_call_s(lambda: (dense.step(), table[0].cpu()))
    return {
        "entities": nodes,
        "triples": triples,
        "step ms": round(1e3 * step_s, 1),
        "fused dense Adam alone ms": round(1e3 * dense_s, 1),
        "peak GB": round(peak_gb, 2),
    }


def presets(bench: Bench) -> Rows:
    """HolE on the PandaSet graph until it stops early: seconds, validation included, and the test scores"""
    task = ClassTask.of(bench.graph)
    for preset in ("default", "paper"):
        start = time.perf_counter()
        fitted = fit(bench.graph, settings_for("hole", preset), device=bench.device)
        seconds, scores = time.perf_counter() - start, task.metrics(class_scores(fitted.embedding, task))
        yield {
            "preset": preset,
            "epochs": len(fitted.curves.loss),
            "kept": fitted.kept_epoch,
            "s": round(seconds, 1),
            "hits@1": scores["hits@1"],
            "accuracy": scores["accuracy"],
        }


# Scaling comes first, since its processes inherit the peak memory of this one.
PARTS = {part.__name__: part for part in (scaling, throughput, fifty_thousand, convergence, ranking, presets)}


def main(arguments: list[str] | None = None) -> None:
    """Print a table for each part."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument("--export", type=Path, help="an export to use in place of the PandaSet table")
    parser.add_argument("--device", default="cpu", help="cpu or cuda; on cuda the one peer is PyKEEN")
    parser.add_argument("--scale", type=float, default=1, help="shrink the work, for a smoke test")
    parser.add_argument("--no-ampligraph", action="store_true", help="neither install nor run it")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    for noisy in ("pykeen", "torch_max_mem"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    bench = Bench(options.export, options.device, options.scale, not options.no_ampligraph)
    print(f"{options.device}, {torch.get_num_threads()} threads")
    for name in options.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        print_table(pd.DataFrame(PARTS[name](bench)), "table")


if __name__ == "__main__":
    main()
