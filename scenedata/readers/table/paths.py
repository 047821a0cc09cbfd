"""The heading that the vehicle's path implies.

Points on the ground are complex numbers, ``x + iy`` in metres, so a turn is a multiplication.
"""

import numpy as np
import pandas as pd

# A stride is this many times the positions' noise, so that its direction is good to about 4 degrees.
_NOISES_PER_STRIDE = 20
_LONGEST_STRIDE_M = 10.0
# No vehicle turns this sharply from one stride to the next without changing gear.
_CUSP_RAD = np.radians(120)
_LONGEST_REVERSING_M = 50.0


def heading_along_rad(sequence: np.ndarray, path_m: np.ndarray, shortest_stride_m: float) -> np.ndarray:
    """The way the vehicle faces at each point; NaN without a position, or if its sequence never moves.

    Points come in order, a sequence at a time. The path is cut into strides that are long beside its noise,
    so a standing vehicle keeps its heading. A short stretch that doubles back is driven in reverse.
    """
    heading_rad = np.full(len(path_m), np.nan)
    known = np.flatnonzero(np.isfinite(path_m))
    if not len(known):
        return heading_rad
    sequence, path_m = pd.factorize(sequence[known])[0], path_m[known]
    stride_m = np.clip(_NOISES_PER_STRIDE * _noise_m(sequence, path_m), shortest_stride_m, _LONGEST_STRIDE_M)
    starts = _stride_starts(sequence, path_m, stride_m)
    # The last start of a sequence only ends a stride.
    is_stride = np.append(sequence[starts[1:]] == sequence[starts[:-1]], False)
    if not is_stride.any():
        return heading_rad
    firsts, strides_m = starts[is_stride], np.diff(path_m[starts])[is_stride[:-1]]
    facing_rad = np.unwrap(np.angle(np.where(_reversed(sequence[firsts], strides_m), -strides_m, strides_m)))

    # A stride's heading holds at its middle. Between two middles, heading changes with distance travelled.
    moving = np.flatnonzero(np.isin(sequence, sequence[firsts]))
    stride = np.searchsorted(firsts, moving, side="right") - 1
    length_m = np.abs(strides_m)
    ends_m = np.cumsum(length_m)
    share = np.clip(((path_m[moving] - path_m[firsts][stride]) / strides_m[stride]).real, 0, 1)
    travelled_m = np.maximum.accumulate(ends_m[stride] - (1 - share) * length_m[stride])
    middles_m = pd.Series(ends_m - length_m / 2)
    first_m, last_m = (middles_m.groupby(sequence[firsts]).transform(end) for end in ("min", "max"))
    travelled_m = np.clip(travelled_m, first_m.to_numpy()[stride], last_m.to_numpy()[stride])
    heading_rad[known[moving]] = np.angle(np.exp(1j * np.interp(travelled_m, middles_m, facing_rad)))
    return heading_rad


def _noise_m(sequence: np.ndarray, path_m: np.ndarray) -> np.ndarray:
    """For each point, the standard deviation of its sequence's positions along one axis."""
    # Third differences leave out steady acceleration. For pure noise, their median size is 5.3 deviations.
    jerks_m = pd.Series(np.abs(np.diff(path_m, 3))).where(sequence[3:] == sequence[:-3])
    return jerks_m.groupby(sequence[3:]).median().reindex(sequence).fillna(0).to_numpy() / 5.3


def _stride_starts(sequence: np.ndarray, path_m: np.ndarray, stride_m: np.ndarray) -> np.ndarray:
    """The positions of each sequence's first point, and of each point a stride from the one kept before."""
    needed_m = np.where(np.diff(sequence, prepend=-1) != 0, 0.0, stride_m)
    starts, last_m = [], 0j
    for at, (point_m, least_m) in enumerate(zip(path_m.tolist(), needed_m.tolist(), strict=True)):
        if abs(point_m - last_m) >= least_m:
            starts.append(at)
            last_m = point_m
    return np.array(starts)


def _reversed(sequence: np.ndarray, strides_m: np.ndarray) -> np.ndarray:
    """Which strides are driven in reverse. Gear changes at each cusp, and the longest run is forward."""
    cusp = np.abs(np.angle(strides_m / np.roll(strides_m, 1))) > _CUSP_RAD
    run = np.cumsum(cusp | (np.diff(sequence, prepend=-1) != 0))
    run_m = pd.Series(np.abs(strides_m)).groupby(run).transform("sum")
    longest = run[run_m.groupby(sequence).transform("idxmax")]
    return ((run - longest) % 2 == 1) & (run_m.to_numpy() < _LONGEST_REVERSING_M)
