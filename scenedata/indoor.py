"""What indoor readers and learners share: 3DSSG's predicates, the columns of a box, and packed points."""

import numpy as np

from scenedata.names import SSG

# In the order of 3DSSG's relationships.txt, without its first line, "none".
PREDICATE_LABELS = (
    "supported by", "left", "right", "front", "behind", "close by", "inside", "bigger than",
    "smaller than", "higher than", "lower than", "same symmetry as", "same as", "attached to",
    "standing on", "lying on", "hanging on", "connected to", "leaning against", "part of",
    "belonging to", "build in", "standing in", "cover", "lying in", "hanging in",
)  # fmt: skip
PREDICATES = tuple(SSG + label[0] + label.title().replace(" ", "")[1:] for label in PREDICATE_LABELS)
BOX_COLUMNS = ["x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad"]

_SINGLE_RANGE_M = 64.0  # within this, float32 is good to 4 micrometres; at a UTM northing, to half a metre
_DOUBLES_MARK = b"d"  # it makes the length odd, which that of float32 points never is


def rows_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """The positions at which each distinct value occurs, such as the points of each instance id."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def pack_points(xyz_m: np.ndarray) -> bytes:
    """Encode (n, 3) points for the ``xyz`` column: as float32, or far from the origin as marked float64."""
    if np.abs(xyz_m).max(initial=0) <= _SINGLE_RANGE_M:
        return xyz_m.astype("<f4").tobytes()
    return xyz_m.astype("<f8").tobytes() + _DOUBLES_MARK


def unpack_points(packed: bytes) -> np.ndarray:
    """Decode a cell of the ``xyz`` column into read-only (n, 3) points."""
    kind = np.dtype("<f8" if len(packed) % 2 else "<f4")
    return np.frombuffer(packed, kind, len(packed) // kind.itemsize).reshape(-1, 3)
