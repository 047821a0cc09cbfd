"""nuScenes' layout as converters and other datasets write it."""

import math

import numpy as np
import pandas as pd
import pytest

from scenedata.errors import UserError
from scenedata.readers import av2, lyft, nuscenes
from scenedata.readers.driving import files
from tests import driving_files
from tests.driving_files import START_S, edit_json, write_json


@pytest.fixture
def folder(tmp_path):
    return driving_files.nuscenes(tmp_path)


def restamp(folder, convert):
    for table in ("sample", "sample_data"):
        edit_json(
            folder / f"{table}.json",
            lambda rows: [row.update(timestamp=convert(row["timestamp"])) for row in rows],
        )


def annotate(folder, *fields):
    edit_json(
        folder / "sample_annotation.json",
        lambda rows: [row.update(own) for row, own in zip(rows, fields, strict=True)],
    )


def of_boxes(tables, column):
    return tables.observations.query("is_box")[column].to_numpy()


@pytest.mark.parametrize("read", [nuscenes.read, lyft.read])
@pytest.mark.parametrize("convert", [lambda us: us * 1000, lambda us: us // 1000, lambda us: us / 1e6, str])
def test_timestamps_in_any_unit_give_the_same_frames(folder, read, convert):
    clean = read(folder)
    restamp(folder, convert)
    pd.testing.assert_frame_equal(read(folder).frames, clean.frames)


@pytest.mark.parametrize("read", [nuscenes.read, lyft.read])
@pytest.mark.parametrize(
    ("start_s", "per_s"), [(1, 1), (1, 1e6), (1600, 1e6), (1600, 1e9), (315_973_157, 1e9)]
)
def test_a_clock_that_is_no_date_gives_only_elapsed_time(folder, read, start_s, per_s, caplog):
    restamp(folder, lambda us: (us / 1e6 - START_S + start_s) * per_s)
    frames = read(folder).frames
    assert frames["elapsed_s"].tolist() == [0, 0.5, 1]
    assert frames["time"].isna().all()
    assert "no dates" in caplog.text


@pytest.mark.parametrize(
    ("levels", "tokens"),
    [
        (None, ["1", 4, ""]),
        ({"a": "v0-40", "b": "v80-100"}, ["a", "b", None]),
        ({"1": "full", "2": "none", "3": "unavailable"}, ["2", "1", "3"]),
    ],
)
def test_visibility_is_a_level_from_1_to_4(folder, levels, tokens):
    if levels:
        write_json(
            folder / "visibility.json", [{"token": key, "level": name} for key, name in levels.items()]
        )
    annotate(folder, *({"visibility_token": token} for token in tokens))
    np.testing.assert_equal(of_boxes(nuscenes.read(folder), "visibility"), [1, 4, np.nan])


def test_points_are_counted_where_known(folder, tmp_path):
    unknown = {"num_lidar_pts": None, "attribute_tokens": None}
    annotate(folder, {"num_lidar_pts": 5, "num_radar_pts": 2}, {"num_lidar_pts": -1}, unknown)
    np.testing.assert_equal(of_boxes(nuscenes.read(folder), "points"), [7, np.nan, np.nan])
    log = driving_files.av2(tmp_path)
    assert of_boxes(av2.read(log), "points").tolist() == [0, 1, 2]
    path = log / "annotations.feather"
    pd.read_feather(path).drop(columns="num_interior_pts").to_feather(path)
    np.testing.assert_equal(of_boxes(av2.read(log, min_points=1), "points"), [np.nan] * 3)


@pytest.mark.parametrize("piece_bytes", [70, 500, 2**20])
def test_nan_in_a_field_that_is_not_read(folder, monkeypatch, piece_bytes):
    clean = nuscenes.read(folder)
    annotate(folder, *[{"velocity": [math.nan, -math.inf]}] * 3)
    monkeypatch.setattr(files, "_PIECE_BYTES", piece_bytes)
    pd.testing.assert_frame_equal(nuscenes.read(folder).observations, clean.observations)


def test_nuimages_is_named_and_scenes_with_2d_boxes_are_not(folder, tmp_path):
    write_json(folder / "object_ann.json", [])
    assert len(nuscenes.read(folder).frames) == 3
    for version in ("v1.0-train", "v1.0-val"):
        for table in ("sample", "object_ann"):
            write_json(tmp_path / "images" / version / f"{table}.json", [])
    with pytest.raises(UserError, match="holds nuImages"):
        nuscenes.read(tmp_path / "images")
