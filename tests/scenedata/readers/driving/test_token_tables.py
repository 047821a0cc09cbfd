import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial.transform import Rotation

from scenedata.errors import UserError
from scenedata.readers import lyft, nuscenes
from scenedata.readers.driving import files, geometry
from scenedata.readers.driving.token_records import Named
from tests import driving_files
from tests.driving_files import edit_json


@pytest.fixture
def folder(tmp_path):
    return driving_files.nuscenes(tmp_path)


def test_attributes_and_night_become_events(folder):
    tables = nuscenes.read(folder)
    events = tables.observations[~tables.observations["is_box"]].merge(tables.entities)
    assert events.groupby("label")["frame"].agg(list).to_dict() == {
        "night": ["f0", "f1", "f2"],
        "vehicle.parked": ["f1", "f2"],
    }
    assert events.query("label == 'vehicle.parked'")["x_m"].tolist() == pytest.approx([10, 10])
    assert tables.relations[["subject", "object"]].values.tolist() == [["car-vehicle.parked", "car"]]
    assert tables.frames["night"].all()


def test_position_and_local_time(folder):
    frame = nuscenes.read(folder).frames.iloc[0]
    lat, lon = nuscenes.MAP_ORIGINS["boston-seaport"]
    bearing_deg, _, distance_m = Geod(a=6_378_137, f=0).inv(lon, lat, frame["lon"], frame["lat"])
    assert (bearing_deg, distance_m) == pytest.approx((np.degrees(np.arctan(0.5)), np.hypot(100, 200)))
    assert (frame["time"].isoformat(), frame["utc_offset_min"]) == ("2019-05-11T01:59:16+00:00", -240)


@pytest.mark.parametrize(
    ("description", "night", "rain"),
    [
        ("Night, after rain, many peds", True, False),
        ("Rain. Truck", False, True),
        ("stationary in rain", False, True),
        ("Train on rough terrain, nightclub, no rain", False, False),
    ],
)
def test_conditions_in_descriptions(description, night, rain):
    assert nuscenes.described_conditions(pd.Series([description])).values.tolist() == [[night, rain]]


def test_conditions_in_trainval(real_data):
    descriptions = pd.read_json(real_data / "nuscenes/trainval-scene.json")["description"]
    assert nuscenes.described_conditions(descriptions).sum().to_dict() == {"night": 99, "rain": 164}


