import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from scenedata.errors import UserError
from scenedata.readers import detections, table
from scenedata.tables import EGO_POSE

EGO = ["ego_x", "ego_y", "ego_z", "ego_yaw"]
BOX = ["x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad"]
# Each thing's place and velocity a frame, from where the vehicle starts and as it then faces.
THINGS = {"parked": (14 + 4j, 0), "cone": (25 - 3j, 0), "lead": (12, 2), "oncoming": (60 + 3.5j, -1.5)}


def drive(start=0j, heading=0.0, frames=16, turn=0.02, things=THINGS):
    """One synthetic drive as two tables: with its boxes in the vehicle's frame, and in the world's."""
    ego_yaw = heading + turn * np.arange(frames)
    ego = start + np.cumsum(2 * np.exp(1j * (ego_yaw - turn / 2))) - 2 * np.exp(1j * (heading - turn / 2))
    vehicle, world = [], []
    for frame, (at, facing) in enumerate(zip(ego, ego_yaw, strict=True)):
        for name, (first, velocity) in things.items():
            place = start + (first + velocity * frame) * np.exp(1j * heading)
            yaw = heading + np.angle(velocity)
            row = {"sequence": "s", "frame": frame, "label": "car", "id": name, "length": 4.0, "width": 2.0}
            row |= {"height": 1.5, "ego_x": at.real, "ego_y": at.imag, "ego_z": 30.0, "ego_yaw": facing}
            x, y, _ = Rotation.from_euler("z", -facing).apply([(place - at).real, (place - at).imag, 0])
            vehicle.append(row | {"x": x, "y": y, "z": 0.75, "yaw": yaw - facing})
            world.append(row | {"x": place.real, "y": place.imag, "z": 30.75, "yaw": yaw})
    return pd.DataFrame(vehicle), pd.DataFrame(world)


def assert_boxes(found, vehicle):
    boxes = found.observations
    assert boxes[BOX[:-1]].to_numpy() == pytest.approx(
        vehicle[[c[:-2] for c in BOX[:-1]]].to_numpy(), abs=1e-6
    )
    assert np.exp(1j * boxes["yaw_rad"].to_numpy()) == pytest.approx(np.exp(1j * vehicle["yaw"].to_numpy()))


def one_frame(**columns):
    return pd.DataFrame(
        {"sequence": "s", "frame": 0, "label": "car"} | {k: np.ravel(v) for k, v in columns.items()}
    )


def headings_deg(path):
    path = np.asarray(path, complex)
    rows = pd.DataFrame({"sequence": "s", "frame": range(len(path)), "ego_x": path.real, "ego_y": path.imag})
    return np.degrees(table.read(rows).frames["ego_yaw_rad"].to_numpy())


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.sampled_from([0j, 6 - 9j, 70 + 40j, 456_000 + 5_429_000j]), st.floats(-3, 3), st.booleans())
def test_a_drive_gives_the_same_boxes_in_either_frame_and_either_unit(start, heading, degrees):
    vehicle, world = drive(start, heading)
    for rows in (vehicle, world):
        if degrees:
            rows = rows.assign(yaw=np.degrees(rows["yaw"]), ego_yaw=np.degrees(rows["ego_yaw"]))
        found = table.read(rows)
        assert_boxes(found, vehicle)
        poses = vehicle.drop_duplicates("frame")[EGO].to_numpy()
        assert np.exp(1j * found.frames[EGO_POSE].to_numpy()) == pytest.approx(np.exp(1j * poses))


@pytest.mark.parametrize(
    ("turn", "write"),
    [
        (0.005, lambda rows: rows.assign(ego_yaw=np.degrees(rows["ego_yaw"]))),  # never over 5 degrees
        (0.02, lambda rows: rows.assign(ego_yaw=rows["ego_yaw"] + 6 * np.pi)),
        (0.02, lambda rows: rows.assign(ego_yaw=90 - np.degrees(rows["ego_yaw"]))),
        (0.02, lambda rows: rows.assign(yaw=np.degrees(rows["yaw"]).astype(str) + "°")),
        (0.02, lambda rows: rows.assign(**{key: rows[key].mask(rows["frame"].duplicated()) for key in EGO})),
    ],
    ids=["small degrees", "unwrapped radians", "compass", "degree signs", "first row only"],
)
def test_poses_as_people_write_them(turn, write):
    vehicle, world = drive(500 + 0j, turn=turn)
    assert_boxes(table.read(write(world)), vehicle)


