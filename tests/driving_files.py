"""Tiny synthetic datasets in each driving format.

All show one scene, so that a reader's geometry can be worked by hand: the ego vehicle faces north,
and a parked car of 4 x 2 x 1.5 m stands 10 m ahead and 3 m to the left, facing west.
"""

import json
import math

import pandas as pd

FRAMES = 3
HALF = math.sqrt(0.5)
START_S = 1_557_539_956  # 2019-05-11 01:59:16 UTC


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_json(path, content):
    return write_text(path, json.dumps(content, indent=1))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    write_json(path, content)


def map_box(**fields):
    return {"translation": [97, 210, 1], "size": [2, 4, 1.5], "rotation": [0, 0, 0, 1]} | fields


def token_tables(folder, category, attribute, log):
    steps = range(FRAMES)
    times_us = [START_S * 10**6 + 500_000 * step for step in steps]

    def reading(step, sensor, pose, early_us, key_frame=True):
        return {
            "sample_token": f"f{step}",
            "calibrated_sensor_token": sensor,
            "ego_pose_token": pose,
            "timestamp": times_us[step] - early_us,
            "is_key_frame": key_frame,
            "filename": f"samples/{sensor}/{step}.jpg",
        }

    tables = {
        "scene": [{"token": "s", "name": "scene-0001", "description": "Night, after rain", "log_token": "s"}],
        "log": [{"token": "s"} | log],
        "sample": [{"token": f"f{i}", "timestamp": times_us[i], "scene_token": "s"} for i in reversed(steps)],
        "category": [{"token": "c", "name": category, "index": 17}, {"token": "n", "name": "noise"}],
        "attribute": [{"token": "a", "name": attribute}],
        "instance": [{"token": "car", "category_token": "c"}],
        "sample_annotation": [
            map_box(
                sample_token=f"f{i}",
                instance_token="car",
                attribute_tokens=["a"][: min(i, 1)],
                num_lidar_pts=i,
            )
            for i in steps
        ],
        "sensor": [
            {"token": "cam", "channel": "CAM_FRONT", "modality": "camera"},
            {"token": "lidar", "channel": "LIDAR_TOP", "modality": "lidar"},
        ],
        "calibrated_sensor": [{"token": name, "sensor_token": name} for name in ("cam", "lidar")],
        "sample_data": [
            row
            for i in steps
            for row in (
                reading(i, "cam", "elsewhere", 0, key_frame=False),
                reading(i, "cam", "elsewhere", 30_000),
                reading(i, "lidar", "here", 0),
            )
        ],
        "ego_pose": [
            {"token": "elsewhere", "translation": [0, 0, 0], "rotation": [1, 0, 0, 0]},
            {"token": "here", "translation": [100, 200, 0], "rotation": [HALF, 0, 0, HALF]},
        ],
    }
    for name, rows in tables.items():
        write_json(folder / f"{name}.json", rows)
    return folder


def nuscenes(root, version="v1.0-mini"):
    log = {"logfile": "n008-2019-05-10-21-59-16-0400", "location": "boston-seaport"}
    return token_tables(root / version, "vehicle.car", "vehicle.parked", log)


def lyft(root):
    return token_tables(
        root / "train_data", "car", "object_action_parked", {"logfile": "", "location": "Palo Alto"}
    )


def cuboid(uuid="car", label="Car", sibling="-", sensor=-1, x=97.0):
    return {
        **{"uuid": uuid, "label": label, "yaw": math.pi / 2, "attributes.object_motion": "Parked"},
        **{"position.x": x, "position.y": 210.0, "position.z": 1.0},
        **{"dimensions.x": 2.0, "dimensions.y": 4.0, "dimensions.z": 1.5},
        **{"cuboids.sibling_id": sibling, "cuboids.sensor_id": sensor},
    }


