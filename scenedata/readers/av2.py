"""The Argoverse 2 sensor dataset. Its timestamps are no real dates, so they give order and duration only."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.dataset import dataset
from pyproj import Proj

from scenedata.errors import UserError
from scenedata.readers.driving import geometry
from scenedata.readers.driving.assemble import assemble, images_of, in_groups, read_sequences
from scenedata.readers.driving.files import by_name, check_size, find_folders
from scenedata.readers.driving.notes import Notes
from scenedata.tables import SceneTables, Source

LICENCE = "CC BY-NC-SA 4.0"
MAX_ROWS = 1_000_000
"""Of one file. A crowded log has about 50,000 boxes."""
CITIES = {  # name, UTM zone, and the origin's latitude and longitude
    "ATX": ("Austin", 14, 30.27464237939507, -97.7404457407424),
    "DTW": ("Detroit", 17, 42.29993066912924, -83.17555750783717),
    "MIA": ("Miami", 17, 25.77452579915163, -80.19656914449405),
    "PAO": ("Palo Alto", 10, 37.416065, -122.13571963362166),
    "PIT": ("Pittsburgh", 17, 40.44177902989321, -80.01294377242584),
    "WDC": ("Washington, D.C.", 18, 38.889377, -77.0355047439081),
}

_ANNOTATIONS, _POSES = "annotations.feather", "city_SE3_egovehicle.feather"
_PLACE, _TURN = ["tx_m", "ty_m", "tz_m"], ["qw", "qx", "qy", "qz"]
_SIZE = ["length_m", "width_m", "height_m"]
_POSE_TYPES = {"timestamp_ns": pa.int64()} | dict.fromkeys(_PLACE + _TURN, pa.float64())
_BOX_TYPES = (
    _POSE_TYPES | dict.fromkeys(_SIZE, pa.float64()) | dict.fromkeys(["track_uuid", "category"], pa.string())
)
_SWEEP_NS = 100_000_000


def read(path: Path, group: dict[str, Path] | None = None, *, min_points: int = 0) -> SceneTables:
    """Read the dataset's root, a split or one log. ``min_points`` drops boxes with fewer lidar points."""
    source = Source(str(path.resolve()), str(path.resolve()), LICENCE, "av2")
    return read_sequences("Argoverse 2 logs", group or _logs(path), partial(_log, source, min_points))


def groups(path: Path, **_: object) -> list[dict[str, Path]]:
    """The logs, in groups that :func:`read` takes."""
    return in_groups(_logs(path))


def _logs(path: Path) -> dict[str, Path]:
    logs = by_name(find_folders(path, [_ANNOTATIONS, _POSES], depth=4))
    if not logs:
        raise UserError(f"{path} holds no Argoverse 2 sensor log (a folder with {_ANNOTATIONS}).")
    return logs