def test_a_quaternion_tilts_the_boxes():
    tilt = Rotation.from_euler("zy", [1.0, 0.1])
    x, y, z = tilt.apply([20, 3, 1]) + np.array([500, 600, 0])
    rotation = dict(zip(["ego_qx", "ego_qy", "ego_qz", "ego_qw"], tilt.as_quat(), strict=True))
    found = table.read(one_frame(x=x, y=y, z=z, ego_x=500, ego_y=600, ego_z=0, **rotation))
    assert found.observations[BOX[:3]].to_numpy()[0] == pytest.approx([20, 3, 1])


def test_a_real_doubt_names_the_option_that_settles_it():
    # A car that leads at 40 m, or one that stands at 40 m.
    rows = drive(frames=6, turn=0, things={"lead": (40, 2)})[0]
    with pytest.raises(UserError, match="coordinates='vehicle' or coordinates='world'"):
        table.read(rows)
    assert list(table.read(rows, coordinates="vehicle").observations["x_m"]) == [40] * 6
    assert list(table.read(rows, coordinates="world").observations["x_m"]) == [40, 38, 36, 34, 32, 30]


def test_the_vehicle_does_not_drive_through_the_car_that_it_follows():
    rows = drive(turn=0, things={"lead": (12, 2)})[0]
    assert_boxes(table.read(rows), rows)


def test_a_frame_without_a_pose_gives_its_world_boxes_no_place():
    world = drive(500 + 0j)[1]
    world.loc[world["frame"] == 3, EGO] = np.nan
    found = table.read(world)
    assert list(found.frames.index[~found.frames["has_pose"]]) == [3]
    assert set(found.observations["frame"][found.observations["x_m"].isna()]) == {"3"}


@pytest.mark.parametrize("start", [0j, 900 + 0j])
@pytest.mark.parametrize("own_columns", [[], ["ego_x", "ego_y"]])
def test_detections_use_the_poses_of_the_annotated_dataset(start, own_columns):
    vehicle, world = drive(start, 1.0)
    of = table.read(world)
    for rows in (vehicle, world):
        rows = rows.drop(columns=[key for key in EGO if key not in own_columns]).assign(score=0.9)
        found = detections.read(rows, of=of)
        assert_boxes(found, vehicle)
        assert found.frames[EGO_POSE].equals(of.frames[EGO_POSE])


def test_heading_follows_the_path_through_stops_and_reversing():
    north = 1j * np.r_[np.zeros(30), 1:40, np.full(50, 40), 39:34:-1, 36:80]
    noise = np.random.default_rng(0).normal(0, 0.02, (len(north), 2)) @ [1, 1j]
    assert headings_deg(north) == pytest.approx(np.full(len(north), 90))
    assert headings_deg(north + noise) == pytest.approx(np.full(len(north), 90), abs=5)
    assert headings_deg(np.r_[0:-6:-1, -4:30]) == pytest.approx(np.zeros(40))  # backs out first
    around = np.linspace(0, 3, 60)
    assert headings_deg(-20j * np.exp(1j * around))[1:-1] == pytest.approx(np.degrees(around[1:-1]), abs=0.1)


def test_lat_and_lon_serve_for_a_path_and_leave_boxes_in_the_vehicles_frame():
    # At 45 degrees, a degree of latitude is 111,132 m and one of longitude 78,847 m.
    steps = np.arange(5) * 1e-4
    north = pd.DataFrame({"sequence": "n", "frame": range(5), "lat": 45 + steps, "lon": 7.0})
    west = pd.DataFrame({"sequence": "w", "frame": range(5), "lat": 45.0, "lon": 7 - steps})
    found = table.read(pd.concat([north, west]).assign(label="car", x=20, y=4))
    ends = found.frames.iloc[[4, 9]]
    assert ends[EGO_POSE[:2]].to_numpy() == pytest.approx(np.array([[0, 44.453], [-31.539, 0]]), abs=1e-3)
    assert np.abs(ends["ego_yaw_rad"].to_numpy()) == pytest.approx([np.pi / 2, np.pi], abs=1e-4)
    assert set(found.observations["x_m"]) == {20}


