"""Positions from a satellite receiver, which writes a placeholder when it has no fix."""

import numpy as np
import pandas as pd

from scenedata.omissions import warn_of

_NULL_ISLAND_DEG = 1e-3
_ENDS_OF_RANGES = (90 + 0j, 90 + 180j, -90 - 180j, 91 + 181j)
"""Placeholders as ``lat + i lon``, beside those that repeat -1 or a number from 90 up, such as 999."""


def only_fixes(source: object, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``lat`` and ``lon`` with NaN for each placeholder, such as 0, 0 or -999, -999, and a warning."""
    unfixed = (np.abs(lat) < _NULL_ISLAND_DEG) & (np.abs(lon) < _NULL_ISLAND_DEG)
    unfixed |= (lat == lon) & ((lat == -1) | (np.abs(lat) >= 90))
    unfixed |= np.isin(lat + 1j * lon, _ENDS_OF_RANGES)
    if unfixed.any():
        first = f"{lat[unfixed][0]:g}, {lon[unfixed][0]:g} in {source}"
        warn_of("Positions that mean the receiver had no fix, left out", int(unfixed.sum()), first=first)
    return np.where(unfixed, np.nan, lat), np.where(unfixed, np.nan, lon)


def east_north_m(sequence: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Each position in metres east and north of its sequence's first, as ``east + i north``."""
    from pyproj import Geod

    lon_0, lat_0 = pd.DataFrame({"lon": lon, "lat": lat}).groupby(sequence).transform("first").to_numpy().T
    bearing_deg, _, distance_m = Geod(ellps="WGS84").inv(lon_0, lat_0, lon, lat)
    return distance_m * np.exp(1j * np.radians(90 - bearing_deg))
