"""`find` on small synthetic tables, against answers worked by hand or with pandas."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdflib.plugins.sparql import prepareQuery

import scenekg
from kg.search import plan
from kg.search.request import Search
from scenekg.api.search import find_query
from tests.small_stores import store_run, write

TOWN = """sequence,frame,label,id,x,y,time,lat,lon,Weather,colour
a,8,car,c1,3,4,2024-05-01T12:00:00+02:00,49.0,8.4,Rainy,red
a,8,adult,p1,1,0,2024-05-01T12:00:00+02:00,49.0,8.4,Rainy,
a,8,child,p2,30,0,2024-05-01T12:00:00+02:00,49.0,8.4,Rainy,
a,9,car,c1,5,12,2024-05-01T12:00:01+02:00,49.1,8.5,clear,red
a,10,bus,b1,8,15,2024-05-01T12:00:02+02:00,49.2,8.6,clear,blue
a,11,car,c1,8,15,2024-05-01T12:00:03+02:00,,,,red
b,0,cyclist,r1,6,8,2024-05-01T01:00:00+02:00,49.0,8.4,rain,
b,1,,,,,2024-05-01T01:00:01+02:00,49.0,8.4,rain,
"""
COUNTS = """sequence,frame,label,count
s,0,car,4
s,0,rider,2
s,0,bike,1
s,1,rider,1
s,1,motor,1
s,2,bike,3
s,2,fork lift,1
"""


@pytest.fixture
def graph(tmp_path):
    store = scenekg.open(tmp_path / "scenekg-store")
    store.load("table", write(tmp_path / "town.csv", TOWN))
    store.load("table", write(tmp_path / "counts.csv", COUNTS))
    return store


def hits(graph, **options):
    return " ".join(f"{row.sequence}{row.frame}" for row in graph.find(**options).itertuples())


def test_conditions_give_the_frames_worked_by_hand(graph):
    for options, expected in [
        ({}, "s0 s1 s2 a8 a9 a10 a11 b0 b1"),
        ({"with_": "Car"}, "s0 a8 a9 a11"),
        ({"with_": "dso:Vehicle", "without": "car"}, "s1 s2 a10"),
        ({"with_": "Car:within=5"}, "a8"),
        ({"with_": "dso:Car:min=4"}, "s0"),
        ({"with_": "Pedestrian:min=2"}, "a8"),
        ({"with_": "Pedestrian:min=2,within=29"}, ""),
        ({"with_": "Pedestrian:within=30m,min=2"}, "a8"),
        ({"without": "Car:within=13"}, "a10 a11 b0 b1"),
        ({"with_": "Cyclist"}, "s0 b0"),
        ({"with_": "Cyclist:min=2"}, ""),
        ({"with_": "Motorcyclist"}, "s1"),
        ({"with_": "Fork Lift"}, "s2"),
        ({"night": True}, "b0 b1"),
        ({"night": False}, "a8 a9 a10"),
        ({"where": "weather=rain"}, "a8 b0 b1"),
        ({"where": {"Colour": "RED", "weather": "clear"}}, "a9"),
        ({"datasets": "town", "sequences": "b"}, "b0 b1"),
        ({"datasets": "town", "per_sequence": 2, "limit": 3}, "a8 a10 b0"),
    ]:
        assert hits(graph, **options) == expected, options


def test_frames_that_cannot_answer_are_counted(graph, cli):
    said = cli("find", "--without", "Bus:within=5", "--night", "--where", "weather=rain").err
    assert "Left out 3 frames without an ego pose or positions, so without distances: counts: 3 of 3." in said
    assert "Left out 4 frames of unknown light" in said
    assert "Left out 4 frames without a value for 'weather': counts: 3 of 3, town: 1 of 6." in said
    unmapped = cli("find", "--without", "Crossing", "--format", "csv")
    assert unmapped.out == "dataset,sequence,frame\n"
    assert "Left out 9 frames without map data" in unmapped.err


def test_an_empty_result_says_what_each_condition_finds(graph, cli):
    said = cli("find", "--with", "Bus", "--with", "Tram", "--where", "colour=bleu").err
    assert "any Bus: 1." in said
    assert "any Tram: 0." in said
    assert "Did you mean 'blue'?" in said


def test_counting_by_distance_leaves_out_a_dataset_without_boxes(graph, cli, tmp_path):
    graph.load("table", tmp_path / "town.csv", name="light", boxes=False)
    assert hits(graph, datasets="light", with_="Car:within=5") == "a8"
    outcome = cli("find", "--dataset", "light", "--without", "Pedestrian:within=40,min=2", "--format", "json")
    assert json.loads(outcome.out) == []
    assert "--no-boxes: light: 6 of 6" in outcome.err


def test_clips_and_geojson(graph, cli):
    clips = graph.find(with_="Car", datasets="town", clips=True)
    assert clips.to_numpy().tolist() == [["town", "a", "8", "9", 2], ["town", "a", "11", "11", 1]]
    printed = cli("find", "--with", "Car", "--dataset", "town", "--clips", "--format", "geojson")
    line, unplaced = json.loads(printed.out)["features"]
    assert line["geometry"] == {"type": "LineString", "coordinates": [[8.4, 49.0], [8.5, 49.1]]}
    assert (unplaced["geometry"], unplaced["properties"]["frame"]) == (None, "11")
    assert graph.find(with_="Bus", positions=True)[["lat", "lon"]].to_numpy().tolist() == [[49.2, 8.6]]


def test_a_clip_runs_through_the_frames_that_a_thinned_load_kept(graph, tmp_path):
    graph.load("table", tmp_path / "town.csv", name="thin", every_s=2)
    clips = graph.find(with_="Vehicle", datasets="thin", clips=True)
    assert clips[["frame", "last_frame", "frames"]].to_numpy().tolist() == [["8", "10", 2]]


def test_predictions_count_only_when_asked_for_or_accepted(graph):
    rows = [("a", "9", "Bus", 0.9), ("b", "1", "Bus", 0.4)]
    run = store_run(graph, "town", rows)
    store_run(graph, "town", rows)
    assert hits(graph, with_="Bus") == "a10"
    assert hits(graph, with_="Bus", with_predicted=0.5) == "a9 a10"
    assert hits(graph, without="Bus", with_predicted=0.3, datasets="town") == "a8 a11 b0"
    graph.accept(run, min_probability=0.5)
    assert hits(graph, with_="Bus") == "a9 a10"
    for count, expected in [(2, "a9"), (3, "")]:
        assert hits(graph, with_=f"Vehicle:min={count}", with_predicted=0.3, datasets="town") == expected


def test_the_shown_query_is_standard_and_gives_the_same_frames(graph, cli):
    options = [
        "--with",
        "Cyclist:within=10",
        "--without",
        "Pedestrian:min=2",
        "--night",
        "--where",
        "weather=rain",
    ]
    shown = cli("find", *options, "--show-query").out
    prepareQuery(shown)
    assert graph.query(shown).to_numpy().tolist() == [["town", "b", "0", 0]]
    prepareQuery(
        find_query(graph.store, Search(with_="Car:min=2", clips=True, positions=True, with_predicted=0.5))
    )


def test_a_users_text_stays_text(graph, tmp_path):
    odd = 'x" } UNION { ?frame ?p ?o \\u0022\u2028 # SERVICE'
    table = pd.DataFrame({"sequence": odd, "frame": ["0", "1"], "label": "car", "note": [odd, "plain"]})
    table.to_csv(tmp_path / "odd.csv", index=False)
    graph.load("table", tmp_path / "odd.csv", name='o"dd }')
    found = graph.find(where={"note": odd}, sequences=odd, datasets='o"dd }')
    assert found.to_numpy().tolist() == [['o"dd }', odd, "0"]]


def test_mistakes_get_one_message(graph, cli):
    for arguments, message in [
        (["--with", "Cyclsit"], "Did you mean 'Cyclist'?"),
        (["--near", "Crosing"], "Did you mean 'Crossing'?"),
        (["--near", "Car"], "use --with Car:within="),
        (["--with", ""], "Unknown class ''"),
        (["--with", "Car:within=nan"], "within must be a distance"),
        (["--with", "Car:min=0"], "min must be a whole number"),
        (["--with", "Car:max=3"], "is not understood"),
        (["--where", "weather"], "KEY=VALUE"),
        (["--where", "color=red"], "Did you mean 'colour'?"),
        (["--dataset", "twon"], "Did you mean 'town'?"),
        (["--sequence", "z"], "Unknown sequence 'z'"),
        (["--limit", "0"], "at least 1"),
        (["--with-predicted", "50"], "from 0 to 1"),
        (["--missed", "Car"], "needs detections"),
        (["--media-root", "/x"], "go with --images"),
        (["--sheet", "hits.csv"], "a picture's ending: .png"),
        (["--store", "absent"], "There is no store"),
    ]:
        assert message in cli("find", *arguments, status=2).err


def test_searching_does_not_import_pandas(graph):
    script = """
