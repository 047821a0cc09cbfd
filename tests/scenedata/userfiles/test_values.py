import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenedata.errors import UserError
from scenedata.userfiles import numbered_ids, numbers, whole_numbers
from scenedata.userfiles.times import read_times


def column(*values):
    return pd.Series(values, pd.RangeIndex(2, 2 + len(values), name="line"), "str", name="c")


def test_numbers_in_other_spellings():
    found = numbers(
        "f", column("0,5", "48,123", "\u22123", "1e-2", "50 %", "1.234,5", "1 234,5", "+2", "NA", "")
    )
    np.testing.assert_array_equal(found, [0.5, 48.123, -3, 0.01, 0.5, 1234.5, 1234.5, 2, np.nan, np.nan])
    assert list(whole_numbers("f", column("3", "1,234", "1 000", "", "0"), default=1)) == [
        3,
        1234,
        1000,
        1,
        0,
    ]
    assert list(whole_numbers("f", column("3.000", "12.000"), default=1)) == [3, 12]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_any_number_is_read_exactly(values, mark):
    assert list(numbers("f", column(*(repr(value).replace(".", mark) for value in values)))) == values


@pytest.mark.parametrize(
    ("given_ids", "expected"),
    [
        (["3.0", "3", "4,00", "007"], ["3", "3", "4", "007"]),
        (["999", "1,000", "1,001"], ["999", "1000", "1001"]),
        (["0.5", "1.0", "1.125"], ["0.5", "1.0", "1.125"]),
        (["v1", "1.0"], ["v1", "1.0"]),
    ],
)
def test_ids_that_went_through_a_spreadsheet(given_ids, expected):
    assert list(numbered_ids("f", column(*given_ids))) == expected


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (numbers, ["1", "about 2", "inf"], r"f, line 3: c 'about 2' is not a number. \(1 more"),
        (numbers, ["0.5", "1,234"], "line 3: c '1,234' is ambiguous"),
        (numbered_ids, ["1", "1.125"], "line 3: c '1.125' is ambiguous"),
        (lambda *given: whole_numbers(*given, 1), ["2", "1.000"], "line 3: c '1.000' is ambiguous"),
        (lambda *given: whole_numbers(*given, 1), ["2.5"], "not a whole number"),
        (lambda *given: whole_numbers(*given, 1), ["-1"], "not a whole number"),
        (read_times, ["05/05/2024", "01/02/2024"], "line 3: c '01/02/2024' is an ambiguous date.*dmy or mdy"),
        (read_times, ["13/02/2024", "14/02/2024", "02/15/2024"], "line 4: c '02/15/2024' is not a date"),
        (read_times, ["10:00 01/02/2024"], "unambiguous"),
        (read_times, ["2024-02-30"], "'2024-02-30' is not"),
        (read_times, ["May 10"], "not a whole"),
        (read_times, ["2024-05-10 10:00 CST"], "unambiguous"),
        (read_times, ["45415.41"], "time_format= to seconds or excel"),
        (read_times, ["1557539924", "0"], "line 3: c '0' is not a Unix time"),
        (read_times, ["1e300"], "too large"),
    ],
)
def test_a_bad_or_ambiguous_value_is_a_message(read, values, message):
    with pytest.raises(UserError, match=message):
        read("f", column(*values))


@pytest.mark.parametrize(
    ("text", "time_format", "offset_min"),
    [
        ("2019-05-10 18:58:44", None, None),
        ("2019/5/10 18:58:44", None, None),
        ("10.05.2019, 18:58:44", "dmy", None),
        ("10/05/2019 18:58:44", "dmy", None),
        ("5/10/19 6:58:44 PM", "mdy", None),
        ("10-May-2019 18:58:44", None, None),
        ("May 10, 2019 6:58:44 pm", None, None),
        ("20190510185844", None, None),
        ("43595.7907870370", "excel", None),
        ("20190510T185844Z", None, 0),
        ("2019-05-10 18:58:44 UTC", None, 0),
        ("2019-05-10T11:58:44,000-07:00", None, -420),
        ("2019-05-11 00:28:44.000000000 +0530", None, 330),
        ("Fri, 10 May 2019 20:58:44 GMT+2", None, 120),
        *((str(1557514724 * 1000**power), None, 0) for power in range(4)),
    ],
)
def test_one_instant_in_many_spellings(text, time_format, offset_min):
    times = read_times("f", column(text, "", "NA"), time_format)
    assert times["time"][0] == pd.Timestamp("2019-05-10T18:58:44Z")
    assert times["utc_offset_min"].fillna(-1)[0] == (-1 if offset_min is None else offset_min)
    assert times[1:].isna().all(axis=None)


def test_one_date_settles_the_order_for_its_column():
    assert list(read_times("f", column("01/02/2024", "13/02/2024"))["time"].dt.month) == [2, 2]
    assert list(read_times("f", column("01/02/2024", "01/13/2024"))["time"].dt.month) == [1, 1]


@pytest.mark.parametrize("values", [("0,5", "", "2"), ("10:00:00.5", "", "10:00:02")])
def test_times_without_a_date_give_durations_only(values):
    times = read_times("f", column(*values))
    assert times["time"].isna().all()
    assert times["clock_us"][2] - times["clock_us"][0] == 1.5e6


@given(st.datetimes(dt.datetime(1980, 1, 1), dt.datetime(2100, 1, 1)), st.integers(-48, 56))
def test_an_iso_time_keeps_its_microseconds_and_offset(clock, quarter_hours):
    instant = clock.replace(tzinfo=dt.timezone(dt.timedelta(minutes=15 * quarter_hours)))
    times = read_times("f", column(instant.isoformat()))
    assert (times["time"][0], times["utc_offset_min"][0]) == (instant, 15 * quarter_hours)
