from dataclasses import replace

import numpy as np
import pytest
import shapely

from scenedata.motion.footprints import Footprints
from scenedata.motion.kinematics import smooth
from scenedata.motion.pairs import find_pairs
from scenedata.motion.sightings import identify, sight
from scenedata.motion.thresholds import Thresholds
from scenedata.tables import Source
from tests.scenedata.motion.scenes import (
    KINDS,
    Recording,
    at_speeds,
    drive,
    events,
    on_road,
    sidestep,
    straight,
    told,
)

EGO, STILL = straight(0, 10), straight(0, 0)
CUTS = ("CutIn", "CutOut")
NEAR = ["ego NearMiss {}", "{} NearMiss ego"]


def bend(route):
    return on_road(route, 40, 150, 90)


def corner(route):
    return on_road(route, 70, 12, 90)


def cases(**named):
    """Each case is the recording vehicle's route, the objects' routes, and the events expected."""
    return pytest.mark.parametrize(("ego", "objects", "expected"), named.values(), ids=named)


@cases(
    ahead=(EGO, {"car": straight(20, 10)}, ["ego Following car"]),
    behind=(EGO, {"car": straight(-20, 10)}, ["car Following ego"]),
    only_the_nearest=(EGO, {"car": straight(12, 10), "car2": straight(26, 10)}, ["ego Following car"]),
    round_a_corner=(corner(EGO), {"car": corner(straight(20, 10))}, ["ego Following car"]),
    next_lane=(bend(EGO), {"car": bend(straight(20 + 3.5j, 10))}, []),
    far_ahead=(EGO, {"car": straight(50, 10)}, []),
    standing_queue=(STILL, {"car": straight(8, 0)}, []),
)
def test_following(how, ego, objects, expected):
    assert told(drive(ego, objects, how, seconds=11), "Following") == expected


@cases(
    meeting=(EGO, {"car": straight(120 + 3.5j, -10)}, ["car Oncoming ego", "ego Oncoming car"]),
    in_a_bend=(bend(EGO), {"car": bend(straight(160 + 3.5j, -10))}, ["car Oncoming ego", "ego Oncoming car"]),
    while_we_wait=(STILL, {"car": straight(70 + 3.5j, -10)}, ["car Oncoming ego"]),
    another_street=(EGO, {"car": straight(120 + 25j, -10)}, []),
    overtaken=(EGO, {"car": straight(30 + 3.5j, 3)}, []),
    across=(EGO, {"car": straight(70 + 40j, -10j)}, []),
)
def test_oncoming(how, ego, objects, expected):
    assert told(drive(ego, objects, how), "Oncoming") == expected


def test_a_parked_row_that_faces_us_is_passed_and_nothing_else(how):
    row = {f"car{n}": straight(30 + 7 * n + 3j, 0) for n in range(6)}
    found = told(drive(EGO, row, how, yaws=dict.fromkeys(row, np.pi)))
    assert found == [
        *(f"{car} Stationary" for car in row),
        "ego Moving",
        *(f"ego Passing {car}" for car in row),
    ]


@cases(
    we_overtake=(EGO, {"bike": straight(30 - 2.5j, 5)}, ["ego Passing bike"]),
    overtaken=(EGO, {"car": straight(-25 + 3.5j, 14)}, ["car Passing ego"]),
    fast=(straight(0, 25), {"car": straight(100 - 3j, 0)}, ["ego Passing car"]),
    in_a_bend=(bend(EGO), {"car": bend(straight(35 - 3.5j, 5))}, ["ego Passing car"]),
    others=(STILL, {"bike": straight(20j, 4), "car": straight(25 + 18j, 0)}, ["bike Passing car"]),
    abreast=(EGO, {"car": straight(3.5j, 10)}, []),
    never_ahead=(EGO, {"car": at_speeds([3, 5], [6, 10], start=20 + 3.5j)}, []),
    meeting=(EGO, {"car": straight(120 + 3.5j, -10)}, []),
    far_aside=(EGO, {"car": straight(60 + 9j, 0)}, []),
)
def test_passing(how, ego, objects, expected):
    assert told(drive(ego, objects, how), "Passing") == expected


def test_a_camera_that_loses_a_car_alongside_still_sees_it_passed():
    tables = drive(EGO, {"car": straight(60 - 3j, 0)})
    in_view = replace(tables, observations=tables.observations.query("x_m > 3").reset_index(drop=True))
    assert told(in_view, "Passing") == ["ego Passing car"]
    assert told(tables.with_frames(tables.frames["elapsed_s"].to_numpy() < 5.7), "Passing") == []


CUTTER = sidestep(straight(12 + 3.5j, 11), -3.5, 4, 8)
PULLING_OUT = sidestep(at_speeds([4, 9], [0, 8], start=66 - 2.4j), 2.4, 4.5, 7.5)


