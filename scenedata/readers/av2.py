"""The reader of Argoverse 2 Sensor. Its timestamps are not real dates, so give only order and duration."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.dataset import dataset
from pyproj import Proj

from scenedata.errors import UserError
from scenedata.files import check_file
from scenedata.omissions import warn_of
from scenedata.options import option
from scenedata.readers.driving import geometry
from scenedata.readers.driving.assemble import assemble, images_of
from scenedata.readers.driving.sequences import find_sequences, in_groups, read_sequences
from scenedata.tables import SceneTables, Source

LICENCE = "CC BY-NC-SA 4.0"
MAX_ROWS = 1_000_000
"""The limit on one Feather file. A crowded log has about 50,000 boxes."""
CITIES = {  # name, UTM zone, and the origin's latitude and longitude
    "ATX": ("Austin", 14, 30.27464237939507, -97.7404457407424),
    "DTW": ("Detroit", 17, 42.29993066912924, -83.17555750783717),
    "MIA": ("Miami", 17, 25.77452579915163, -80.19656914449405),
    "PAO": ("Palo Alto", 10, 37.416065, -122.13571963362166),
    "PIT": ("Pittsburgh", 17, 40.44177902989321, -80.01294377242584),
    "WDC": ("Washington, D.C.", 18, 38.889377, -77.0355047439081),
}

_ANNOTATIONS, _POSES = "annotations.feather", "city_SE3_egovehicle.feather"
_POSITION, _ROTATION = ["tx_m", "ty_m", "tz_m"], ["qw", "qx", "qy", "qz"]
_SIZE = ["length_m", "width_m", "height_m"]
_POSE_TYPES = {"timestamp_ns": pa.int64()} | dict.fromkeys(_POSITION + _ROTATION, pa.float64())
_BOX_TYPES = (
    _POSE_TYPES | dict.fromkeys(_SIZE, pa.float64()) | dict.fromkeys(["track_uuid", "category"], pa.string())
)
_POINTS = "num_interior_pts"
_SWEEP_NS = 100_000_000  # the lidar turns ten times a second


def read(path: Path, group: dict[str, Path] | None = None, *, min_points: int = 0) -> SceneTables:
    """Read the dataset's root, a split or one log. ``min_points`` drops boxes with fewer lidar points."""
    source = Source(str(path.resolve()), str(path.resolve()), LICENCE, "av2")
    logs = group or _find_logs(path)
    return read_sequences("Argoverse 2 logs", logs, partial(_read_log, source, min_points))


def groups(path: Path, **_: object) -> list[dict[str, Path]]:
    """The logs, in groups that :func:`read` takes."""
    return in_groups(_find_logs(path))


def _find_logs(path: Path) -> dict[str, Path]:
    expected = f"Argoverse 2 sensor log (a folder with {_ANNOTATIONS})"
    return find_sequences(path, [_ANNOTATIONS, _POSES], expected, depth=4)