def test_without_a_path_the_environment_then_the_usual_folder(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("NUSCENES", raising=False)
    monkeypatch.setattr(nuscenes, "DEVKIT_FOLDER", tmp_path / "absent")
    with pytest.raises(UserError, match=r"nuscenes\.org/download"):
        nuscenes.read()
    monkeypatch.setattr(nuscenes, "DEVKIT_FOLDER", tmp_path)
    assert nuscenes.read().source.path == str(folder)
    other = driving_files.nuscenes(tmp_path / "other")
    monkeypatch.setenv("NUSCENES", str(other))
    assert nuscenes.read().source.path == str(other)


def test_several_versions_need_a_choice(folder, tmp_path):
    driving_files.nuscenes(tmp_path, "v1.0-test")
    with pytest.raises(UserError, match=r"version=: v1\.0-mini, v1\.0-test"):
        nuscenes.read(tmp_path)
    with pytest.raises(UserError, match="Unknown nuScenes version"):
        nuscenes.read(tmp_path, version="v1.0-trainval")
    assert {nuscenes.read(tmp_path, version=name).source.path for name in ("mini", "v1.0-mini")} == {
        str(folder)
    }


def test_a_missing_table_is_named(folder):
    (folder / "instance.json").unlink()
    with pytest.raises(UserError, match=r"instance\.json is missing"):
        nuscenes.read(folder)


def test_a_test_split_has_frames_only(folder, caplog):
    for name in ("sample_annotation", "instance"):
        (folder / f"{name}.json").write_text("[]")
    tables = nuscenes.read(folder)
    assert (len(tables.frames), tables.observations["is_box"].sum()) == (3, 0)
    assert "no annotations" in caplog.text


@pytest.mark.parametrize(
    ("table", "link", "target", "boxes_left"),
    [
        ("sample_annotation", {"sample_token": "lost"}, "sample", 2),
        ("sample_annotation", {"instance_token": "lost"}, "instance", 2),
        ("sample_annotation", {"attribute_tokens": ["lost"]}, "attribute", 3),
        ("instance", {"category_token": "lost"}, "category", 0),
        ("sample", {"scene_token": "lost"}, "scene", 2),
        ("scene", {"log_token": "lost"}, "log", 3),
        ("sample_data", {"ego_pose_token": "lost"}, "ego_pose", 3),
        ("sample_data", {"calibrated_sensor_token": "lost"}, "calibrated_sensor", 3),
    ],
)
def test_dangling_links_are_counted(folder, caplog, table, link, target, boxes_left):
    edit_json(folder / f"{table}.json", lambda rows: rows[-1].update(link))
    assert nuscenes.read(folder).observations["is_box"].sum() == boxes_left
    assert re.search(rf"Dangling links from {table}.json to {target}.json \(.*\): 1 \(first", caplog.text)


def test_min_points_keeps_boxes_whose_points_were_not_counted(folder):
    edit_json(folder / "sample_annotation.json", lambda rows: rows[0].update(num_lidar_pts=-1))
    assert nuscenes.read(folder, min_points=2).observations.query("is_box")["frame"].tolist() == ["f0", "f2"]


def test_lyft_needs_only_scenes_and_samples(tmp_path, caplog):
    folder = driving_files.lyft(tmp_path)
    for path in folder.iterdir():
        if path.stem not in ("scene", "sample"):
            path.unlink()
    frames = lyft.read(tmp_path).frames
    assert frames["utc_offset_min"].tolist() == [-420] * 3
    assert not frames["has_pose"].any()
    assert "ego_pose.json" in caplog.text


@given(
    names=st.lists(st.text('},{ "\\é[]', max_size=12), max_size=20),
    piece_bytes=st.integers(4, 200),
    indent=st.sampled_from([None, 0, 2]),
)
def test_pieces_equal_the_whole_wherever_the_cuts_fall(tmp_path_factory, names, piece_bytes, indent):
    path = tmp_path_factory.getbasetemp() / "pieces.json"
    rows = [{"token": "t", "name": name, "nested": [{}, {}]} for name in names]
    path.write_text(json.dumps(rows, indent=indent, ensure_ascii=False) + "\n" * 9, encoding="utf-8-sig")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_PIECE_BYTES", piece_bytes)
        assert [row.name for piece in files.read_pieces(path, Named) for row in piece] == names


def test_a_bad_record_is_numbered_across_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 100)
    path = driving_files.write_json(
        tmp_path / "t.json", [{"token": "t", "name": "n"}] * 40 + [{"token": "t"}]
    )
    with pytest.raises(UserError, match=r"t\.json: .*`name`.*\$\[40\]"):
        list(files.read_pieces(path, Named))


def test_deep_nesting_is_refused(folder):
    (folder / "scene.json").write_text('[{"extra": ' + "[" * 200_000)
    with pytest.raises(UserError, match=r"scene\.json"):
        nuscenes.read(folder)


@given(st.integers(0, 2**32))
def test_ego_coordinates_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    poses, centres, rows = rng.normal(size=(3, 7)), rng.normal(size=(9, 3)), rng.integers(3, size=9)
    placed = geometry.in_ego_frame(pd.DataFrame(geometry.pose_columns(poses)), rows, centres, centres)
    expected = Rotation.from_quat(poses[rows][:, [4, 5, 6, 3]]).inv().apply(centres - poses[rows, :3])
    np.testing.assert_allclose(pd.DataFrame(placed)[["x_m", "y_m", "z_m"]], expected, atol=1e-9)
