"""Positions from a satellite receiver, which writes a placeholder when it has no fix."""

import numpy as np

from scenedata.omissions import warn_of

_NULL_ISLAND_DEG = 1e-3
# Written for both coordinates. The last two are the ends of a 32-bit integer, in units of 1e-7 degrees.
_FOR_BOTH = (-1, 90, -90, 99, -99, 180, -180, 214.7483647, -214.7483648)
_LEAST_NINES = 999
_PAIRS = (90 + 0j, 90 + 180j, -90 - 180j, 91 + 181j)


def only_fixes(source: object, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``lat`` and ``lon`` with NaN for each placeholder, such as 0, 0 or -999, -999, and a warning."""
    unfixed = (np.abs(lat) < _NULL_ISLAND_DEG) & (np.abs(lon) < _NULL_ISLAND_DEG)
    unfixed |= (lat == lon) & (np.isin(lat, _FOR_BOTH) | (np.abs(lat) >= _LEAST_NINES))
    unfixed |= np.isin(lat + 1j * lon, _PAIRS)
    if unfixed.any():
        first = f"{lat[unfixed][0]:g}, {lon[unfixed][0]:g} in {source}"
        warn_of("Positions that mean the receiver had no fix, left out", int(unfixed.sum()), first=first)
    return np.where(unfixed, np.nan, lat), np.where(unfixed, np.nan, lon)
