"""Small synthetic tables with known patterns, and the way from a table to an export."""

import numpy as np
import pandas as pd

import scenekg


def streets(sequences=30, frames=12, seed=0, prefix="s"):
    """Cars always; cones, barriers and workers together; bicycles with pedestrians; a bus at random."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(sequences):
        labels = ["Car"]
        labels += ["Cone", "Barrier", "ConstructionWorker"] * (number % 3 == 0)
        labels += ["Bicycle", "Pedestrian"] * (number % 2 == 0)
        labels += ["Bus"] * (random.random() < 0.6)
        rows += [
            (f"{prefix}{number:02}", frame, label, random.integers(2, 6))
            for frame in range(frames)
            for label in labels
            if label != "Bus" or frame < frames - 3
        ]
    return pd.DataFrame(rows, columns=["sequence", "frame", "label", "count"])


def detected(annotations, seed=0):
    """A detector that scores a tenth of the classes weakly and overlooks another tenth."""
    luck = np.random.default_rng(seed).random(len(annotations))
    found = annotations[["sequence", "frame", "label"]].assign(score=np.where(luck < 0.1, 0.3, 0.9))
    return pd.concat([found[luck < 0.9], annotations[["sequence", "frame"]].drop_duplicates()])


def store_of(folder, **tables):
    store = scenekg.open(folder / "scenekg-store")
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        store.load("table", folder / f"{name}.csv")
    return store


def export_of(folder, **tables):
    return store_of(folder, **tables).export(datasets=list(tables), triples=False)
