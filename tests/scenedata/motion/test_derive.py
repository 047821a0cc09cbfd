from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ontology
from scenedata.motion.derive import derive_motion
from scenedata.motion.names import EVENTS
from scenedata.names import DSO
from scenedata.tables import SceneTables, Source
from tests.scenedata.motion.scenes import (
    KINDS,
    Recording,
    at_speeds,
    drive,
    on_road,
    sidestep,
    straight,
    told,
)

EGO = on_road(straight(0, 9), 90, 15, 90)
STREET = {
    "car": sidestep(straight(12 + 3.5j, 10), -3.5, 2, 5),
    "car2": straight(90 + 3.5j, -8),
    "car3": straight(40 - 3j, 0),
    "car4": at_speeds([4, 6], [12, 1], start=-10 + 12j),
    "person": straight(80 - 9j, 1.4j),
}
MEASURES = ["speed_mps", "acceleration_mps2", "facing"]


def changed(tables, name, **columns):
    return replace(tables, **{name: getattr(tables, name).assign(**columns)})


def states(tables, track):
    found = derive_motion(tables, KINDS).states.merge(tables.frames[["frame", "elapsed_s"]])
    return found[found["track"] == track]


def test_every_event_is_a_class_of_the_ontology():
    assert {ontology.entity_classes()[DSO + event].kind for event in EVENTS} == {"event"}


def test_speed_and_acceleration_are_the_worlds(how):
    car = states(drive(EGO, {"car": at_speeds([0, 14], [3, 17], start=8j)}, how), "car").query(
        "1 < elapsed_s < 10"
    )
    assert np.abs(car["speed_mps"] - 3 - car["elapsed_s"]).max() < 0.5
    assert np.abs(car["acceleration_mps2"] - 1).mean() < 0.25
    assert np.abs(car["world_y_m"] - 8).max() < 0.3 and np.abs(car["heading_rad"]).max() < 0.15


def test_the_vehicles_own_motion_needs_only_its_path(how):
    tables = drive(at_speeds([0, 14], [16, 2]), how=how)
    motion = derive_motion(tables, {})
    assert list(motion.ego["speed_mps"]) == pytest.approx(list(16 - tables.frames["elapsed_s"]), abs=0.15)
    assert motion.ego["acceleration_mps2"].median() == pytest.approx(-1, abs=0.02)
    assert set(motion.unjudged["cause"]) == {"no boxes"}


@pytest.mark.parametrize("rate_hz", [2, 10])
def test_parked_cars_stand_through_a_detectors_noise_and_flips(rate_hz):
    row = {f"car{n}": straight(4 * n - 9j, 0) for n in range(30)}
    motion = derive_motion(drive(EGO, row, Recording(rate_hz, 0.4, detector=True)), KINDS)
    assert set(motion.events["event"][~motion.events["is_ego"]]) == {"Stationary"}
    assert (motion.states[["speed_mps", "acceleration_mps2"]] == 0).all(axis=None)
    assert np.cos(motion.states["heading_rad"]).min() > 0.8


def test_a_gap_an_outlier_and_a_change_of_label_leave_one_steady_track(how):
    tables = drive(EGO, {"car": straight(-8j, 8)}, how)
    rows = tables.observations.merge(tables.frames[["frame", "elapsed_s"]]).query("not 4.3 < elapsed_s < 5.7")
    rows.loc[rows.index[rows["elapsed_s"] > 2][0], "x_m"] += 3
    rows.loc[rows["elapsed_s"] > 8, "entity"] = "van"
    entities = pd.concat([tables.entities, tables.entities.assign(entity="van", label="van")])
    tables = replace(
        tables, observations=rows.drop(columns="elapsed_s").reset_index(drop=True), entities=entities
    )
    assert [text for text in told(tables) if text.startswith("car")] == ["car Moving"]
    assert np.abs(states(tables, "car")["speed_mps"] - 8).median() < 0.2


def test_an_id_that_passes_to_the_next_parked_car_is_no_movement(how):
    tables = drive(EGO, {"car": lambda t: 30 + 9j + 6 * (t > 7.2)}, how, yaws={"car": 0})
    assert {text for text in told(tables) if text.startswith("car")} == {"car Stationary"}


def test_facing_is_compared_with_the_vehicle_even_without_poses():
    objects = {f"car{n}": straight(20 * n + 9j, 0) for n in range(3)}
    tables = drive(straight(0, 5j), objects, yaws={"car0": 1.4, "car1": -1.4, "car2": 0.2})
    for version in (tables, changed(tables, "frames", ego_x_m=np.nan)):
        facing = derive_motion(version, KINDS).states.groupby("track")["facing"].unique()
        assert list(map(list, facing)) == [["same"], ["opposite"], ["across"]]


