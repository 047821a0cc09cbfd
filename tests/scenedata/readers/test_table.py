import datetime as dt
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenedata.errors import UserError
from scenedata.readers import detections, table
from scenedata.userfiles.label_maps import read_label_map


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "t.csv").write_text("sequence,frame,label" + text)
        return table.read(tmp_path / "t.csv", **options)

    return read_text


def rows(frame, *columns):
    return frame[list(columns)].astype(object).fillna("").to_numpy().tolist()


def test_ids_are_tracks_and_other_rows_are_entities_of_their_own(read):
    found = read(
        ",id,count\ns,0,Car,7,\ns,1,Car,7,\ns,2,Van,7,\ns,2,Car,8,\ns,2,Cone,,5\ns,2,Cone,,\ns,3,Bus,,0"
    )
    assert rows(found.entities, "entity", "track") == [
        ["7~Car", "7"],
        ["7~Van", "7"],
        ["8", "8"],
        ["2~Cone~0", ""],
        ["2~Cone~1", ""],
    ]
    assert list(found.observations["count"]) == [1, 1, 1, 1, 5, 1]
    assert not found.observations["is_box"].any()
    assert len(found.frames) == 4


def test_a_track_keeps_its_entity_when_only_the_labels_spelling_changes(read):
    assert rows(read(",id\ns,0,car,7\ns,1,CAR,7").entities, "entity", "label") == [["7", "car"]]


def test_an_id_cannot_pass_for_a_made_up_name(read):
    assert read(",id\ns,0,Car,\ns,0,Car,0~Car~0").entities["entity"].is_unique


@pytest.mark.parametrize(
    ("ids", "tracks"),
    [
        (["7.0", "", "8.0"], ["7", "", "8"]),
        (["-1", "-1", "a"], ["", "", "a"]),
        (["NA", "007", "b"], ["NA", "007", "b"]),
    ],
)
def test_ids_are_text_but_placeholders_are_no_ids(read, ids, tracks):
    assert (
        list(read(",id" + "".join(f"\ns,0,Car,{each}" for each in ids)).entities["track"].fillna(""))
        == tracks
    )


def test_an_id_twice_in_a_frame_counts_once_with_its_best_score(read, caplog):
    assert list(read(",id,score\ns,0,Car,1,0.6\ns,0,Car,1,0.9").observations["score"]) == [0.9]
    assert "repeats of an id in its frame, left out: 1 (first: line 2)" in caplog.text


def test_weak_rows_are_evidence_and_their_frames_remain(read):
    text = ",score,x,y\ns,0,Car,0.5,3,4\ns,1,Car,0.49,5,6\ns,2,,,,\ns,3,Bus,,,"
    found = read(text)
    assert rows(found.observations, "frame", "is_box", "x_m") == [["0", True, 3], ["3", False, ""]]
    assert rows(found.weak_detections, "frame", "score", "y_m") == [["1", 0.49, 6]]
    assert list(found.frames["has_pose"]) == [True, True, True, False]
    assert len(read(text, min_score=0.4).weak_detections) == 0


def test_a_table_may_hold_no_entity_at_all(read):
    found = read(",id,score,x,y,time,image,note\ns,0,,,,,,,,a\ns,1,Car,1,0.1,1,1,,,b\ns,1,Car,2,0.1,1,1,,,c")
    assert (len(found.frames), len(found.entities), len(found.weak_detections)) == (2, 0, 2)


@pytest.mark.parametrize(
    ("frames", "times", "order"),
    [
        (["10", "9", "3.0"], ["", "", ""], ["3", "9", "10"]),
        (["0.25", "0.5", "0.125"], ["", "", ""], ["0.125", "0.25", "0.5"]),
        (
            ["315966265259836002", "315966265259836001"],
            ["", ""],
            ["315966265259836001", "315966265259836002"],
        ),
        (["c", "a", "b"], ["2", "3", "1"], ["b", "c", "a"]),
        (["img10", "img9", "img100"], ["", "", ""], ["img9", "img10", "img100"]),
        (["c1", "a", "b"], ["", "", ""], ["c1", "a", "b"]),
    ],
)
def test_frames_are_ordered_by_number_then_time_then_name_pattern_then_row(read, frames, times, order):
    found = read(
        ",time" + "".join(f"\ns,{frame},Car,{time}" for frame, time in zip(frames, times, strict=True))
    )
    assert rows(found.frames, "frame", "frame_index") == [[name, at] for at, name in enumerate(order)]
    assert list(found.observations["frame"]) == order