def from_side_road(t):
    """North at 5 m/s, then right, to go along the x axis from 77 m on, after 6.5 s."""
    return 70 - 28.5j + 1j * on_road(straight(0, 5), 21.5, 7, -90)(t)


@cases(
    cut_in=(EGO, {"car": CUTTER}, ["car CutIn ego"]),
    abrupt=(EGO, {"car": sidestep(straight(12 - 3.5j, 10), 3.5, 5, 7)}, ["car CutIn ego"]),
    at_the_end_of_the_log=(EGO, {"car": sidestep(straight(25 + 3.5j, 10), -3.5, 10, 13)}, ["car CutIn ego"]),
    in_a_bend=(on_road(EGO, -50, 300, 90), {"car": on_road(CUTTER, -50, 300, 90)}, ["car CutIn ego"]),
    at_motorway_speed=(
        straight(0, 30),
        {"car": sidestep(straight(45 + 3.5j, 30), -3.5, 4, 8)},
        ["car CutIn ego"],
    ),
    from_a_parking_place=(at_speeds([4, 7], [10, 6]), {"car": PULLING_OUT}, ["car CutIn ego"]),
    from_a_side_road=(at_speeds([4, 7], [10, 5]), {"car": from_side_road}, ["car CutIn ego"]),
    turns_in_while_we_wait=(straight(55, 0), {"car": from_side_road}, []),
    turns_into_the_next_lane=(at_speeds([4, 7], [10, 5], start=-3.5j), {"car": from_side_road}, []),
    cuts_our_corner=(corner(straight(0, 7)), {"car": on_road(straight(15, 7), 60, 22, 90)}, []),
    cut_out=(EGO, {"car": sidestep(straight(20, 10), 3.5, 4, 8)}, ["car CutOut ego"]),
    we_cut_in=(sidestep(EGO, 3.5, 4, 8), {"car": straight(-15 + 3.5j, 10)}, ["ego CutIn car"]),
    we_join_its_lane=(sidestep(EGO, 3.5, 5, 9), {"car": straight(20 + 3.5j, 10)}, []),
    we_leave_its_lane=(sidestep(EGO, 3.5, 5, 9), {"car": straight(20, 10)}, []),
    we_turn_off=(corner(EGO), {"car": straight(20, 10)}, []),
    we_turn_in_behind_it=(corner(EGO), {"car": straight(82 - 50j, 10j)}, []),
    it_bends_after_our_log_ends=(EGO, {"car": on_road(straight(30, 10), 142, 80, 90)}, []),
    it_takes_a_fork=(EGO, {"car": on_road(straight(20, 10), 60, 100, 5)}, []),
    next_lane_in_a_bend=(bend(EGO), {"car": bend(straight(20 + 3.5j, 10))}, []),
    far_ahead=(EGO, {"car": sidestep(straight(50 + 3.5j, 10), -3.5, 4, 8)}, []),
    behind_us=(EGO, {"car": sidestep(straight(-15 + 3.5j, 10), -3.5, 4, 8)}, []),
)
def test_cuts(how, ego, objects, expected):
    assert told(drive(ego, objects, how), *CUTS) == expected


@cases(
    while_we_wait=(STILL, {"person": straight(10 - 8j, 1.4j)}, ["person CrossingPath ego"]),
    cross_traffic=(STILL, {"car": straight(15 + 70j, -12j)}, ["car CrossingPath ego"]),
    we_cross=(EGO, {"car": straight(60 - 55j, 6j)}, ["ego CrossingPath car"]),
    where_we_turn=(corner(EGO), {"person": straight(73.6 + 16j, 1.4)}, ["person CrossingPath ego"]),
    on_the_pavement=(bend(EGO), {"person": bend(straight(80 - 3.5j, 1.4))}, []),
    stops_at_the_kerb=(STILL, {"person": sidestep(straight(10 - 8j, 0), 5, 1, 7)}, []),
    behind_us=(STILL, {"person": straight(-10 - 8j, 1.4j)}, []),
    far_ahead=(STILL, {"person": straight(50 - 8j, 1.4j)}, []),
    turns_off=(EGO, {"car": corner(straight(25, 10))}, []),
)
def test_crossing(how, ego, objects, expected):
    assert told(drive(ego, objects, how), "CrossingPath") == expected