def test_a_path_needs_no_label_but_a_list_of_objects_does():
    path = pd.DataFrame({"sequence": "s", "frame": [0, 1], "ego_x": [0, 5], "ego_y": 0})
    assert (len(table.read(path).frames), len(table.read(path).entities)) == (2, 0)
    for objects in (path.assign(category="car"), pd.concat([path, path]), path[["sequence", "frame"]]):
        with pytest.raises(UserError, match="no column 'label'"):
            table.read(objects)


def test_sight_is_read_from_numbers_and_words_stay_properties():
    rows = one_frame(
        occluded=[True, False], points=["1,200", "-1"], visibility=["poor", "good"], length=["long", "short"]
    )
    found = table.read(rows.assign(x=9, y=1))
    seen = found.observations[["occluded", "points", "visibility", "length_m"]].fillna(-9)
    assert seen.to_numpy().tolist() == [[1, 1200, -9, -9], [0, -9, -9, -9]]
    assert set(found.properties["key"]) == {"occluded", "visibility", "length"}


def test_what_boxes_and_poses_hold_is_no_property():
    rows = drive()[0].assign(occluded=1, colour="red")
    assert set(table.read(rows).properties["key"]) == {"colour"}
    short = rows.rename(columns={"length": "l", "width": "w", "height": "h"})
    assert set(table.read(short).properties["key"]) == {"colour"}
    boxless = table.read(rows.drop(columns=["x", "y", "z"]))
    assert set(boxless.properties["key"]) == {"length", "width", "height", "yaw", "occluded", "colour"}


CORNERS = [[600, 300, 680, 500], [4, 20, 34, 30]]


@pytest.mark.parametrize(
    ("headers", "values", "corners"),
    [
        ("x y w h", [[600, 300, 80, 200], [4, 20, 30, 10]], CORNERS),
        ("x y width height", [[600, 300, 80, 200], [4, 20, 30, 10]], CORNERS),
        ("xmin ymin xmax ymax", CORNERS, CORNERS),
        ("x y x1 y1 x2 y2", [[640, 400, *CORNERS[0]], [19, 25, *CORNERS[1]]], CORNERS),
        ("bb_left bb_top bb_width bb_height", [[600, 300, 80, 200], [4, 20, 30, 10]], CORNERS),
        ("x_center y_center width height", [[640, 400, 80, 200], [19, 25, 30, 10]], CORNERS),
        ("bbox", [["[600, 300, 80, 200]"], ["[4, 20, 30, 10]"]], CORNERS),
        ("x y w h", [[60, 50, 40, 30], [90, 70, 20, 20]], []),  # corners or centres
        ("x y w h", [[0.5, 0.4, 0.1, 0.2], [0.1, 0.9, 0.05, 0.1]], []),
    ],
)
def test_pixels_are_never_metres(headers, values, corners):
    found = table.read(one_frame(**dict(zip(headers.split(), zip(*values, strict=True), strict=True))))
    assert found.observations[BOX].isna().all(axis=None)
    assert not found.frames["has_pose"].any()
    assert found.observations.filter(like="_px").dropna().to_numpy().tolist() == corners


@pytest.mark.parametrize(
    "beside", [{"l": 12, "w": 2.5, "h": 3}, {"w": 2, "h": 1.5}, {"width": [1920] * 2, "height": [1080] * 2}]
)
def test_metres_stay_metres_beside_sizes(beside):
    found = table.read(one_frame(x=[10, 20], y=[1, 2]).assign(**beside)).observations
    assert list(found["x_m"]) == [10, 20]
    assert list(found["width_m"].dropna()) == ([2.5, 2.5] if "l" in beside else [])


@pytest.mark.parametrize("place", [(640, 360), (0.5, 0.25), (456_000, 5_429_000)])
def test_places_that_cannot_be_metres_from_the_vehicle_are_refused(place):
    rows = one_frame(x=place[0], y=place[1])
    with pytest.raises(UserError, match=r"add the vehicle's ego_x.*columns=.*coordinates='vehicle'"):
        table.read(rows)
    assert table.read(rows, coordinates="vehicle").observations["x_m"][0] == place[0]
