import json

import pytest

from scenedata.readers import kitti, pandaset
from tests import driving_files


def test_a_kitti_frame_without_a_fix_has_no_position_and_is_not_the_origin(tmp_path):
    driving_files.kitti(tmp_path)
    oxts = tmp_path / "training/oxts/0000.txt"
    oxts.write_text(oxts.read_text().replace("49 8.4", "0 0", 1))
    frames = kitti.read(tmp_path).frames
    assert frames.loc[0, ["lat", "lon", "ego_x_m", "ego_yaw_rad"]].isna().all()
    assert frames.loc[1, ["lat", "ego_x_m", "ego_y_m"]].tolist() == pytest.approx([49, 0, 0], abs=2)


def test_a_pandaset_frame_without_a_fix_has_no_position(tmp_path):
    driving_files.WRITERS["pandaset"](tmp_path)
    file = next(tmp_path.rglob("gps.json"))
    file.write_text(json.dumps([{"lat": 0, "long": 0}, *json.loads(file.read_text())[1:]]))
    assert pandaset.read(tmp_path).frames["lat"].isna().sum() == 1
