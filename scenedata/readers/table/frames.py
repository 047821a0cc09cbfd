"""A table's frames: their order, time, position and images."""

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.tables import FRAME_KEY
from scenedata.userfiles import numbers, refuse
from scenedata.userfiles.headers import renaming_advice
from scenedata.userfiles.times import TimeFormat, read_times
from scenedata.userfiles.values import as_float

_DIGITS = "[0-9]+"
_PADDED_DIGITS = 24


def frames_of(
    name: str, rows: pd.DataFrame, time_format: TimeFormat | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The frames in order, and for each row the position of its frame."""
    frame_of_row = rows.groupby(FRAME_KEY, sort=False).ngroup().to_numpy()
    frames = rows[FRAME_KEY].iloc[first_rows(frame_of_row)].reset_index(drop=True)
    frames["clock_us"] = np.nan
    if "time" in rows:
        times = read_times(name, rows["time"], time_format)
        # The rows of one frame may have different times; the frame takes the earliest.
        earliest = times["clock_us"].fillna(np.inf).groupby(frame_of_row).idxmin()
        frames[list(times)] = times.iloc[earliest].reset_index(drop=True)
    if "lat" in rows or "lon" in rows:
        frames[["lat", "lon"]] = _positions(name, rows).groupby(frame_of_row).first()

    frames = frames.iloc[_order(frames)]
    by_sequence = frames.groupby("sequence", sort=False)
    frames = frames.assign(
        frame_index=by_sequence.cumcount(),
        elapsed_s=(frames["clock_us"] - by_sequence["clock_us"].transform("min")) / 1e6,
    )
    return frames.drop(columns="clock_us").reset_index(drop=True), np.argsort(frames.index)[frame_of_row]


def first_rows(group_of_row: np.ndarray) -> np.ndarray:
    """The position of each group's first row, by group number."""
    return np.unique(group_of_row, return_index=True)[1]


def _positions(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Each row's ``lat`` and ``lon`` in degrees, NaN where it has neither."""
    for key, other in (("lat", "lon"), ("lon", "lat")):
        if key not in rows:
            raise UserError(f"{name} has {other!r} but no {key!r}. {renaming_advice(key)}")
    lat, lon = numbers(name, rows["lat"]), numbers(name, rows["lon"])
    refuse(name, rows["lat"], np.abs(lat) > 90, "is not within -90 to 90 degrees. Are lat and lon swapped?")
    refuse(name, rows["lon"], np.abs(lon) > 180, "is not within -180 to 180 degrees.")
    refuse(name, rows["lat"], np.isnan(lon) & ~np.isnan(lat), "has no lon beside it.")
    refuse(name, rows["lon"], np.isnan(lat) & ~np.isnan(lon), "has no lat beside it.")
    return pd.DataFrame({"lat": lat, "lon": lon})


def _order(frames: pd.DataFrame) -> np.ndarray:
    """The order of the frames. Each sequence is sorted by the first of these that all its frames have.

    Numbers as ids; times; ids of one pattern (``img9``, ``img10``); and last, the order of the rows.
    """
    sequence = pd.factorize(frames["sequence"])[0]
    codes, distinct = pd.factorize(frames["frame"])
    names = pd.Series(distinct, dtype="str")

    def throughout(holds: pd.Series | np.ndarray) -> np.ndarray:
        return pd.Series(holds).groupby(sequence).transform("all").to_numpy()

    number, clock_us = as_float(names)[codes], frames["clock_us"].to_numpy()
    numbered, timed = throughout(~np.isnan(number)), throughout(~np.isnan(clock_us))
    pattern = pd.Series(pd.factorize(names.str.replace(_DIGITS, "0", regex=True))[0][codes])
    patterned = throughout(pattern == pattern.groupby(sequence).transform("first"))
    # Zero-padded ids also break ties between numbers too long for a float, such as nanosecond timestamps.
    padded = names.str.replace(_DIGITS, lambda digits: digits[0].zfill(_PADDED_DIGITS), regex=True)
    natural = np.where(patterned, pd.factorize(padded, sort=True)[0][codes], 0)
    leading = np.select([numbered, timed], [number, clock_us], 0.0)
    return np.lexsort((natural, leading, sequence))


def images(rows: pd.DataFrame) -> pd.DataFrame:
    """Each frame's distinct images. They are named by a ``camera`` column, or else numbered."""
    if "image" not in rows:
        return pd.DataFrame()
    found = rows[rows["image"] != ""].drop_duplicates([*FRAME_KEY, "image"])
    camera = found["camera"].replace("", "image") if "camera" in found else "image"
    found = found[FRAME_KEY].assign(camera=camera, path=found["image"].str.replace("\\", "/"))
    repeat = found.groupby([*FRAME_KEY, "camera"], sort=False).cumcount()
    numbered = found["camera"] + "-" + (repeat + 1).astype("str")
    return found.assign(camera=found["camera"].mask(repeat > 0, numbered))
