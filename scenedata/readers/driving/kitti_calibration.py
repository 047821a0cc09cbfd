"""KITTI's calibration files, which say where the GPS unit is as seen from the camera."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from scenedata.errors import UserError
from scenedata.readers.driving.kitti_rows import Lines, read_floats, read_lines

POSE_AT_CAMERA = [0, 0, 0, 0.5, 0.5, -0.5, 0.5]
"""The ego pose to use without a calibration: the camera's position, with axes ahead, left and up.

The camera's own axes, in which KITTI gives boxes, are right, down and ahead.
"""

# The transforms between the rectified camera and the GPS unit: each one's name in the tracking set, its
# name in KITTI's other sets, and the columns of its three-row matrix.
_CHAIN = (
    ("R_rect", "R0_rect", 3),
    ("Tr_velo_cam", "Tr_velo_to_cam", 4),
    ("Tr_imu_velo", "Tr_imu_to_velo", 4),
)


def ego_pose(path: Path) -> list[float] | None:
    """The pose of the GPS unit, above the rear axle, in the rectified camera's coordinates.

    None if the file is absent, or names no GPS unit: converters leave that line out, or fill it with zeros.
    """
    if not path.exists():
        return None
    lines: dict[str, Lines] = {row[0].rstrip(":").lower(): {at: row} for at, row in read_lines(path).items()}
    camera_from_ego = np.eye(4)
    for name, other_name, width in _CHAIN:
        line = lines.get(name.lower()) or lines.get(other_name.lower())
        matrix = read_floats(path, line, range(1, 3 * width + 1)) if line else np.zeros(3 * width)
        if name == "Tr_imu_velo" and not matrix.any():
            return None
        if line is None:
            raise UserError(f"{path} has no line {name} or {other_name}.")
        step = np.eye(4)
        step[:3, :width] = matrix.reshape(3, width)
        if not abs(np.linalg.det(step) - 1) <= 0.01:
            raise UserError(f"{path}: {name} is not a rotation.")
        camera_from_ego = camera_from_ego @ step
    x, y, z, w = Rotation.from_matrix(camera_from_ego[:3, :3]).as_quat()
    return [*camera_from_ego[:3, 3], w, x, y, z]