def pandaset(root, name="001", cuboids=None):
    folder = root / name
    for kind in ("cuboids", "semseg"):
        (folder / "annotations" / kind).mkdir(parents=True)
    for step in range(FRAMES):
        rows = cuboids[step] if cuboids else [cuboid()]
        pd.DataFrame(rows).to_pickle(folder / f"annotations/cuboids/{step:02}.pkl.gz")
        pd.DataFrame({"class": [7, 13, 7, 0]}).to_pickle(folder / f"annotations/semseg/{step:02}.pkl.gz")
    pose = {"position": {"x": 100, "y": 200, "z": 0}, "heading": {"w": 1, "x": 0, "y": 0, "z": 0}}
    write_json(folder / "lidar/poses.json", [pose] * FRAMES)
    write_json(folder / "meta/gps.json", [{"lat": 37.7, "long": -122.4}] * FRAMES)
    write_json(folder / "meta/timestamps.json", [START_S + step / 10 for step in range(FRAMES)])
    return folder


def kitti_row(frame, track=5, label="Car", score=""):
    """The camera is 1 m ahead of the GPS unit and 1 m above it."""
    return f"{frame} {track} {label} 0 0 0 10 10 50 50 1.5 2 4 -3 0.75 9 {math.pi} {score}\n"


def kitti(root, name="0000"):
    dont_care = "0 -1 DontCare -1 -1 -10 1 1 9 9 -1000 -1000 -1000 -10 -1 -1 -1\n"
    files = {
        "label_02": dont_care + "".join(kitti_row(frame) for frame in range(FRAMES)),
        "oxts": f"49 8.4 110 0 0 {math.pi / 2}{' 0' * 24} \n" * FRAMES,
        "calib": "R_rect 1 0 0 0 1 0 0 0 1\nTr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
        "Tr_imu_velo 1 0 0 -1 0 1 0 0 0 0 1 -1\n",
    }
    for kind, text in files.items():
        (root / "training" / kind).mkdir(parents=True, exist_ok=True)
        (root / "training" / kind / f"{name}.txt").write_text(text)
    return root / "training/label_02" / f"{name}.txt"


def kitti_object_row(label="Car", score=""):
    return kitti_row(0, 0, label, score).split(" ", 2)[2]


def kitti_objects(root, names=("000001", "000123")):
    """The object layout, with the tracking files' car in each frame."""
    calibration = (
        "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
        "Tr_imu_to_velo: 1 0 0 -1 0 1 0 0 0 0 1 -1\n\n"
    )
    dont_care = "DontCare -1 -1 -10 1 1 9 9 -1 -1 -1 -1000 -1000 -1000 -10\n"
    for name in names:
        write_text(root / f"training/label_2/{name}.txt", kitti_object_row() + dont_care)
        write_text(root / f"training/calib/{name}.txt", calibration)
    return root / "training"


def av2(root, name="log-a", split="val"):
    folder = root / "sensor" / split / name
    write_json(folder / f"map/log_map_archive_{name}____PIT_city_1.json", {})
    times_ns = [315_973_157_959_879_001 + step * 10**8 for step in range(FRAMES)]
    turned = {"timestamp_ns": times_ns, "qw": HALF, "qx": 0.0, "qy": 0.0, "qz": HALF}
    box = {"tx_m": 10.0, "ty_m": 3.0, "tz_m": 1.0, "length_m": 4.0, "width_m": 2.0, "height_m": 1.5}
    box |= {"track_uuid": "car", "category": "REGULAR_VEHICLE", "num_interior_pts": range(FRAMES)}
    pd.DataFrame(turned | box).to_feather(folder / "annotations.feather")
    at_origin = dict.fromkeys(["tx_m", "ty_m", "tz_m"], 0.0)
    pd.DataFrame(turned | at_origin).to_feather(folder / "city_SE3_egovehicle.feather")
    camera = folder / "sensors/cameras/ring_front_center"
    camera.mkdir(parents=True)
    for time_ns in times_ns:
        for offset_ns in (-40_000_000, 10_000_000):
            (camera / f"{time_ns + offset_ns}.jpg").touch()
    return folder


WRITERS = {writer.__name__: writer for writer in (nuscenes, lyft, pandaset, kitti, av2)}
"""Each writes under a root, and returns the path of its one version or sequence."""
