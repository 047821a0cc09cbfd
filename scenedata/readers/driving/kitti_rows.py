"""The rows of KITTI's text files. Labels and results share one layout; results add a score."""

from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.files import check_file
from scenedata.readers.driving.geometry import in_ego_frame

MAX_FRAMES = 100_000
POSE_AT_CAMERA = [0, 0, 0, 0.5, 0.5, -0.5, 0.5]
"""The ego pose to use without a calibration: the camera's position, with axes ahead, left and up.

The camera's own axes, in which KITTI gives boxes, are right, down and ahead.
"""

_LABEL_VALUES = 17
_NO_3D_BOX = -1000  # the position that a 2D detector writes


def read_lines(path: Path) -> dict[int, list[str]]:
    """The values on each line that has any, by line number."""
    check_file(path)
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text.") from None
    return {number: values for number, line in enumerate(lines, start=1) if (values := line.split())}


def read_floats(path: Path, lines: dict[int, list[str]], columns: list[int]) -> np.ndarray:
    """The values at the positions ``columns`` of each line, as a (lines, columns) array of finite floats."""
    table = np.empty((len(lines), len(columns)))
    for row, (line, values) in enumerate(lines.items()):
        try:
            table[row] = [float(values[column]) for column in columns]
        except IndexError:
            raise UserError(f"{path}, line {line}: only {len(values)} values; is the file cut off?") from None
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}.") from None
    refuse_lines(path, lines, np.isfinite(table).sum(axis=1) < len(columns), "a value is not a finite number")
    return table


def refuse_lines(path: Path, lines: dict[int, list[str]], wrong: np.ndarray, problem: str) -> None:
    """Raise for the first of ``lines`` that is ``wrong``, if any."""
    if wrong.any():
        raise UserError(f"{path}, line {list(lines)[wrong.argmax()]}: {problem}.")


def read_rows(path: Path, *, scored: bool = False) -> pd.DataFrame:
    """A sequence's label or result file: ``frame_index``, ``track``, ``label`` and the box as written.

    ``DontCare`` rows are kept, since they show that a frame exists.
    """
    lines = read_lines(path)
    widths = np.array([len(values) for values in lines.values()], int)
    has_score = widths == _LABEL_VALUES + 1
    layout = "frame, track id, type, then 14 numbers and, in results, a score, separated by spaces"
    refuse_lines(path, lines, ~has_score & (widths != _LABEL_VALUES), f"expected {layout}")
    if has_score.any():
        if not scored:
            refuse_lines(path, lines, has_score, "it has a score; load it with `scenekg load detections`")
        refuse_lines(path, lines, ~has_score, "the score is missing; is the file cut off?")
    names = ["frame_index", "id", "height_m", "width_m", "length_m", "x", "y", "z", "rotation_y"]
    rows = pd.DataFrame(read_floats(path, lines, [0, 1, *range(10, _LABEL_VALUES)]), columns=names)
    if scored:
        rows["score"] = read_floats(path, lines, [_LABEL_VALUES])[:, 0] if has_score.any() else np.nan
    frame, track = rows["frame_index"].to_numpy(), rows.pop("id").to_numpy()
    wrong = (frame % 1 != 0) | (frame < 0) | (frame >= MAX_FRAMES)
    refuse_lines(path, lines, wrong, f"the frame must be a whole number under {MAX_FRAMES:,}")
    refuse_lines(path, lines, (track % 1 != 0) | (abs(track) > 2**53), "the track id must be a whole number")
    return rows.assign(
        frame_index=frame.astype(int),
        track=pd.Series(track.astype(int)).astype("str").where(track >= 0),
        label=pd.array([values[2] for values in lines.values()], "str"),
    )


def boxes_of(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """Turn rows that have a ``frame_row`` into boxes. A 2D detector's placeholders become unknowns."""
    rows = rows[rows["label"] != "DontCare"].reset_index(drop=True)
    sizes = rows[["height_m", "width_m", "length_m"]]
    sizes = sizes.where(sizes > 0)
    bottoms = rows[["x", "y", "z"]].to_numpy(float, copy=True)
    bottoms[(bottoms <= _NO_3D_BOX).any(axis=1) | sizes.isna().any(axis=1).to_numpy()] = np.nan
    # A position is the centre of the bottom face, and the camera's y points down.
    centres = bottoms - np.outer(sizes["height_m"] / 2, [0, 1, 0])
    turn = np.where(np.isnan(centres[:, 0]), np.nan, rows["rotation_y"])
    facing = np.column_stack([np.cos(turn), np.zeros(len(turn)), -np.sin(turn)])
    placed = in_ego_frame(frames, rows["frame_row"].to_numpy(int), centres, facing)
    return rows.filter(["frame_row", "track", "label", "score"]).join(sizes).assign(**placed)
