"""KITTI's object layout, and results as each common toolbox writes them."""

import math
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from scenedata.errors import UserError
from scenedata.readers import detections, kitti
from scenedata.tables import EGO_POSE, FRAME_KEY, PIXEL_BOX, SceneTables
from tests import driving_files
from tests.driving_files import kitti_object_row, kitti_row, write_text

BOX = ["x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad", *PIXEL_BOX]
THE_CAR = [10, 3, 1, 4, 2, 1.5, math.pi / 2, 10, 10, 50, 50]
TRACKED, IN_FRAME = kitti_row(1, -1, score=0.9), kitti_object_row(score=0.9)


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    root = tmp_path_factory.mktemp("drives")
    for name in ("0000", "0001"):
        driving_files.kitti(root, name)
    return kitti.read(root)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    return kitti.read(driving_files.kitti_objects(tmp_path_factory.mktemp("stills")))


def saved(tmp_path, files, *, zipped=False):
    if not zipped:
        for name, text in files.items():
            write_text(tmp_path / "results" / name, text)
        return tmp_path / "results"
    with zipfile.ZipFile(tmp_path / "results.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return tmp_path / "results.zip"


def test_labels_keep_occlusion_truncation_pixels_and_dont_care(tmp_path):
    path = driving_files.kitti(tmp_path)
    path.write_text(
        path.read_text().replace("1 5 Car 0 0", "1 5 Car 1 2").replace("2 5 Car 0 0", "2 5 Car -1 -1")
    )
    tables = kitti.read(path)
    np.testing.assert_equal(
        tables.observations[["truncated", "occluded"]].values, [[0, 0], [1, 2], [np.nan] * 2]
    )
    np.testing.assert_allclose(tables.observations[BOX], [THE_CAR] * 3, atol=1e-9)
    assert tables.ignored_regions.values.tolist() == [["0000", "0", 1, 1, 9, 9]]


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_parked_car_stands_still_while_the_vehicle_turns(tmp_path, calibrated):
    path = driving_files.kitti(tmp_path)
    camera_m = 1 if calibrated else 1.08 - 0.32j
    if not calibrated:
        shutil.rmtree(tmp_path / "training/calib")
    oxts, labels = "", ""
    for frame, (north_m, yaw_rad) in enumerate([(0, 1.5), (5, 1.0), (9, 0.4)]):
        seen = (12 + 20j - 1j * north_m) * np.exp(-1j * yaw_rad) - camera_m
        oxts += f"{49 + north_m / 111_209.7} 8.4 110 0 0 {yaw_rad}{' 0' * 24}\n"  # metres a degree at 49 N
        labels += f"{frame} 5 Car 0 0 0 10 10 50 50 1.5 2 4 {-seen.imag} 0.75 {seen.real} 0\n"
    path.write_text(labels)
    (tmp_path / "training/oxts/0000.txt").write_text(oxts)
    tables = kitti.read(path)
    ego, box = tables.frames, tables.observations
    world = (
        ego["ego_x_m"]
        + 1j * ego["ego_y_m"]
        + (box["x_m"] + 1j * box["y_m"]) * np.exp(1j * ego["ego_yaw_rad"])
    )
    np.testing.assert_allclose(world, 12 + 20j, atol=1e-3)


def test_each_frame_of_the_object_layout_stands_alone(stills):
    assert stills.frames[FRAME_KEY].values.tolist() == [["000001", "000001"], ["000123", "000123"]]
    assert stills.frames[EGO_POSE].isna().all(axis=None)
    np.testing.assert_allclose(stills.observations[BOX], [THE_CAR] * 2, atol=1e-9)
    assert stills.entities["track"].isna().all()
    assert stills.ignored_regions["frame"].tolist() == ["000001", "000123"]
    assert stills.images["path"].tolist() == ["image_2/000001.png", "image_2/000123.png"]


def test_the_object_layout_by_root_folder_file_and_groups(stills, tmp_path, monkeypatch):
    split = driving_files.kitti_objects(tmp_path)
    shutil.copytree(split / "calib", tmp_path / "testing/calib")
    monkeypatch.setattr(kitti, "_FRAMES_PER_GROUP", 1)
    by_group = [kitti.read(tmp_path, group) for group in kitti.groups(tmp_path)]
    by_file = [kitti.read(file) for file in sorted(split.glob("label_2/*"))]
    for parts in ([kitti.read(tmp_path)], [kitti.read(split / "label_2")], by_group, by_file):
        pd.testing.assert_frame_equal(SceneTables.concat(parts).observations, stills.observations)
    unlabelled = kitti.read(tmp_path / "testing")
    assert (len(by_group), len(unlabelled.frames), len(unlabelled.observations)) == (2, 2, 0)


def test_a_converter_without_a_gps_unit_measures_from_the_camera(tmp_path, caplog):
    split = driving_files.kitti_objects(tmp_path, ["a1f3", "b2e4"])
    start = (split / "calib/a1f3.txt").read_text().partition("Tr_imu")[0]
    write_text(split / "calib/a1f3.txt", start)
    write_text(split / "calib/b2e4.txt", f"{start}Tr_imu_to_velo:{' 0' * 12}")
    write_text(split / "image_2/b2e4.jpg", "")
    tables = kitti.read(split)
    assert tables.observations["x_m"].tolist() == pytest.approx([9, 9])
    assert tables.images["path"].iloc[1] == "image_2/b2e4.jpg"
    assert "measured from the camera: 2" in caplog.text


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        {"0001.txt": TRACKED},
        {
            "data/0001.txt": TRACKED,
            "__MACOSX/data/._0001.txt": "\0",
            "data/._0001.txt": "\0",
            "notes.txt": "?",
        },
        {"0001.txt": TRACKED.replace("\n", "\r\n")},
        {"0001.txt": ",".join(TRACKED.split())},
        {"0001.txt": ", ".join(TRACKED.split())},
        {"0001.txt": TRACKED.replace(".", ",")},
        {"0001.txt": TRACKED.replace("Car", "car") + kitti_row(1, -1, "dontcare", 1)},
        {"0001.txt": f"1,2,10,10,50,50,0.9,1.5,2,4,-3,0.75,9,{math.pi},0"},  # AB3DMOT's input
        {"data_0/0001.txt": TRACKED, "trk_withid_0/0001/000001.txt": IN_FRAME},  # AB3DMOT's output
        {"0001/000000.txt": "", "0001/000001.txt": IN_FRAME, "0001/000002.txt": ""},
        {"run/1/data/0.txt": "", "run/1/data/1.txt": IN_FRAME, "run/1/data/2.txt": "\n"},
        {"0001_000000.txt": "", "0001_000001.txt": IN_FRAME, "0001_000002.txt": ""},
    ],
    ids=range(12),
)
def test_results_for_a_drive_as_tools_write_them(drives, tmp_path, files, zipped):
    tables = detections.read(saved(tmp_path, files, zipped=zipped), of=drives)
    pd.testing.assert_frame_equal(tables.frames, drives.frames[3:].reset_index(drop=True))
    assert tables.observations[[*FRAME_KEY, "score"]].values.tolist() == [["0001", "1", 0.9]]
    np.testing.assert_allclose(tables.observations[BOX], [THE_CAR], atol=1e-9)
    assert tables.entities["label"].str.lower().tolist() == ["car"]
    assert tables.observations[["occluded", "truncated"]].isna().all(axis=None)


