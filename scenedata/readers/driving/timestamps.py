"""Timestamps in nuScenes' layout: microseconds since 1970, or whatever clock a converter wrote."""

from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.readers.driving.assemble import clock_columns
from scenedata.report import log

_UNITS_US = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_DATES_US = (946_684_800e6, 7_258_118_400e6)  # the years 2000 to 2200
_USUAL_GAP_US = 300_000  # key frames come 1 to 10 times a second
_LONGEST_GAP_US = 3_600e6


def time_columns(path: Path, stamps: pd.Series, sequences: pd.Series, zone: str | None) -> dict[str, object]:
    """``elapsed_s`` for frames in time order and, if their timestamps are dates, the clock's columns."""
    gaps = stamps.groupby(sequences).diff()
    unit = _unit(stamps.median(), gaps[gaps > 0].median())
    if unit != "microseconds":
        log.info("The timestamps in %s are read as %s.", path, unit)
    time_us = (stamps * _UNITS_US[unit]).round()
    columns: dict[str, object] = {"elapsed_s": (time_us - time_us.groupby(sequences).transform("min")) / 1e6}
    is_date = time_us.between(*_DATES_US)
    if not is_date.all():
        log.warning("%s has timestamps that are no dates, so those frames have no time of day.", path)
    return columns | clock_columns(time_us.where(is_date).astype("Int64").array, zone)


def _unit(stamp: float, gap: float) -> str:
    """The unit in which ``stamp`` is a date; or else, as in a simulator, that in which ``gap`` is usual.

    ``gap`` is the time between frames, and NaN if no sequence has two.
    """
    for unit, unit_us in _UNITS_US.items():
        if _DATES_US[0] <= stamp * unit_us <= _DATES_US[1] and not gap * unit_us > _LONGEST_GAP_US:
            return unit
    if np.isnan(gap):
        return "microseconds"
    return min(_UNITS_US, key=lambda unit: abs(np.log(gap * _UNITS_US[unit] / _USUAL_GAP_US)))
