"""A table's frames: their order, time, position and images."""

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.readers.driving.fixes import only_fixes
from scenedata.tables import FRAME_KEY, row_of
from scenedata.userfiles import numbers, refuse
from scenedata.userfiles.headers import renaming_advice
from scenedata.userfiles.times import TimeFormat, read_times
from scenedata.userfiles.values import as_float, composed

_DIGITS = "[0-9]+"
_PADDED_DIGITS = 24
_DAY_US = 86_400e6


def frames_of(
    name: str, rows: pd.DataFrame, time_format: TimeFormat | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The frames in order, and for each row the position of its frame."""
    frame_of_row = rows.groupby(FRAME_KEY, sort=False).ngroup().to_numpy()
    frames = rows[FRAME_KEY].iloc[first_rows(frame_of_row)].reset_index(drop=True)
    frames["clock_us"], frames["time"] = np.nan, None
    if "time" in rows:
        times = read_times(name, rows["time"], time_format)
        # The rows of one frame may have different times; the frame takes the earliest.
        earliest = times["clock_us"].fillna(np.inf).groupby(frame_of_row).idxmin()
        frames[list(times)] = times.iloc[earliest].reset_index(drop=True)
    if "lat" in rows or "lon" in rows:
        frames[["lat", "lon"]] = _positions(name, rows).groupby(frame_of_row).first()

    frames = frames.iloc[_order(frames)]
    frames["clock_us"] = _over_midnight(frames)
    by_sequence = frames.groupby("sequence", sort=False)
    frames = frames.assign(
        frame_index=by_sequence.cumcount(),
        elapsed_s=(frames["clock_us"] - by_sequence["clock_us"].transform("min")) / 1e6,
    )
    return frames.drop(columns="clock_us").reset_index(drop=True), np.argsort(frames.index)[frame_of_row]


def sequences_of(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """The sequences in order. Each has the ``description`` that its rows give, if they give only one."""
    sequences = frames[["sequence"]].drop_duplicates()
    if "description" not in rows:
        return sequences
    given = rows.loc[rows["description"] != "", ["sequence", "description"]].drop_duplicates()
    return sequences.merge(given.drop_duplicates("sequence", keep=False), how="left")


def first_rows(group_of_row: np.ndarray) -> np.ndarray:
    """The position of each group's first row, by group number."""
    return np.unique(group_of_row, return_index=True)[1]


def frame_rows(rows: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    """Each row's position in ``frames``, or -1. As spreadsheets drop zeros, 7 may also match 000007."""

    def unpadded(ids: pd.DataFrame) -> pd.DataFrame:
        texts = {key: composed(ids[key]) for key in FRAME_KEY}
        return pd.DataFrame(
            {key: text.str.replace(r"^0+(\d+)$", r"\1", regex=True) for key, text in texts.items()}
        )

    exact = row_of(rows, frames, FRAME_KEY)
    return np.where(exact >= 0, exact, row_of(unpadded(rows), unpadded(frames), FRAME_KEY))


def number_pair(name: str, rows: pd.DataFrame, one: str, other: str) -> tuple[np.ndarray, np.ndarray]:
    """Two columns of numbers that make one position, so that a row has both or neither."""
    for key, beside in ((one, other), (other, one)):
        if key not in rows:
            raise UserError(f"{name} has {beside!r} but no {key!r}. {renaming_advice(key)}")
    first, second = numbers(name, rows[one]), numbers(name, rows[other])
    refuse(name, rows[one], np.isnan(second) & ~np.isnan(first), f"has no {other} beside it.")
    refuse(name, rows[other], np.isnan(first) & ~np.isnan(second), f"has no {one} beside it.")
    return first, second


def _positions(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Each row's ``lat`` and ``lon`` in degrees, NaN where it has neither or the receiver had no fix."""
    lat, lon = only_fixes(name, *number_pair(name, rows, "lat", "lon"))
    refuse(name, rows["lat"], np.abs(lat) > 90, "is not within -90 to 90 degrees. Are lat and lon swapped?")
    refuse(name, rows["lon"], np.abs(lon) > 180, "is not within -180 to 180 degrees.")
    return pd.DataFrame({"lat": lat, "lon": lon})


def _over_midnight(frames: pd.DataFrame) -> pd.Series:
    """``clock_us`` of frames in order. A time of day that drops by over 12 hours has passed midnight."""
    clock_us, sequence = frames["clock_us"], frames["sequence"]
    step_us = clock_us.groupby(sequence).ffill().groupby(sequence).diff()
    return clock_us + _DAY_US * ((step_us < -_DAY_US / 2) & _on_day_clock(frames)).groupby(sequence).cumsum()


def _ordering_times_us(frames: pd.DataFrame) -> np.ndarray:
    """``clock_us`` of frames in any order. Times of day that leave 18 hours empty lie around midnight."""
    on_clock = frames[_on_day_clock(frames)].sort_values("clock_us")
    after_gap = on_clock.groupby("sequence")["clock_us"].diff() > 0.75 * _DAY_US
    by_sequence = after_gap.groupby(on_clock["sequence"])
    next_day = by_sequence.transform("any") & (by_sequence.cumsum() == 0)
    return (frames["clock_us"] + _DAY_US * next_day.reindex(frames.index, fill_value=False)).to_numpy()


def _on_day_clock(frames: pd.DataFrame) -> pd.Series:
    """Which frames have a time that may be a time of day, without a date."""
    return frames["clock_us"].between(0, _DAY_US) & frames["time"].isna()


def _order(frames: pd.DataFrame) -> np.ndarray:
    """The order of the frames. Each sequence is sorted by the first of these that all its frames have.

    Numbers as ids; times; ids of one pattern (``img9``, ``img10``); and last, the order of the rows.
    """
    sequence = pd.factorize(frames["sequence"])[0]
    codes, distinct = pd.factorize(frames["frame"])
    names = pd.Series(distinct, dtype="str")

    def throughout(holds: pd.Series | np.ndarray) -> np.ndarray:
        return pd.Series(holds).groupby(sequence).transform("all").to_numpy()

    number, clock_us = as_float(names)[codes], _ordering_times_us(frames)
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
