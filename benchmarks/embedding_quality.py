"""Filtered test MRR on PyKEEN's bundled Kinships and UMLS, ours beside PyKEEN's own at the same settings.

    python -m benchmarks.embedding_quality [MODEL]... [--epochs N]

One ranking, ours, scores both: heads and tails among all nodes, with ties counted against the model.
"""

import argparse
import logging
from pathlib import Path

import pandas as pd
import pykeen

from benchmarks.embedding_peers.trainers import run_ours, run_pykeen
from embeddings.ranking import rank_both_ends, rank_metrics
from embeddings.settings import OWN_MODELS, settings_for
from embeddings.sources import open_source, read_graph
from embeddings.trainer import fit
from scenekg.cli.output import print_table


def main(arguments: list[str] | None = None) -> None:
    """Print a row for each dataset and model."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=OWN_MODELS)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--dim", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(arguments)
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    rows = []
    for dataset in ("kinships", "umls"):
        graph = read_graph(open_source(Path(pykeen.__file__).with_name("datasets") / dataset), seed=0)
        for model in options.models:
            same = {"dim": options.dim, "negatives": 5, "batch_size": 256, "learning_rate": 0.01}
            settings = settings_for(model, "paper", **same)
            for seed in range(options.seeds):
                trained = {
                    "PyKEEN": run_pykeen(graph, settings, options.epochs, "cpu", seed).embedding,
                    "ours": run_ours(
                        graph, settings_for(model, **same), options.epochs, "cpu", seed
                    ).embedding,
                    "our paper preset": run_ours(graph, settings, options.epochs, "cpu", seed).embedding,
                    "our defaults throughout": fit(
                        graph, settings_for(model), seed=seed, device="cpu"
                    ).embedding,
                }
                rows.append({"dataset": dataset, "model": model})
                for name, embedding in trained.items():
                    ranks = rank_both_ends(embedding, graph.test, graph.facts(), graph.node_count)
                    rows[-1][name] = rank_metrics(ranks)["mrr"]
    print(f"k = {options.dim}, 5 negatives, batches of 256, Adam at 0.01, {options.epochs} epochs")
    print_table(pd.DataFrame(rows).groupby(["dataset", "model"], as_index=False, sort=False).mean(), "table")


if __name__ == "__main__":
    main()
