import gzip
import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenedata.errors import UserError
from scenedata.readers import pandaset
from scenedata.readers.driving import pickled_frames
from scenedata.readers.driving.pickled_frames import read_columns
from tests import driving_files
from tests.driving_files import cuboid


def test_siblings_are_one_object_through_untidy_links(tmp_path):
    frames = [
        [cuboid("b", "Bicycle", "a", 1, x=90.0), cuboid("a", "Motorcycle", "-", 0)],
        [cuboid("b", "Bicycle", "-", 1, x=90.0), cuboid("lone", "Bus", "gone", 1)],
        [cuboid("a", "Motorcycle", "-", 0), cuboid("b", "Bicycle", "-", 1, x=90.0)],
    ]
    tables = pandaset.read(driving_files.pandaset(tmp_path, cuboids=frames))
    boxes = tables.observations.query("is_box").merge(tables.entities).round(6)
    assert sorted(boxes[["frame", "track", "label", "y_m"]].values.tolist()) == [
        ["0", "a", "Motorcycle", 3],
        ["1", "a", "Motorcycle", 10],
        ["1", "lone", "Bus", 3],
        ["2", "a", "Motorcycle", 3],
    ]
    kept = set(tables.properties[["key", "value"]].itertuples(index=False, name=None))
    assert kept == {("sibling_id", "b"), ("sibling_label", "Bicycle"), ("merged_cuboids", "1")}


def test_a_track_that_changes_label_is_two_entities(tmp_path):
    folder = driving_files.pandaset(tmp_path, cuboids=[[cuboid()], [cuboid(label="Bus")], [cuboid()]])
    objects = pandaset.read(folder).entities.dropna()
    assert objects[["entity", "label", "track"]].values.tolist() == [
        ["car", "Car", "car"],
        ["car-Bus", "Bus", "car"],
    ]


def test_segmentation_adds_only_classes_without_a_cuboid(tmp_path, caplog):
    tables = pandaset.read(driving_files.pandaset(tmp_path, cuboids=[[cuboid()], [], [cuboid()]]))
    seen = tables.observations.merge(tables.entities).groupby(["label", "is_box"])["frame"].agg(list)
    assert seen.to_dict() == {
        ("Car", True): ["0", "2"],
        ("Car", False): ["1"],
        ("Road", False): ["0", "1", "2"],
        ("object_motion.Parked", False): ["0", "2"],
    }
    assert "names no class, which is ignored: 3" in caplog.text
    assert tables.frames["utc_offset_min"].tolist() == [-420] * 3


def test_what_is_absent_is_said_once(tmp_path, caplog):
    for name in ("001", "002"):
        folder = driving_files.pandaset(tmp_path, name)
        for part in ("meta", "lidar", "annotations/semseg"):
            shutil.rmtree(folder / part)
    tables = pandaset.read(tmp_path)
    assert tables.observations.query("is_box")["length_m"].tolist() == [4] * 6
    assert tables.frames[["time", "lat", "heading_deg"]].isna().all(axis=None)
    assert caplog.text.count("Sequences without") == caplog.text.count(": 2 (first: 001).") == 4


def test_a_sequence_without_cuboids_keeps_its_frames(tmp_path):
    shutil.rmtree(driving_files.pandaset(tmp_path) / "annotations")
    tables = pandaset.read(tmp_path)
    assert (len(tables.frames), len(tables.entities)) == (3, 0)


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("text", [object, "str", "string[python]", "category"])
def test_pickles_of_todays_pandas(tmp_path, protocol, text):
    table = pd.DataFrame({"a": [1.5, 2, 3], "t": pd.Series(["x", None, "é"], dtype=text), "b": [4.0, 5, 6]})
    table.copy().iloc[1:].to_pickle(tmp_path / "t.pkl.gz", protocol=protocol)
    columns = read_columns(tmp_path / "t.pkl.gz", ["t", "b", "absent"])
    assert {name: column.tolist() for name, column in columns.items()} == {"t": [None, "é"], "b": [5, 6]}


def test_real_pickles_read_as_pandas_reads_them(real_data):
    for name in ("cuboids/00", "cuboids/79", "semseg/00"):
        path = real_data / f"pandaset/002/annotations/{name}.pkl.gz"
        expected = pd.read_pickle(path)
        ours = pd.DataFrame(read_columns(path, list(expected)))
        assert ours[list(expected)].to_csv() == expected.to_csv()


def test_a_hostile_pickle_runs_nothing(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = driving_files.pandaset(tmp_path)
    pd.DataFrame([cuboid(label=Hostile())]).to_pickle(folder / "annotations/cuboids/01.pkl.gz")
    with pytest.raises(UserError, match=r"01\.pkl\.gz .*mkdir.* not on the allow-list"):
        pandaset.read(folder)
    assert not (tmp_path / "ran").exists()


def test_allowed_names_are_not_called_either(tmp_path):
    class Huge:
        def __reduce__(self):
            return np.ndarray, ((2**50,), "O")

    (tmp_path / "t.pkl").write_bytes(pickle.dumps(Huge()))
    with pytest.raises(UserError, match="not a pickled table"):
        read_columns(tmp_path / "t.pkl", ["a"])


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(pickled_frames, "MAX_FILE_BYTES", 2**20)
    monkeypatch.setattr(pickled_frames, "MAX_INSTRUCTIONS", 1000)
    for content, problem in ((bytes(2**21), "unpacks to more"), (b"N" + b"\x85" * 2000, "instructions")):
        (tmp_path / "t.pkl.gz").write_bytes(gzip.compress(content))
        with pytest.raises(UserError, match=problem):
            read_columns(tmp_path / "t.pkl.gz", ["a"])


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_pickle_is_read_or_refused(tmp_path_factory, changes):
    data = bytearray(pickle.dumps(pd.DataFrame([cuboid()])))
    for place, byte in changes:
        data[place % len(data)] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.pkl"
    path.write_bytes(data)
    try:
        assert all(len(column) == 1 for column in read_columns(path, cuboid()).values())
    except UserError as error:
        assert "damaged.pkl" in str(error)