def test_frame_files_keep_track_ids_and_weak_boxes(drives, tmp_path, caplog):
    rows = {f"0000/00000{n}.txt": kitti_object_row(score=f"{score} 7") for n, score in enumerate([0.9, 0.2])}
    tables = detections.read(saved(tmp_path, rows), of=drives)
    assert tables.entities["track"].tolist() == tables.weak_detections["track"].tolist() == ["7"]
    np.testing.assert_allclose(tables.weak_detections[BOX], [THE_CAR], atol=1e-9)
    assert "without a result file, left out: 1" in caplog.text


@pytest.mark.parametrize("zipped", [False, True])
def test_results_for_the_object_layout(stills, tmp_path, zipped, caplog):
    folder = "eval/epoch_80/val/default/final_result/data"
    files = {f"{folder}/{name}.txt": IN_FRAME for name in ("000123", "000999")} | {f"{folder}/000001.txt": ""}
    tables = detections.read(saved(tmp_path, files | {"eval/log_eval.txt": "?"}, zipped=zipped), of=stills)
    assert tables.frames["frame"].tolist() == ["000001", "000123"]
    assert tables.observations["frame"].tolist() == ["000123"]
    np.testing.assert_allclose(tables.observations[BOX], [THE_CAR], atol=1e-9)
    assert "left out: 1 (000999)" in caplog.text


def test_empty_results_cover_their_frames_and_can_miss(stills, drives, tmp_path):
    for name, of, frames in (
        ("000123.txt", stills, 1),
        ("0000/000002.txt", drives, 1),
        ("0001.txt", drives, 3),
    ):
        tables = detections.read(write_text(tmp_path / name, ""), of=of)
        assert tables.frames["has_pose"].tolist() == [True] * frames


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"000001.txt": IN_FRAME}, "names several drives"),
        ({"a/0000.txt": TRACKED, "b/0000.txt": TRACKED}, "several sets"),
        ({"a/0000/1.txt": IN_FRAME, "b/0000/2.txt": IN_FRAME}, "several sets"),
        ({"0000/1.txt": IN_FRAME, "0000/01.txt": IN_FRAME}, "two files for one frame"),
        ({"0000/1.txt": IN_FRAME + "Car 0 0"}, r"0000/1\.txt, line 2: expected the type"),
        ({"0000.txt": "1,9" + ",1" * 13}, "AB3DMOT's types"),
        ({"notes.txt": ""}, "no KITTI result files"),
    ],
)
def test_unclear_results_are_refused_with_the_cause(drives, tmp_path, files, problem, zipped):
    with pytest.raises(UserError, match=problem):
        detections.read(saved(tmp_path, files, zipped=zipped), of=drives)


def test_a_damaged_zip_is_named(drives, tmp_path):
    path = saved(tmp_path, {"0000.txt": TRACKED}, zipped=True)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"results\.zip is damaged"):
        detections.read(path, of=drives)
