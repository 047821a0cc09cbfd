"""The reader of a detector's results, for frames that an annotated dataset already describes."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.omissions import warn_of
from scenedata.options import option
from scenedata.readers import table
from scenedata.readers.driving import geometry, kitti_rows
from scenedata.readers.driving.assemble import assemble
from scenedata.readers.driving.files import find_folders
from scenedata.readers.driving.results_json import SCORING_RANGE_M, read_results
from scenedata.readers.table import Coordinates, TimeFormat
from scenedata.readers.table.frames import frame_rows
from scenedata.report import listing, log
from scenedata.tables import DEFAULT_MIN_SCORE, EGO_POSE, FRAME_KEY, SceneTables, Source, row_of, rows_in
from scenedata.userfiles import UserTable, table_name


def read(
    path: UserTable,
    *,
    of: SceneTables,
    min_score: float = DEFAULT_MIN_SCORE,
    columns: dict[str, str] | None = None,
    coordinates: Coordinates | None = None,
    time_format: TimeFormat | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> SceneTables:
    """Read nuScenes or Lyft results (``.json``), KITTI results (``.txt`` or a folder), or any table.

    The result has the frames that the file covers, with their time, pose and images from ``of``.
    Rows scored under ``min_score`` are weak detections. The other options are the table reader's.
    """
    if math.isnan(min_score):
        raise UserError("The minimum score must be a number.")
    if of.source.indoor:
        raise UserError(f"{option('of')} names an indoor dataset; detections go with a driving dataset.")
    of = replace(of, frames=_with_present_pose_columns(of))
    if not isinstance(path, pd.DataFrame):
        path = Path(path)
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        by_suffix = {".json": _read_json_results, ".txt": _read_kitti_results}
        from_format = _read_kitti_results if path.is_dir() else by_suffix.get(path.suffix.lower())
        if from_format and (columns or coordinates or time_format or encoding or sheet):
            raise UserError(f"{path} is not a table, so it takes no option such as {option('columns')}.")
        if from_format:
            source = replace(of.source, path=str(path.resolve()), min_score=min_score, scoring_range_m={})
            return from_format(path, source, of)
    own = table.read_for(
        of, path, min_score, coordinates, time_format, columns=columns, encoding=encoding, sheet=sheet
    )
    return _on_annotated_frames(table_name(path), own, of)


def _with_present_pose_columns(of: SceneTables) -> pd.DataFrame:
    """The frames of ``of``. A store of format 1 holds ``POSE_COLUMNS`` as ``ego_x_m`` to ``ego_qz``."""
    frames = of.frames
    if "ego_qw" not in frames:
        return frames
    former = [name.replace("pose_", "ego_") for name in geometry.POSE_COLUMNS]
    poses = frames[former].to_numpy(float)
    world_poses = np.full_like(poses, np.nan) if of.source.vocabulary == "kitti" else poses
    columns = dict(zip(geometry.POSE_COLUMNS, poses.T, strict=True)) | geometry.ego_columns(world_poses)
    is_former = frames["ego_qw"].notna()  # appended sequences have the present columns
    renewed = {name: np.where(is_former, old, frames.get(name, np.nan)) for name, old in columns.items()}
    return frames.drop(columns=former[3:]).assign(**renewed)


def _read_json_results(path: Path, source: Source, of: SceneTables) -> SceneTables:
    """Read nuScenes' or Lyft's results, whose boxes are in map coordinates."""
    results = read_results(path)
    found = row_of(pd.DataFrame({"frame": pd.array(results.tokens, "str")}), of.frames, ["frame"])
    _report_unknown_frames(path, np.array(results.tokens)[found < 0].tolist(), len(found))
    covered = np.unique(found[found >= 0])
    frames = of.frames.iloc[covered].reset_index(drop=True)
    # Only a dataset read from nuScenes' or Lyft's tables has the ego poses that turn these into distances.
    poses = frames.reindex(columns=geometry.POSE_COLUMNS).to_numpy(float)
    frames = frames.assign(**geometry.pose_columns(poses))
    unposed = (~frames["has_pose"]).sum()
    warn_of(f"Of {len(frames):,} frames, those without an ego pose give their boxes no distance", unposed)

    box_frame = found[results.boxes["token_row"]]
    frame_row = np.searchsorted(covered, box_frame[box_frame >= 0])
    boxes = results.boxes[box_frame >= 0].drop(columns="token_row").reset_index(drop=True)
    boxes = boxes.assign(
        frame_row=frame_row, **geometry.map_boxes(frames, frame_row, results.numbers[box_frame >= 0])
    )
    if of.source.vocabulary != "lyft":
        source = replace(source, vocabulary="nuscenes-detections", scoring_range_m=dict(SCORING_RANGE_M))
    # A tracker's ids often start again in each sequence.
    source = replace(source, global_ids=source.global_ids and not boxes["track"].notna().any())
    return _assemble(source, of, frames, boxes)


def _read_kitti_results(path: Path, source: Source, of: SceneTables) -> SceneTables:
    """Read KITTI results. A file covers its whole sequence, as a frame without detections has no row."""
    folders = find_folders(path, ["[0-9]*.txt"], depth=3) if path.is_dir() else []
    if path.is_dir() and len(folders) != 1:
        several = f"several sets of results; name one of {listing(folders)}"
        raise UserError(f"{path} holds {several if folders else 'no KITTI result files (0000.txt...)'}.")
    files = {file.stem: file for file in (sorted(folders[0].glob("[0-9]*.txt")) if folders else [path])}
    known = of.sequences["sequence"]
    if not known.isin(files).any():
        raise UserError(
            f"{path} names none of the sequences of {option('of')}. KITTI tracking results have one file a "
            f"sequence, such as {known.iloc[0]}.txt; a table's name ends in .csv or .tsv."
        )
    frames = of.frames[of.frames["sequence"].isin(files)].reset_index(drop=True)
    if geometry.POSE_COLUMNS[0] not in frames:
        frames = frames.assign(**dict(zip(geometry.POSE_COLUMNS, kitti_rows.POSE_AT_CAMERA, strict=True)))
    rows = pd.concat(
        [kitti_rows.read_rows(file, scored=True).assign(sequence=name) for name, file in files.items()]
    )
    empty = sorted(files.keys() - set(rows["sequence"].unique()))
    warn_of("Empty files, read as no detections", [files[name] for name in empty])
    rows = rows.assign(frame=rows["frame_index"].astype("str"))
    rows = rows.assign(frame_row=frame_rows(rows, frames))
    listed = rows.drop_duplicates(FRAME_KEY)
    _report_unknown_frames(path, _names(listed[listed["frame_row"] < 0]), len(listed))
    boxes = kitti_rows.boxes_of(rows[rows["frame_row"] >= 0], frames)
    frames = frames.assign(has_pose=bool(boxes["x_m"].notna().any()))
    if len(boxes) and boxes["x_m"].isna().all():
        log.warning("%s has no 3D boxes, so its detections have no distance.", path)
    if ((boxes["score"] < 0) | (boxes["score"] > 1)).any():
        span = f"{boxes['score'].min():g} to {boxes['score'].max():g}"
        log.warning("Scores run from %s, kept as written; %s is on that scale.", span, option("min_score"))
    return _assemble(replace(source, vocabulary="kitti", global_ids=False), of, frames, boxes)


def _assemble(source: Source, of: SceneTables, frames: pd.DataFrame, boxes: pd.DataFrame) -> SceneTables:
    """Build the tables, in which boxes scored under ``source.min_score`` are weak detections."""
    is_weak = boxes["score"] < source.min_score
    weak, strong = boxes[is_weak], boxes[~is_weak].reset_index(drop=True)
    weak_detections = frames[FRAME_KEY].take(weak["frame_row"].to_numpy()).set_axis(weak.index)
    attributes = strong.pop("attribute").dropna() if "attribute" in strong else pd.Series([], dtype="str")
    return assemble(
        source,
        frames,
        strong,
        states=pd.DataFrame({"box_row": attributes.index, "label": attributes.array}),
        weak_detections=weak_detections.join(weak[["label", "score", "x_m", "y_m", "z_m"]]),
        sequences=rows_in(of.sequences, frames, ["sequence"]),
        images=rows_in(of.images, frames, FRAME_KEY),
    )


def _on_annotated_frames(path: str, own: SceneTables, of: SceneTables) -> SceneTables:
    """Put a table's rows on the frames of ``of``, under that dataset's spelling of their ids."""
    found = frame_rows(own.frames, of.frames)
    _report_unknown_frames(path, _names(own.frames[found < 0]), len(found))
    own, found = own.with_frames(found >= 0), found[found >= 0]
    frames = of.frames.iloc[found].reset_index(drop=True).assign(has_pose=own.frames["has_pose"])
    for group in (EGO_POSE, ["elapsed_s"]):
        if frames[group].isna().all(axis=None):
            frames[group] = own.frames[group]
    spellings = own.frames[["sequence"]].assign(name=frames["sequence"]).drop_duplicates()
    if len(set(found)) < len(found) or spellings["name"].duplicated().any():
        raise UserError(f"{path} spells one sequence or frame in two ways, such as 7 and 007.")

    def respelled(rows: pd.DataFrame) -> pd.DataFrame:
        key = FRAME_KEY if "frame" in rows else ["sequence"]
        frame_row = row_of(rows, own.frames, key)
        return rows.assign(**{column: frames[column].array.take(frame_row) for column in key})

    images = rows_in(of.images, frames, FRAME_KEY)
    contents = ("entities", "observations", "weak_detections", "relations", "properties")
    return SceneTables.of(
        replace(own.source, media_root=(of if len(images) else own).source.media_root),
        sequences=rows_in(of.sequences, frames, ["sequence"]),
        frames=frames.iloc[np.argsort(found)],
        images=images if len(images) else respelled(own.images),
        **{name: respelled(getattr(own, name)) for name in contents},
    )


def _names(frames: pd.DataFrame) -> list[str]:
    return (frames["sequence"] + "/" + frames["frame"]).tolist()


def _report_unknown_frames(path: Path | str, unknown: list[str], total: int) -> None:
    """Warn of the frames that the annotated dataset lacks, or refuse if it lacks all ``total``."""
    annotated = f"the dataset named by {option('of')}"
    if unknown and len(unknown) == total:
        raise UserError(f"None of the {total:,} frames in {path} is in {annotated} (first: {unknown[0]}).")
    warn_of(f"Of {total:,} frames, those that {annotated} lacks are left out", unknown)