def test_a_frame_takes_its_time_and_place_from_any_of_its_rows(read):
    found = read(
        ",time,lat,lon\ns,1,Car,,,\ns,1,Bus,2024-05-01T10:00:02+02:00,48.5,8.25\ns,0,Car,2024-05-01T08:00:00Z,,"
    )
    assert rows(found.frames, "elapsed_s", "utc_offset_min", "lat", "lon") == [
        [0, 0, "", ""],
        [2, 120, 48.5, 8.25],
    ]


def test_other_columns_go_to_the_frame_or_the_entity(read):
    found = read(",id,Weather,colour\ns,0,Car,1,rain,red\ns,0,Car,2,rain,\ns,1,,,dry,")
    assert rows(found.properties, "frame", "entity", "key", "value") == [
        ["0", "", "weather", "rain"],
        ["1", "", "weather", "dry"],
        ["0", "1", "colour", "red"],
    ]


def test_a_column_can_be_declared_not_ours(read):
    found = read(",x,y\ns,0,Car,640,480", columns={"x": "", "y": ""})
    assert not found.frames["has_pose"].any()
    assert list(found.properties["key"]) == ["source_x", "source_y"]


def test_images_lie_beside_the_file(read, tmp_path):
    found = read(",image\ns,0,Car,a\\0.png\ns,0,Bus,a\\0.png\ns,0,Van,/data/0.png")
    assert rows(found.images, "camera", "path") == [["image", "a/0.png"], ["image-2", "/data/0.png"]]
    assert found.source.media_root == str(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "has a header but no rows"),
        ("\ns,0,Car\ns,,Car", "line 3: frame is empty"),
        (",lat,lon\ns,0,Car,103.8,1.3", "line 2: lat '103.8' is not within.*swapped"),
        (",lat,long\ns,0,Car,1,2", r"columns= \(lon=HEADER\)"),
        (",lat,lon\ns,0,Car,1,", "has no lon beside it"),
    ],
)
def test_a_fault_names_its_line(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_a_dataframe_gives_what_its_file_gives(read):
    text = ",id,score,time\ns,3,Car,7,0.9,2024-05-01T10:00:00+02:00\ns,4,,,,2024-05-01T10:00:01+02:00"
    in_memory = pd.read_csv(io.StringIO("sequence,frame,label" + text), parse_dates=["time"])
    for (_, got), (_, expected) in zip(
        table.read_dataframe(in_memory).items(), read(text).items(), strict=True
    ):
        pd.testing.assert_frame_equal(got, expected)


def column_of(values, *dtypes):
    return st.builds(pd.Series, st.lists(values, min_size=4, max_size=4), dtype=st.sampled_from(dtypes))


WORDS = st.sampled_from(["Car", "007", "NA", "é, x"])
INSTANTS = st.datetimes(dt.datetime(1990, 1, 1), dt.datetime(2030, 1, 1))
TIMES = column_of(st.none() | INSTANTS, "datetime64[us]", "datetime64[ns]")
COLUMNS = {
    "sequence": column_of(WORDS, "str", "string", "category", object),
    "frame": column_of(st.sampled_from([0, 7, 10**15]), "int64", "UInt64", "float64", "category"),
    "label": column_of(st.none() | WORDS, "str", "category", object),
    "id": column_of(st.sampled_from([None, 1.0, 1e15]), "Int64", "float64", "category", "int64[pyarrow]"),
    "count": column_of(st.none() | st.integers(0, 9), "Int8", "float32", object),
    "score": column_of(st.none() | st.floats(0, 1), "float64", "Float64", "category"),
    "time": TIMES | TIMES.map(lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")),
}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.fixed_dictionaries(COLUMNS).map(pd.DataFrame), st.sampled_from(["csv", "parquet"]))
def test_a_dataframe_of_any_types_gives_what_it_gives_once_saved(tmp_path_factory, in_memory, ending):
    path = tmp_path_factory.mktemp("saved") / f"t.{ending}"
    getattr(in_memory, f"to_{ending}")(path, index=False)
    found = table.read(in_memory)
    assert (found.source.path, table.groups(in_memory)) == ("", [])
    for (_, got), (_, expected) in zip(found.items(), table.read(str(path)).items(), strict=True):
        pd.testing.assert_frame_equal(got, expected, check_exact=True)


def test_detections_and_label_maps_may_be_dataframes(read):
    found = pd.DataFrame({"sequence": "s", "frame": [7], "label": "Bus", "score": 0.9, "class": "Car"})
    detected = detections.read(found, of=read("\ns,007,Car"))
    assert rows(detected.observations, "frame", "score") == [["007", 0.9]]
    assert detected.source.path == ""
    assert read_label_map(found) == {"Bus": "Car"}


def test_pandaset_objects_agree_with_pandaset_counts(real_data):
    objects, counts = (
        table.read(real_data / "tables" / name)
        for name in ("pandaset-objects.parquet", "pandaset-counts.csv")
    )
    assert len(objects.observations) == 1_286_142
    pd.testing.assert_frame_equal(objects.frames, counts.frames)
    totals = [
        each.observations.merge(each.entities).groupby(["sequence", "frame", "label"])["count"].sum()
        for each in (objects, counts)
    ]
    pd.testing.assert_series_equal(*totals)


@pytest.mark.parametrize("mark", ["0,0", "0.000001,-0.0", "-999,-999", "91,181", "-180,-180", "-1,-1"])
def test_a_mark_for_no_fix_is_no_position(read, mark):
    found = read(f",lat,lon\ns,0,Car,{mark}\ns,1,Car,{mark}\ns,1,Bus,51.48,0\ns,2,Car,0,32.5")
    assert rows(found.frames, "lat", "lon") == [["", ""], [51.48, 0], [0, 32.5]]


@pytest.mark.parametrize(
    ("frames", "times", "elapsed_s"),
    [
        ("0 1", "23:59:59 00:00:01", {"0": 0, "1": 2}),
        ("b a c", "00:00:01 23:59:59 00:00:02", {"a": 0, "b": 2, "c": 3}),
        ("0 1 2", "86399.5 NA 0.5", {"0": 0, "2": 1}),
        ("0 1 2", "01:00:00 23:00:00 02:00:00", {"0": 0, "1": 22 * 3600, "2": 25 * 3600}),
    ],
)
def test_a_clock_may_pass_midnight(read, frames, times, elapsed_s):
    lines = "".join(
        f"\ns,{frame},Car,{time}" for frame, time in zip(frames.split(), times.split(), strict=True)
    )
    found = read(f",time{lines}\nother,0,Car,{times.split()[0]}").frames.dropna(subset="elapsed_s")
    assert rows(found, "frame", "elapsed_s") == [*map(list, elapsed_s.items()), ["0", 0]]


@pytest.mark.parametrize("row", ["{},0,Car,7", "s,{},Car,7", "s,0,Car,{}"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(read, row):
    for rounded in ("1.55754E+15", '"1,55754E+15"', "2e+17"):
        with pytest.raises(UserError, match=r"line 2: .* rounded as a number, by a spreadsheet"):
            read(",id\n" + row.format(rounded))
    for whole in ("1557540000000000", "12e45", "1e+05"):
        assert len(read(",id\n" + row.format(whole)).entities) == 1


def test_composed_and_decomposed_accents_are_one_text(read, tmp_path, monkeypatch):
    joined, split = "v\u00e9lo", "ve\u0301lo"
    found = read(f",note,image\n{joined},0,{joined},{joined},\n{split},1,{split},{split},{split}.png")
    texts = {*found.sequences["sequence"], *found.entities["label"], *found.properties["value"]}
    assert (texts, list(found.images["path"])) == ({joined}, [f"{split}.png"])
    assert read_label_map(f"{split}=Bicycle") == {joined: "Bicycle"}
    monkeypatch.setattr(table, "ROWS_PER_GROUP", 1)
    pd.DataFrame({"sequence": [joined, "b", split], "frame": 0, "label": "Car"}).to_parquet(tmp_path / "t.pq")
    assert [list(group) for group in table.groups(tmp_path / "t.pq")] == [[joined, split], ["b"]]


def test_a_sequence_takes_the_one_description_that_its_rows_give(read):
    found = read(",description\nb,0,Car,\nb,1,Car,Wet road\na,0,Car,red\na,0,Bus,blue\nc,0,Car,")
    assert rows(found.sequences, "sequence", "description") == [["b", "Wet road"], ["a", ""], ["c", ""]]
