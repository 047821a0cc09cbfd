"""Data augmentation: boxes as another scanner, or a person with a tape measure, might have given them."""

import numpy as np

_MOST_JITTER_M = 0.05
_TIDY_SHARE = 0.2
_MOST_FRINGE_M = 0.2


def rescanned(box: np.ndarray, scene: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n, 7) boxes with noise, of a strength drawn for each ``scene`` (n,).

    Scanned boxes reach well into each other, and floors are thick. Some scenes lose that fringe, so that the
    model also reads the exact boxes of a drawing.
    """
    box, scenes = box.copy(), scene.max() + 1
    size_m = box[:, 3:6]
    tidy = (random.random(scenes) < _TIDY_SHARE)[scene, None]
    slab_side = 4 * size_m < np.median(size_m, axis=1, keepdims=True)
    size_m *= np.where(tidy & slab_side, random.uniform(0.05, 0.6, size_m.shape), 1)
    size_m -= tidy * np.minimum(random.uniform(0, _MOST_FRINGE_M, scenes)[scene, None], 0.35 * size_m)
    box[:, :6] += random.normal(size=(len(box), 6)) * random.uniform(0, _MOST_JITTER_M, scenes)[scene, None]
    size_m *= random.lognormal(0, 0.07, size_m.shape)
    box[:, :6] *= random.lognormal(0, 0.05, scenes)[scene, None]
    box[:, 6] += random.normal(0, 0.03, len(box))
    return box


def resized(box: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n, 7) boxes of randomly changed size and height, so that the network memorises no single object."""
    box = box.copy()
    box[:, 3:6] *= random.lognormal(0, 0.12, (len(box), 3)) * random.lognormal(0, 0.09, (len(box), 1))
    box[:, 2] += random.normal(0, 0.06, len(box))
    return box
