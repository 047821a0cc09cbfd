"""Smoothing of many tracks at once, by penalised cubic B-splines (Eilers and Marx's P-splines).

Each track has evenly spaced knots of its own, so uneven times, gaps and any frame rate need no special case,
and all tracks together are one banded system of equations.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solveh_banded

from scenedata.motion.runs import Runs

KNOT_S = 0.5
# How freely road users move: the spectral densities of their acceleration (m²/s³) and jerk (m²/s⁵).
_ACCELERATION_DENSITY = 8.0
_JERK_DENSITY = 4.0
# Each penalty: the weights of a difference of coefficients, and the variance expected of that difference.
_PENALTIES = [
    ((-1, 1), 1e6),  # Only keeps the system solvable for a track of one box.
    ((1, -2, 1), _ACCELERATION_DENSITY * KNOT_S**3),
    ((-1, 3, -3, 1), _JERK_DENSITY * KNOT_S**5),
]
# Rows: the weights of 1, u, u² and u³ in the four B-splines that cover a point u of the way between knots.
_BASIS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6


class Splines:
    """A spline for each track of rows that are sorted by track and time. Values are complex: x + iy."""

    def __init__(self, tracks: Runs, time_s: np.ndarray) -> None:
        knots = (time_s - np.repeat(time_s[tracks.first], tracks.sizes)) / KNOT_S
        interval = knots.astype(np.int64)
        counts = interval[tracks.last] + 4
        self._column = np.repeat(np.cumsum(counts) - counts, tracks.sizes) + interval
        self._fraction = knots - interval
        self._basis = self._basis_of(0)
        remaining = np.repeat(np.cumsum(counts), counts) - np.arange(counts.sum())
        self._penalty = np.zeros((4, len(remaining)))
        for weights, variance in _PENALTIES:
            applies = (remaining >= len(weights)) / variance
            for i, j in combinations_with_replacement(range(len(weights)), 2):
                self._penalty[j - i] += np.roll(applies, i) * (weights[i] * weights[j])

    def fit(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The coefficients that fit ``values``, whose ``weights`` are one over their variances."""
        size = self._penalty.shape[1]
        bands, sums = self._penalty.copy(), np.zeros((size, 2), order="F")
        for i in range(4):
            weighted, column = self._basis[i] * weights, self._column + i
            sums[:, 0] += np.bincount(column, weighted * values.real, size)
            sums[:, 1] += np.bincount(column, weighted * values.imag, size)
            for j in range(i, 4):
                bands[j - i] += np.bincount(column, weighted * self._basis[j], size)
        solved = solveh_banded(bands, sums, lower=True, check_finite=False)
        return solved[:, 0] + 1j * solved[:, 1]

    def fit_robustly(self, values: np.ndarray, weights: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        """Fit twice. The second fit all but ignores the values that lie far from the first."""
        error = np.abs(values - self.at_rows(self.fit(values, weights))) / (2.5 * noise)
        return self.fit(values, weights / np.minimum(1 + np.square(error * error), 1e3))

    def at_rows(self, coefficients: np.ndarray, derivative: int = 0) -> np.ndarray:
        """The splines' values, or a derivative of them, at the time of each row."""
        basis = self._basis_of(derivative) if derivative else self._basis
        return np.add.reduce([basis[i] * coefficients[self._column + i] for i in range(4)])

    def _basis_of(self, derivative: int) -> np.ndarray:
        polynomials = np.polynomial.polynomial.polyder(_BASIS.T, derivative, 1 / KNOT_S)
        return np.polynomial.polynomial.polyval(self._fraction, polynomials)


def jitter_m(place: np.ndarray, time_s: np.ndarray, track: np.ndarray) -> np.ndarray:
    """For each row, an estimate of the error along one axis; NaN where its track has under three more rows.

    It is the third divided difference of four places in a row, which steady acceleration leaves at zero.
    """
    rows = np.flatnonzero(track[3:] == track[:-3])
    times = [time_s[rows + i] for i in range(4)]
    weights = [1 / np.prod([times[i] - times[j] for j in range(4) if j != i], axis=0) for i in range(4)]
    difference = sum(weight * place[rows + i] for i, weight in enumerate(weights))
    jitter = np.full(len(place), np.nan)
    # The mean length of a normal error in the plane is sqrt(π/2) times its deviation along one axis.
    jitter[rows] = np.abs(difference) / np.sqrt(np.pi / 2 * sum(weight**2 for weight in weights))
    return jitter