def _log(source: Source, min_points: int, name: str, folder: Path, notes: Notes) -> SceneTables | None:
    box_types = _BOX_TYPES | ({"num_interior_pts": pa.int64()} if min_points else {})
    rows, poses = _table(folder / _ANNOTATIONS, box_types), _table(folder / _POSES, _POSE_TYPES)
    notes.add(f"Logs without {_ANNOTATIONS}, as in the test split: {{}}", rows.empty, first=name)
    notes.add(f"Logs without {_POSES}, so without a position: {{}}", poses.empty, first=name)
    poses = poses.drop_duplicates("timestamp_ns").set_index("timestamp_ns").sort_index()
    times_ns = np.union1d(rows["timestamp_ns"], _files_by_time(folder / "sensors/lidar", ".feather").index)
    if not len(times_ns):
        # With neither boxes nor sweeps, a pose is taken at the lidar's rate.
        times_ns = poses.index[~(poses.index // _SWEEP_NS).duplicated()].to_numpy()
    if not len(times_ns):
        return None

    city = next(
        (code for file in folder.glob("map/*.json") for code in re.findall(r"_([A-Z]{3})_city", file.name)),
        "",
    )
    frames = pd.DataFrame(
        {
            "sequence": name,
            "frame": times_ns.astype(str),
            "frame_index": range(len(times_ns)),
            "elapsed_s": (times_ns - times_ns[0]) / 1e9,
            "has_pose": True,  # boxes are given relative to the ego vehicle
        }
    )
    if city not in CITIES:
        notes.add("Logs whose map file names no known city, so without a position: {}", first=name)
    elif len(poses):
        frames = frames.assign(
            **_on_earth(poses.reindex(times_ns, method="nearest", tolerance=_SWEEP_NS), city)
        )
        notes.add(
            "Frames without an ego pose, so without a position: {}", frames["lat"].isna().sum(), first=name
        )

    if min_points:
        notes.add("Boxes under --min-points, left out: {}", (rows["num_interior_pts"] < min_points).sum())
        rows = rows[rows["num_interior_pts"] >= min_points]
    columns = {"track_uuid": "track", "category": "label", "tx_m": "x_m", "ty_m": "y_m", "tz_m": "z_m"}
    boxes = (
        rows[[*columns, *_SIZE]]
        .rename(columns=columns)
        .assign(
            frame_row=np.searchsorted(times_ns, rows["timestamp_ns"]),
            yaw_rad=geometry.yaw_rad(geometry.forward(rows[_TURN].to_numpy())),
        )
    )
    paths = {}
    for camera in sorted(folder.glob("sensors/cameras/*/")):
        nearest = _files_by_time(camera, ".jpg").reindex(times_ns, method="nearest", tolerance=_SWEEP_NS)
        paths[camera.name] = (f"{camera.relative_to(source.path).as_posix()}/" + nearest).array
    notes.add("Logs without sensors/cameras, so without image paths: {}", not paths, first=name)
    sequences = pd.DataFrame({"sequence": [name], "place": CITIES[city][0] if city in CITIES else None})
    return assemble(source, frames, boxes, sequences=sequences, images=images_of(frames, paths))


def _table(path: Path, types: dict[str, pa.DataType]) -> pd.DataFrame:
    """The named columns of a Feather file, or no rows if it is absent."""
    schema = pa.schema(types)
    if not path.exists():
        return schema.empty_table().to_pandas()
    check_size(path)
    try:
        file = dataset(path, format="feather")
        for name in types:
            if name not in file.schema.names:
                raise UserError(f"{path} has no column {name!r}.")
        if file.count_rows() > MAX_ROWS:  # read from the headers, before anything is unpacked
            raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
        table = file.to_table(list(types))
        table.validate(full=True)
        table = table.cast(schema)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is cut off or is not an Argoverse 2 Feather file: {error}") from None
    for name in types:
        if table[name].null_count:
            raise UserError(f"{path}: column {name!r} has empty values.")
    return table.to_pandas()


def _files_by_time(folder: Path, ending: str) -> pd.Series:
    """File names by the timestamp that they spell."""
    files = [file for file in folder.glob(f"*{ending}") if re.fullmatch(r"[0-9]{1,18}", file.stem)]
    names = {int(file.stem): file.name for file in files}
    return pd.Series(names.values(), index=pd.Index(names, dtype="int64"), dtype="str").sort_index()


def _on_earth(poses: pd.DataFrame, city: str) -> dict[str, np.ndarray]:
    """City coordinates are UTM offsets from the city's origin."""
    _, zone, origin_lat, origin_lon = CITIES[city]
    utm = Proj(proj="utm", zone=zone, ellps="WGS84")
    east_m, north_m = utm(origin_lon, origin_lat)
    lon, lat = utm(east_m + poses["tx_m"].to_numpy(), north_m + poses["ty_m"].to_numpy(), inverse=True)
    # The grid's north is up to 1.5 degrees off true north in these cities.
    grid_rad = np.radians(utm.get_factors(origin_lon, origin_lat).meridian_convergence)
    yaw_rad = geometry.yaw_rad(geometry.forward(poses[_TURN].to_numpy()))
    return {"lat": lat, "lon": lon, "heading_deg": geometry.heading_deg(yaw_rad - grid_rad)}
