"""Runs in AmpliGraph's environment: trains on ./train.npy as its argument says, and writes ./result.npz."""

import json
import sys
import time
from typing import Any

import numpy as np
import tensorflow as tf


def main(job: dict[str, Any]) -> None:
    """Train, timing each epoch."""
    tf.config.threading.set_intra_op_parallelism_threads(job["threads"])
    tf.config.threading.set_inter_op_parallelism_threads(job["threads"])
    from ampligraph.latent_features import ScoringBasedEmbeddingModel

    triples = np.load("train.npy")
    model = ScoringBasedEmbeddingModel(
        eta=job["eta"], k=job["k"], scoring_type=job["scoring_type"], seed=job["seed"]
    )
    model.compile(optimizer=tf.keras.optimizers.legacy.Adam(job["rate"]), loss="multiclass_nll")
    starts, ends = [], []
    clock = tf.keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: starts.append(time.perf_counter()),
        on_epoch_end=lambda *_: ends.append(time.perf_counter()),
    )
    model.fit(
        triples.astype(str),
        batch_size=job["batch_size"],
        epochs=job["epochs"],
        verbose=False,
        callbacks=[clock],
    )
    result = {"epoch_s": np.subtract(ends, starts)}
    for kind, ids in (("e", np.unique(triples[:, ::2])), ("r", np.unique(triples[:, 1]))):
        result[f"{kind}_ids"], result[f"{kind}_vectors"] = ids, model.get_embeddings(ids.astype(str), kind)
    np.savez("result.npz", **result)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