def _read_log(source: Source, min_points: int, name: str, folder: Path) -> SceneTables | None:
    rows = _read_feather(folder / _ANNOTATIONS, _BOX_TYPES, optional={_POINTS: pa.float64()})
    poses = _read_feather(folder / _POSES, _POSE_TYPES)
    warn_of(f"Logs without {_ANNOTATIONS}, as in the test split", rows.empty, first=name)
    warn_of(f"Logs without {_POSES}, so without a position", poses.empty, first=name)
    poses = poses.drop_duplicates("timestamp_ns").set_index("timestamp_ns").sort_index()
    times_ns = np.union1d(rows["timestamp_ns"], _files_by_time(folder / "sensors/lidar", ".feather").index)
    if not len(times_ns):
        # A log with neither boxes nor lidar sweeps gets its frames from its poses, at the lidar's rate.
        times_ns = poses.index[~(poses.index // _SWEEP_NS).duplicated()].to_numpy()
    if not len(times_ns):
        return None

    codes = (code for file in folder.glob("map/*.json") for code in re.findall("_([A-Z]{3})_city", file.name))
    city = next(codes, "")
    frames = pd.DataFrame(
        {
            "sequence": name,
            "frame": times_ns.astype(str),
            "frame_index": range(len(times_ns)),
            "elapsed_s": (times_ns - times_ns[0]) / 1e9,
            "has_pose": True,  # boxes are given relative to the ego vehicle
        }
    )
    nearest_poses = poses.reindex(times_ns, method="nearest", tolerance=_SWEEP_NS)
    frames = frames.assign(**geometry.ego_columns(nearest_poses[_POSITION + _ROTATION].to_numpy()))
    if city not in CITIES:
        warn_of("Logs whose map file names no known city, so without a position", first=name)
    elif len(poses):
        frames = frames.assign(**_geographic(frames, city))
        warn_of("Frames without an ego pose, so without a position", frames["lat"].isna().sum(), first=name)

    rows["points"] = rows[_POINTS].where(rows[_POINTS] >= 0) if _POINTS in rows else np.nan
    if min_points:
        warn_of(f"Logs without point counts, so unchanged by {option('min_points')}", _POINTS not in rows)
        sparse = rows["points"] < min_points
        warn_of(f"Boxes under {option('min_points')}, left out", sparse.sum())
        rows = rows[~sparse]
    columns = {"track_uuid": "track", "category": "label", "tx_m": "x_m", "ty_m": "y_m", "tz_m": "z_m"}
    boxes = rows[[*columns, *_SIZE, "points"]].rename(columns=columns)
    boxes["frame_row"] = np.searchsorted(times_ns, rows["timestamp_ns"])
    boxes["yaw_rad"] = geometry.yaw_rad(geometry.forward(rows[_ROTATION].to_numpy()))
    paths = {}
    for camera in sorted(folder.glob("sensors/cameras/*/")):
        nearest = _files_by_time(camera, ".jpg").reindex(times_ns, method="nearest", tolerance=_SWEEP_NS)
        paths[camera.name] = (f"{camera.relative_to(source.path).as_posix()}/" + nearest).array
    warn_of("Logs without sensors/cameras, so without image paths", not paths, first=name)
    sequences = pd.DataFrame({"sequence": [name], "place": CITIES[city][0] if city in CITIES else None})
    return assemble(source, frames, boxes, sequences=sequences, images=images_of(frames, paths))


def _read_feather(
    path: Path, types: dict[str, pa.DataType], optional: dict[str, pa.DataType] | None = None
) -> pd.DataFrame:
    """A Feather file's columns ``types``, and any of ``optional``; no rows if it is absent."""
    wanted = types | (optional or {})
    if not path.exists():
        return pa.schema(wanted).empty_table().to_pandas()
    check_file(path)
    try:
        file = dataset(path, format="feather")
        for name in types:
            if name not in file.schema.names:
                raise UserError(f"{path} has no column {name!r}.")
        if file.count_rows() > MAX_ROWS:  # read from the headers, before anything is unpacked
            raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
        schema = pa.schema({name: kind for name, kind in wanted.items() if name in file.schema.names})
        table = file.to_table(schema.names)
        table.validate(full=True)
        table = table.cast(schema)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is cut off or is not an Argoverse 2 Feather file: {error}") from None
    for name in types:
        if table[name].null_count:
            raise UserError(f"{path}: column {name!r} has empty values.")
    return table.to_pandas()


def _files_by_time(folder: Path, ending: str) -> pd.Series:
    """The names of a folder's files, indexed by the timestamp in ns that each is named after."""
    files = [file for file in folder.glob(f"*{ending}") if re.fullmatch(r"[0-9]{1,18}", file.stem)]
    names = {int(file.stem): file.name for file in files}
    return pd.Series(names.values(), index=pd.Index(names, dtype="int64"), dtype="str").sort_index()


def _geographic(frames: pd.DataFrame, city: str) -> dict[str, np.ndarray]:
    """``lat``, ``lon`` and ``heading_deg`` of ego poses, which are UTM offsets from the city's origin."""
    x_m, y_m, yaw_rad = frames[["ego_x_m", "ego_y_m", "ego_yaw_rad"]].to_numpy().T
    _, zone, origin_lat, origin_lon = CITIES[city]
    utm = Proj(proj="utm", zone=zone, ellps="WGS84")
    east_m, north_m = utm(origin_lon, origin_lat)
    lon, lat = utm(east_m + x_m, north_m + y_m, inverse=True)
    # The grid's north is up to 1.5 degrees off true north in these cities.
    grid_rad = np.radians(utm.get_factors(origin_lon, origin_lat).meridian_convergence)
    return {"lat": lat, "lon": lon, "heading_deg": geometry.heading_deg(yaw_rad - grid_rad)}
