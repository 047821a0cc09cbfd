"""Boxes in a camera image, under the headers that detectors and labelling tools give them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scenedata.userfiles.values import as_float, mostly_numbers

PIXEL_COLUMNS = ["left_px", "top_px", "right_px", "bottom_px"]

_PREFIXES = ("", "bbox_", "box_", "bb_")
_CORNERS = ("xmin ymin xmax ymax", "x_min y_min x_max y_max", "x1 y1 x2 y2", "left top right bottom")
_TOP_LEFTS = ("left top", "xmin ymin", "x_min y_min")
_CENTRES = ("x_center y_center", "center_x center_y", "xcenter ycenter", "cx cy", "xc yc")
_SIZES = ("w h", "width height")
_LIST = r"^[\[(]?\s*" + r"[\s,;]+".join([r"(-?[0-9.]+)"] * 4) + r"\s*[\])]?$"
_TALLEST_M = 8.0
_SMALLEST_IMAGE_PX = 200
_ENOUGH_TO_TELL = 20


def xy_are_in_image(rows: pd.DataFrame) -> bool:
    """Whether ``x`` and ``y`` are pixels or shares of an image, as the sizes or corners beside them show."""
    if (point := _values(rows, "x y")) is None or mostly_numbers(rows, "length") or mostly_numbers(rows, "l"):
        return False
    for size in _each(rows, _SIZES, [""]):
        box = np.column_stack([point, size])
        box = box[np.isfinite(box).all(axis=1)]
        if not len(box):
            continue
        if _are_shares(box):
            return True
        # Things lie on both sides of a vehicle, but few boxes start outside their image.
        in_image = (box[:, :2] < 0).any(axis=1).mean() < 0.2
        if in_image and np.median(box[:, 2:].max(axis=1)) > _TALLEST_M and not _is_image_size(box[:, 2:]):
            return True
    for corners in _each(rows, _CORNERS, _PREFIXES):
        known = np.isfinite(corners + point[:, :1]).all(axis=1)
        inside = ((corners[:, :2] <= point) & (point <= corners[:, 2:]))[known].all(axis=1)
        if known.any() and inside.mean() > 0.9 and not _are_metres(corners[known]):
            return True
    return False


def pixel_boxes(rows: pd.DataFrame, xy_in_image: bool) -> dict[str, np.ndarray]:
    """Each row's ``PIXEL_COLUMNS``, or nothing where the table leaves a doubt about them."""
    for box in _candidates(rows, xy_in_image):
        known = np.isfinite(box).all(axis=1)
        if known.any() and not _are_shares(box[known]) and not _are_metres(box[known]):
            return dict(zip(PIXEL_COLUMNS, np.where(known, box.T, np.nan), strict=True))
    return {}


def _candidates(rows: pd.DataFrame, xy_in_image: bool) -> list[np.ndarray]:
    """The (n, 4) corners that each set of the table's columns would give."""
    found = _each(rows, _CORNERS, _PREFIXES)
    for prefix in _PREFIXES:
        for size in _each(rows, _SIZES, [prefix]):
            if _is_image_size(size):
                continue
            starts = _each(rows, _TOP_LEFTS, [prefix])
            starts += [centre - size / 2 for centre in _each(rows, _CENTRES, [prefix])]
            # COCO's bbox_x is a corner. A bare x is one tool's corner and another's centre, but a centre
            # is never within half a box of the image's edge.
            points = _each(rows, ["x y"], [prefix]) if prefix or xy_in_image else []
            starts += [point for point in points if prefix or (point - size / 2 < -1).any()]
            found += [np.column_stack([start, start + size]) for start in starts]
    if "bbox" in rows:
        box = np.column_stack(
            [as_float(part.fillna("")) for _, part in rows["bbox"].str.extract(_LIST).items()]
        )
        if (box[:, 2:] < box[:, :2]).any():  # the last two are sizes
            found.append(np.column_stack([box[:, :2], box[:, :2] + box[:, 2:]]))
        elif np.isfinite(box[:, 0]).sum() >= _ENOUGH_TO_TELL:
            found.append(box)
    return found


def _values(rows: pd.DataFrame, headers: str, prefix: str = "") -> np.ndarray | None:
    keys = [prefix + header for header in headers.split()]
    if not all(key in rows for key in keys):
        return None
    return np.column_stack([as_float(rows[key]) for key in keys])


def _each(rows: pd.DataFrame, spellings: Sequence[str], prefixes: Sequence[str]) -> list[np.ndarray]:
    """The numbers in each set of headers that the table has."""
    found = (_values(rows, headers, prefix) for headers in spellings for prefix in prefixes)
    return [values for values in found if values is not None]


def _are_shares(box: np.ndarray) -> bool:
    """Whether boxes are given as shares of the image, as YOLO's are. Rounding takes some a little outside."""
    return bool((np.abs(box - 0.5) <= 0.55).all())


def _are_metres(corners: np.ndarray) -> bool:
    """Whether corners are those of footprints on the ground, which are seldom as wide as a box has pixels."""
    return not _are_shares(corners) and np.median((corners[:, 2:] - corners[:, :2]).max(axis=1)) <= _TALLEST_M


def _is_image_size(size: np.ndarray) -> bool:
    """Whether ``width`` and ``height`` are the whole image's, as in Pascal VOC."""
    known = size[np.isfinite(size).all(axis=1)]
    return len(known) > 1 and bool((known == known[0]).all() and (known >= _SMALLEST_IMAGE_PX).all())
