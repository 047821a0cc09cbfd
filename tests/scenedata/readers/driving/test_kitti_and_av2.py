import shutil

import pandas as pd
import pytest

from scenedata.errors import UserError
from scenedata.readers import av2, kitti
from tests import driving_files
from tests.driving_files import kitti_row


def test_kitti_labels_alone_are_measured_from_the_camera(tmp_path, caplog):
    (tmp_path / "0007.txt").write_text(kitti_row(2))
    tables = kitti.read(tmp_path)
    assert tables.frames["frame"].tolist() == ["0", "1", "2"]
    assert tables.observations[["x_m", "y_m", "z_m"]].iloc[0].tolist() == pytest.approx([9, 3, 0])
    assert tables.images["path"].iloc[-1] == "image_02/0007/000002.png"
    assert "without oxts" in caplog.text
    assert "without calib" in caplog.text


def test_kitti_testing_split_is_loaded_only_by_name(tmp_path, caplog):
    driving_files.kitti(tmp_path)
    shutil.copytree(tmp_path / "training", tmp_path / "testing", ignore=shutil.ignore_patterns("label_02"))
    assert len(kitti.read(tmp_path).observations) == 3
    assert "testing has no labels" in caplog.text
    unlabelled = kitti.read(tmp_path / "testing")
    assert (len(unlabelled.frames), len(unlabelled.observations)) == (3, 0)


def test_kitti_as_windows_saves_it(tmp_path):
    path = driving_files.kitti(tmp_path)
    clean = kitti.read(path)
    path.write_text(path.read_text().replace(" ", "\t").replace("\n", "\r\n\r\n"), encoding="utf-8-sig")
    pd.testing.assert_frame_equal(kitti.read(path).observations, clean.observations)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (kitti_row("1.5"), "whole number"),
        (kitti_row(10**9), "whole number under"),
        (kitti_row("one"), "'one'"),
        (kitti_row("nan"), "finite"),
        (kitti_row(1, score=0.9), "load detections"),
        ("Car 0 0 0 10 10 50 50 1.5 2 4 -3 0.75 9 0\n", "expected frame, track id"),
    ],
)
def test_a_bad_kitti_row_is_named_by_its_line(tmp_path, row, problem):
    (tmp_path / "0000.txt").write_text(kitti_row(0) + "\n" + row)
    with pytest.raises(UserError, match=rf"0000\.txt, line 3: .*{problem}"):
        kitti.read(tmp_path)


def test_av2_keeps_timestamps_whole_and_takes_the_nearest_image(tmp_path):
    tables = av2.read(driving_files.av2(tmp_path))
    frame = tables.frames.iloc[0]
    assert frame["frame"] == "315973157959879001"
    assert pd.isna(frame["time"])
    assert (frame["lat"], frame["lon"]) == pytest.approx(av2.CITIES["PIT"][2:], abs=1e-9)
    # Pittsburgh is 0.987 degrees east of its zone's meridian: times sin(latitude), 0.64.
    assert frame["heading_deg"] == pytest.approx(0.64, abs=0.01)
    assert tables.images["path"].iloc[0] == "sensors/cameras/ring_front_center/315973157969879001.jpg"


def test_av2_logs_load_with_what_they_have(tmp_path, caplog):
    (driving_files.av2(tmp_path, "a", "test") / "annotations.feather").unlink()
    (driving_files.av2(tmp_path, "b") / "city_SE3_egovehicle.feather").unlink()
    shutil.rmtree(driving_files.av2(tmp_path, "c") / "map")
    tables = av2.read(tmp_path, min_points=1)
    assert tables.frames.groupby("sequence")["lat"].count().to_dict() == {"a": 3, "b": 0, "c": 0}
    assert tables.observations["sequence"].tolist() == ["b", "b", "c", "c"]
    for absent in ("annotations.feather", "city_SE3_egovehicle.feather", "no known city"):
        assert caplog.text.count(absent) == 1


def test_av2_refuses_a_missing_column_and_too_many_rows(tmp_path, monkeypatch):
    path = driving_files.av2(tmp_path) / "annotations.feather"
    monkeypatch.setattr(av2, "MAX_ROWS", 2)
    with pytest.raises(UserError, match="limit of 2 rows"):
        av2.read(tmp_path)
    pd.read_feather(path).drop(columns="category").to_feather(path)
    with pytest.raises(UserError, match="no column 'category'"):
        av2.read(tmp_path)
