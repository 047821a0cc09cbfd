"""The named queries for scenarios, on drives that are constructed to hold one each."""

import pytest

import scenekg
from tests.moving_tables import scenarios, street


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    opened = scenekg.open(tmp_path_factory.mktemp("scenarios") / "store")
    opened.load("table", scenarios(), name="scenes")
    opened.load("table", street().drop(columns="time"), name="timeless")
    return opened


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("left-turn-across-traffic", {"sequence": "left turn", "oncoming": 1}),
        ("cut-ins", {"sequence": "cut-in", "track": "car"}),
        ("hard-braking", {"sequence": "stop for a walker", "track": "ego"}),
        ("crossing-ahead", {"sequence": "stop for a walker", "track": "pedestrian"}),
        ("close-passes", {"sequence": "close pass", "track": "ego", "other": "cyclist"}),
    ],
)
def test_each_finds_its_own_scenario_alone(graph, name, expected, caplog):
    assert graph.query(name)[list(expected)].to_dict("records") == [expected]
    assert "Left out 13 frames of timeless, which have no time" in caplog.text


def test_stopping_just_short_of_a_walker_is_a_near_miss(graph):
    found = graph.query("near-misses").set_index("sequence").loc["stop for a walker"]
    assert {found["track"], found["other"]} == {"ego", "pedestrian"} and found["ttc_s"] < 1.5


def test_a_wide_berth_is_no_close_pass(graph):
    assert graph.query("close-passes", {"within": 0.5}).empty