import sys
from scenekg.cli import build_app
def run(command):
    build_app()([*command.split(), "--store", sys.argv[1]], standalone_mode=False)
run("query class-enters")
assert not {"numpy", "pyarrow"} & set(sys.modules)
run("find --with person:min=2 --where weather=rain")
run("find --with Car:colour=red,for=1 --without Moving --then it:ahead=8.. --objects --format geojson")
assert not {"pandas", "rdflib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, graph.path], check=True, capture_output=True)


UNDER = {
    "Car": ["car"],
    "Bus": ["bus", "school bus"],
    "Vehicle": ["car", "bus", "school bus"],
    "Pedestrian": ["adult", "child"],
    "Child": ["child"],
}


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    chance, folder = np.random.default_rng(0), tmp_path_factory.mktemp("traffic")
    boxes = pd.DataFrame(
        {
            "sequence": chance.choice(list("abc"), 300),
            "frame": chance.integers(0, 15, 300).astype(str),
            "label": chance.choice([*UNDER["Vehicle"], *UNDER["Pedestrian"]], 300),
            "x": chance.integers(-12, 12, 300),
            "y": chance.integers(-12, 12, 300),
        }
    )
    boxes.to_csv(folder / "traffic.csv", index=False)
    graph = scenekg.open(folder / "store")
    graph.load("table", folder / "traffic.csv")
    return graph, boxes


WANTED = st.tuples(st.sampled_from(sorted(UNDER)), st.none() | st.integers(0, 15), st.integers(1, 3))


@settings(max_examples=25)
@given(st.lists(WANTED, max_size=2), st.lists(WANTED, max_size=2), st.booleans())
def test_any_search_agrees_with_pandas_from_tables_and_by_sparql(traffic, wanted, unwanted, has_tables):
    graph, boxes = traffic
    frame = boxes["sequence"] + boxes["frame"]

    def meeting(name, within_m, at_least):
        near = np.hypot(boxes["x"], boxes["y"]) <= (np.inf if within_m is None else within_m)
        counts = frame[boxes["label"].isin(UNDER[name]) & near].value_counts()
        return set(counts.index[counts >= at_least])

    def typed(name, within_m, at_least):
        return f"{name}:min={at_least}" + ("" if within_m is None else f",within={within_m}")

    expected = set(frame).intersection(*(meeting(*each) for each in wanted))
    expected = expected.difference(*(meeting(*each) for each in unwanted))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "has_tables", lambda *_: has_tables)
        found = hits(
            graph, with_=[typed(*each) for each in wanted], without=[typed(*each) for each in unwanted]
        )
    assert sorted(found.split()) == sorted(expected)
