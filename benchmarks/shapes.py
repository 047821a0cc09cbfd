"""Synthetic tables in shapes that no feature was tuned to."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

COMMON = ["car", "pedestrian", "cone", "truck", "barrier", "bicycle", "bus", "cyclist", "van", "motorcycle"]


def drives(sequences: int, frames: int, boxes: int, classes: int, seed: int, first: int = 0) -> pd.DataFrame:
    """``boxes`` rows a frame, of tracks that last 20 frames. Each sequence has its own favourite classes."""
    random = np.random.default_rng([seed, first])
    sequence, frame, slot = np.indices((sequences, frames, boxes)).reshape(3, -1)
    track = (frame + slot) // 20 * boxes + slot
    own_track = pd.factorize(sequence * (track.max() + 1) + track)[0]
    ranks = random.zipf(1.6 if classes <= len(COMMON) else 1.1, own_track.max() + 1)[own_track] - 1
    favourite = random.integers(classes, size=sequences)[sequence]
    labels = np.array([*COMMON, *(f"thing {number}" for number in range(len(COMMON), classes))])
    sequence += first
    return pd.DataFrame(
        {
            "sequence": pd.Series(sequence).astype("str"),
            "frame": frame,
            "label": pd.Categorical.from_codes(
                np.where(ranks < 2, ranks, ranks + favourite) % classes, labels
            ),
            "id": track,
            "x": random.uniform(-50, 50, len(frame)).round(2),
            "y": random.uniform(-30, 30, len(frame)).round(2),
            "time": 1.7e9 + 3600.0 * sequence + frame / 10,
            "lat": 48 + sequence % 300 * 1e-3 + frame % 2000 * 1e-6,
            "lon": 8 + sequence // 300 * 2e-3 + frame // 2000 * 1e-3,
        }
    )


SHAPES: dict[str, Callable[[int, int], pd.DataFrame]] = {
    "many short sequences": lambda rows, seed: drives(rows // 20, 4, 5, 10, seed),
    "one long sequence": lambda rows, seed: drives(1, rows // 5, 5, 10, seed),
    "1,000 classes": lambda rows, seed: drives(rows // 1000, 50, 20, 1000, seed),
    "crowded frames": lambda rows, seed: drives(5, 2, rows // 10, 10, seed),
}
"""Each makes about so many rows from a seed."""


def write_fleet(path: Path, sequences: int, first: int = 0) -> Path:
    """A Parquet file of sequences like nuScenes': 40 frames of 34 boxes. 850 have trainval's boxes."""
    if not path.exists():
        starts = range(first, first + sequences, 100)
        parts = (drives(min(100, first + sequences - start), 40, 34, 10, 0, start) for start in starts)
        tables = (pa.Table.from_pandas(part) for part in parts)
        with pq.ParquetWriter(path, (leading := next(tables)).schema) as writer:
            writer.write_table(leading)
            for table in tables:
                writer.write_table(table)
    return path
