"""Cross-validation that keeps each group (a sequence, a room) whole."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scenedata.errors import UserError


def grouped_folds(groups: ArrayLike, folds: int, seed: int = 0, *, unit: str = "sequences") -> np.ndarray:
    """Give each row a fold number below ``folds``; rows of one group share a fold.

    Folds hold equal numbers of groups, to within one. The result depends on the groups' names and
    on ``seed`` alone, never on the order, number or content of the rows. ``unit`` names the groups
    in the error for too few of them.
    """
    codes, names = pd.factorize(np.asarray(groups), sort=True)
    if folds < 2:
        raise UserError(f"Cross-validation needs at least 2 folds, not {folds}.")
    if len(names) < folds:
        raise UserError(
            f"Too few {unit} to hold any out: {folds} folds need at least {folds}, "
            f"and the data has {len(names)}."
        )
    return (np.random.default_rng(seed).permutation(len(names)) % folds)[codes]