@cases(
    late_braking=(at_speeds([4, 6], [12, 0]), {"car": straight(67, 0)}, NEAR),
    late_swerve=(sidestep(straight(0, 14), 3, 4.4, 5.4), {"car": straight(76, 0)}, NEAR),
    head_on=(at_speeds([4, 6], [10, 0]), {"car": lambda t: 107 - at_speeds([4, 6], [10, 0])(t)}, NEAR),
    just_across=(EGO, {"bike": straight(66 - 30j, 5j)}, NEAR),
    close_pass=(EGO, {"bike": straight(20 - 1.6j, 4)}, NEAR),
    slow_close_pass=(straight(0, 4), {"person": straight(30 - 1.7j, 0)}, []),
    slow_bike_in_a_crowd=(STILL, {"bike": straight(-25 + 9j, 4), "person": straight(0.8 + 1j, 1.4j)}, []),
    gentle_stop=(at_speeds([2, 10], [12, 0]), {"car": straight(80, 0)}, []),
    early_lane_change=(sidestep(EGO, 3.5, 2, 6), {"car": straight(80, 0)}, []),
    well_across=(EGO, {"bike": straight(66 - 20j, 5j)}, []),
    wide_pass=(EGO, {"bike": straight(20 - 2.8j, 4)}, []),
    parked_in_a_bend=(corner(straight(0, 7)), {"car": corner(straight(80 - 3.2j, 0))}, []),
    meeting=(bend(EGO), {"car": bend(straight(160 + 2.8j, -10))}, []),
    a_false_box_driven_through=(EGO, {"person": straight(60, 0)}, []),
)
def test_near_misses(how, ego, objects, expected):
    assert told(drive(ego, objects, how), "NearMiss") == sorted(text.format(*objects) for text in expected)


def test_a_near_miss_between_two_others_has_its_extremes():
    objects = {"car": at_speeds([4, 6], [12, 0], start=-45 + 10j), "person": straight(19.55 + 10j, 0)}
    found = events(drive(straight(10, 0), objects), "NearMiss")
    assert sorted(found["track"]) == ["car", "person"] == sorted(found["other_track"])
    # The car stops 2 m short, braking at 6 m/s²: the time to collision is least at sqrt(2 · 2 / 6) s.
    assert list(found["ttc_s"]) == pytest.approx([0.82, 0.82], abs=0.08)
    assert list(found["gap_m"]) == pytest.approx([2, 2], abs=0.2)


def test_gaps_allow_for_kittis_gps_unit_being_left_of_the_centre_line():
    tables = drive(EGO, {"car": straight(120 + 2j, -10), "car2": straight(30 - 3j, 0)})
    kitti = replace(tables, source=Source(vocabulary="kitti"), frames=tables.frames.assign(pose_x_m=-0.32))
    plain_m, kitti_m = (
        events(t, "Passing", "Oncoming").groupby("event")["gap_m"].min() for t in (tables, kitti)
    )
    assert dict(plain_m) == pytest.approx({"Oncoming": 0.175, "Passing": 1.175}, abs=0.01)
    assert dict(kitti_m) == pytest.approx({"Oncoming": 0.495, "Passing": 0.855}, abs=0.01)


def test_gaps_and_collision_times_agree_with_shapely():
    random = np.random.default_rng(0)

    def scattered():
        centre, velocity = random.normal(0, 4, (2, 300, 2)) @ [1, 1j]
        return Footprints(
            centre, np.exp(7j * random.random(300)), velocity, *random.uniform(0.5, 6, (2, 300))
        )

    def outlines(boxes):
        unit = np.array([[1, 1, -1, -1], [1, -1, -1, 1]])[..., None] / 2
        corners = (boxes.centre + boxes.heading * (unit[0] * boxes.length_m + 1j * unit[1] * boxes.width_m)).T
        return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))

    one, two = scattered(), scattered()
    assert one.gap_m(two) == pytest.approx(shapely.distance(outlines(one), outlines(two)))
    times_s = np.arange(0, 3, 0.02)
    touch = np.array([shapely.intersects(outlines(one.after(t)), outlines(two.after(t))) for t in times_s])
    met, ttc_s = touch.any(axis=0), one.ttc_s(two)
    assert ttc_s[met] == pytest.approx(times_s[touch.argmax(axis=0)][met], abs=0.02)
    assert met.sum() > 50 and (ttc_s[~met] < 2.9).sum() <= 1  # A graze can fall between two of the times.


def test_a_frame_of_a_thousand_objects_has_few_pairs():
    tables = drive(EGO, {"car": EGO}, Recording(2), seconds=2)
    names = np.char.add("car", np.arange(1000).astype(str))
    rows = tables.observations.loc[tables.observations.index.repeat(1000)].reset_index(drop=True)
    number = rows.index % 1000
    rows = rows.assign(entity=names[number], x_m=number // 25 * 10.0, y_m=number % 25 * 4.0 + 4)
    entities = tables.entities.loc[[0] * 1000].assign(entity=names, track=names)
    tables = replace(tables, entities=entities, observations=rows)
    seen, _ = sight(tables, identify(tables, KINDS), np.ones(5, bool))
    pairs = find_pairs(smooth(seen, Thresholds.read()), Thresholds.read())
    assert 10_000 < len(pairs.vehicle) / 5 < 20_000