def test_boxes_without_sizes_yaws_or_ids_give_the_same_events():
    tables = drive(EGO, STREET)
    expected = told(tables)
    assert {"car CutIn ego", "car4 HardBraking", "person CrossingPath ego", "ego LeftTurn"} <= set(expected)
    bare = changed(tables, "observations", yaw_rad=np.nan, length_m=np.nan, width_m=np.nan)
    assert told(bare) == expected
    assert (
        states(bare, "car3")["facing"].isna().all() and states(bare, "car2")["facing"].iloc[0] == "opposite"
    )
    rows = tables.observations.assign(entity=tables.observations.index.astype(str))
    entities = rows[["sequence", "entity"]].assign(label=tables.observations["entity"].str.rstrip("234"))
    unlinked = SceneTables.of(Source(), frames=tables.frames, entities=entities, observations=rows)
    assert sorted(text.split()[1] for text in told(unlinked)) == sorted(text.split()[1] for text in expected)


def test_frames_that_cannot_be_judged_have_a_cause_and_no_speed():
    tables = drive(EGO, {"car": straight(8j, 8)})
    tables.frames.loc[3, "elapsed_s"] = tables.frames.loc[5, "ego_yaw_rad"] = np.nan
    tables.observations.loc[7, "x_m"] = np.nan
    motion = derive_motion(replace(tables, observations=tables.observations.drop(140)), KINDS)
    assert motion.unjudged[["frame", "cause"]].values.tolist() == [
        ["3", "no time"],
        ["5", "no pose"],
        ["7", "no boxes"],
    ]
    assert list(np.flatnonzero(motion.states["speed_mps"].isna())) == [3, 5, 7]
    assert list(np.flatnonzero(motion.ego["speed_mps"].isna())) == [3, 5]


def test_one_box_neither_moves_nor_stands():
    tables = drive(EGO, {"car": straight(8j, 8)})
    tables = replace(tables, observations=tables.observations[:1])
    assert told(tables, "Moving", "Stationary") == ["ego Moving"]
    assert states(tables, "car")["speed_mps"].isna().all()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.complex_numbers(max_magnitude=6e6), st.floats(-7, 7), st.sampled_from([2, 10]), st.integers(0, 99))
def test_shifting_or_turning_the_world_changes_nothing(shift, angle, rate_hz, seed):
    tables = drive(EGO, STREET, Recording(rate_hz, 0.1, detector=True, seed=seed))
    frames = tables.frames
    place = (frames["ego_x_m"] + 1j * frames["ego_y_m"]).to_numpy() * np.exp(1j * angle) + shift
    moved = changed(
        tables, "frames", ego_x_m=place.real, ego_y_m=place.imag, ego_yaw_rad=frames["ego_yaw_rad"] + angle
    )
    before, after = derive_motion(tables, KINDS), derive_motion(moved, KINDS)
    pd.testing.assert_frame_equal(before.events, after.events, atol=1e-4, rtol=1e-4)
    pd.testing.assert_frame_equal(before.states[MEASURES], after.states[MEASURES], atol=1e-4)


def test_neither_other_sequences_nor_the_order_of_rows_change_a_result(how):
    tables = drive(EGO, STREET, how)
    other = drive(straight(3, 7), STREET, Recording(5, 0.3), sequence="other")
    both = SceneTables.concat([other, tables])
    both = replace(
        both, observations=both.observations.sample(frac=1, random_state=0), frames=both.frames[::-1]
    )
    key = ["start_s", "event", "track", "other_track"]
    alone, together = (derive_motion(t, KINDS).events.query("sequence == 's'") for t in (tables, both))
    pd.testing.assert_frame_equal(*(found.sort_values(key, ignore_index=True) for found in (alone, together)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.02, 0.3, 1]), st.sampled_from([0, 1e-4, 1, 1e4]))
@pytest.mark.filterwarnings("error")
def test_damaged_tables_give_well_formed_results(seed, kept, time_scale):
    random, tables = np.random.default_rng(seed), DAMAGED.with_frames(np.arange(29) < seed % 30)
    frames, rows = tables.frames.copy(), tables.observations.sample(frac=kept, random_state=seed)
    frames["elapsed_s"] *= time_scale
    for table, columns in (
        (frames, ["elapsed_s", "ego_x_m", "ego_yaw_rad"]),
        (rows, ["x_m", "yaw_rad", "length_m"]),
    ):
        table.loc[random.random(len(table)) < 0.2, random.choice(columns)] = random.choice(
            [np.nan, 0, 1e7, -5]
        )
    motion = derive_motion(replace(tables, frames=frames, observations=pd.concat([rows, rows[:3]])), KINDS)
    assert len(motion.ego) == len(frames) and len(motion.states) == len(rows) + len(rows[:3])
    assert (motion.events["start_s"] <= motion.events["end_s"]).all()
    assert np.isfinite(motion.events["top_speed_mps"]).all()
    assert not motion.events["frame"].isin(frames["frame"][frames["elapsed_s"].isna()]).any()


DAMAGED = drive(EGO, STREET, Recording(2))
