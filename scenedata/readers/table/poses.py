"""The vehicle's pose in each of a table's frames: from its ``ego_`` columns, or from ``lat`` and ``lon``."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scenedata.readers.driving import geometry
from scenedata.readers.driving.fixes import east_north_m
from scenedata.readers.table.angles import AngleUnit, angle_unit, angle_values
from scenedata.readers.table.frames import number_pair
from scenedata.readers.table.paths import heading_along_rad
from scenedata.tables import EGO_POSE, SceneTables
from scenedata.userfiles import numbers
from scenedata.userfiles.values import mostly_numbers

_QUATERNION = ["ego_qw", "ego_qx", "ego_qy", "ego_qz"]
EGO_COLUMNS = ("ego_x", "ego_y", "ego_z", "ego_yaw", *_QUATERNION)
_OWN_WORLD = "has_own_world"
"""An extra column of ``frames``: true where the table gave ``ego_x``, so that its author chose the origin."""
_SHORTEST_STRIDE_M = 0.5
_SHORTEST_GPS_STRIDE_M = 3.0  # a standing receiver's position wanders by a metre or two
_SAME_PLACE_M = 2.0


@dataclass(frozen=True)
class Poses:
    """The vehicle's pose in each frame, NaN where unknown."""

    position_m: np.ndarray
    """(n, 3). The height is NaN if the table gives none."""
    rotation: np.ndarray
    """(n, 4) quaternions, NaN where nothing tells which way the vehicle faces."""
    from_gps: bool = False
    """The world's origin was chosen in reading, so the table's author is unlikely to have used it."""
    unit: AngleUnit | None = None
    """That of the table's ``ego_yaw``."""

    @property
    def ground_m(self) -> np.ndarray:
        """The positions as ``x + iy``."""
        return self.position_m[:, 0] + 1j * self.position_m[:, 1]

    @property
    def yaw_rad(self) -> np.ndarray:
        """The headings. Any serves a vehicle that never moves, so an unknown one is along +x."""
        return np.nan_to_num(geometry.yaw_rad(geometry.forward(self.rotation)))

    def columns(self) -> dict[str, np.ndarray]:
        """The poses as the columns ``EGO_POSE`` of ``frames``."""
        level = [*self.position_m[:, :2].T, np.nan_to_num(self.position_m[:, 2]), self.yaw_rad]
        columns = dict(zip(EGO_POSE, np.where(np.isfinite(self.ground_m), level, np.nan), strict=True))
        return columns if self.from_gps else columns | {_OWN_WORLD: np.ones(len(self.rotation), bool)}

    def agree_with(self, other: "Poses") -> bool:
        """Whether both put the vehicle in the same places, and ``other`` knows every place that these do."""
        known = np.isfinite(self.ground_m)
        return bool((np.abs(self.ground_m - other.ground_m)[known] < _SAME_PLACE_M).all())


def own_poses(name: str, rows: pd.DataFrame, frames: pd.DataFrame, frame_of_row: np.ndarray) -> Poses | None:
    """The poses that a table gives, if any. A frame takes each value from the first row that has it."""

    def of_frames(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(values).groupby(frame_of_row).first().to_numpy()

    sequence = pd.factorize(frames["sequence"])[0]
    path_m = np.full(len(frames), np.nan, complex)
    if mostly_numbers(rows, "ego_x") or mostly_numbers(rows, "ego_y"):
        path_m = of_frames(np.column_stack(number_pair(name, rows, "ego_x", "ego_y"))) @ [1, 1j]
    from_gps = not np.isfinite(path_m).any()
    if from_gps and "lat" in frames:
        path_m = east_north_m(sequence, frames["lat"].to_numpy(), frames["lon"].to_numpy())
    if not np.isfinite(path_m).any():
        return None

    course_rad = heading_along_rad(
        sequence, path_m, _SHORTEST_GPS_STRIDE_M if from_gps else _SHORTEST_STRIDE_M
    )
    rotation, unit = geometry.about_z(course_rad), None
    if mostly_numbers(rows, "ego_yaw"):
        values = of_frames(angle_values(name, rows["ego_yaw"]))[:, 0]
        unit = angle_unit(name, "ego_yaw", values, course_rad)
        rotation = np.where(np.isnan(values)[:, None], rotation, geometry.about_z(unit.to_rad(values)))
    if all(mostly_numbers(rows, key) for key in _QUATERNION):
        given = of_frames(np.column_stack([numbers(name, rows[key]) for key in _QUATERNION]))
        rotation = np.where(np.linalg.norm(given, axis=1, keepdims=True) > 0, given, rotation)
    z_m = (
        of_frames(numbers(name, rows["ego_z"]))[:, 0]
        if mostly_numbers(rows, "ego_z")
        else path_m.real * np.nan
    )
    return Poses(np.column_stack([path_m.real, path_m.imag, z_m]), rotation, from_gps, unit)


def pose_keys(rows: pd.DataFrame) -> set[str]:
    """The columns that :func:`own_poses` reads."""
    groups = [["ego_x"], ["ego_y"], ["ego_z"], ["ego_yaw"], _QUATERNION]
    return {key for keys in groups if all(mostly_numbers(rows, key) for key in keys) for key in keys}


def annotated_poses(of: SceneTables, frame_row: np.ndarray) -> Poses | None:
    """The poses of these frames of an annotated dataset, if it has any. A row of -1 has none."""
    frames = of.frames.reset_index(drop=True).reindex(frame_row)
    level = frames[EGO_POSE].to_numpy(float)
    if np.isnan(level[:, 0]).all():
        return None
    # A format that gives its boxes in the world's frame also keeps the vehicle's pitch and roll.
    whole = frames.reindex(columns=geometry.POSE_COLUMNS).to_numpy(float)
    in_world = (whole[:, :3] == level[:, :3]).all(axis=1, keepdims=True) & (of.source.vocabulary != "kitti")
    rotation = np.where(in_world, whole[:, 3:], geometry.about_z(level[:, 3]))
    has_ego_x = _OWN_WORLD in frames and frames[_OWN_WORLD].notna().any()
    return Poses(level[:, :3], rotation, from_gps=bool(frames["lat"].notna().any() and not has_ego_x))
