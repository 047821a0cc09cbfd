"""The five real datasets in one store, asked by SPARQL for values counted from the files with pandas."""

import io

import pandas as pd
import pytest
from pyproj import Geod

from tests.stores import driving_store  # noqa: F401

FRAME = "?frame a dso:FrameScene ; dso:inDataset ?dataset ."
TRACKED = "?entity dso:inDataset ?dataset ; dso:trackId ?id ."
OBJECT_CLASS = "?frame dso:includesType ?class . { SELECT ?class { ?class rdfs:subClassOf* dso:Object } }"
PATTERNS = {
    "sequences": ("?s", "?s a dso:SequenceScene ; dso:inDataset ?dataset"),
    "frames": ("?frame", FRAME),
    "objects": ("?entity", TRACKED),
    "boxes": ("?box", f"{TRACKED} ?box dso:ofEntity ?entity"),
    "classes": ("?class", f"{TRACKED} ?entity a ?class"),
    "pairs": ("*", f"{FRAME} {OBJECT_CLASS}"),
    "located": ("?frame", f"{FRAME} ?frame dso:hasLocation ?place"),
    "nights": ("?s", "?s dso:inDataset ?dataset ; dso:sequenceIncludesType dso:Night"),
}
PATTERNS |= {
    name: ("?frame", f"{FRAME} ?frame dso:includesType/rdfs:subClassOf* dso:{name}")
    for name in ("Car", "Pedestrian", "Bicycle", "Child")
}
EXPECTED = {
    "nuscenes": {
        "sequences": 10,
        "frames": 404,
        "objects": 911,
        "boxes": 18_538,
        "classes": 18,
        "pairs": 2_354,
    }
    | {"Car": 404, "Pedestrian": 324, "Bicycle": 148, "Child": 26, "located": 82, "nights": 3},
    "lyft": {"frames": 1, "boxes": 4},
    "pandaset": {"frames": 80, "objects": 98},
    "kitti": {
        "sequences": 21,
        "frames": 8_008,
        "boxes": 47_262,
        "objects": 917,
        "pairs": 15_543,
        "Car": 6_486,
    },
    "av2": {"frames": 156, "boxes": 12_078, "objects": 146, "pairs": 1_398},
}


@pytest.fixture
def ask(cli, driving_store):  # noqa: F811
    return lambda query: pd.read_csv(
        io.StringIO(cli("query", query, "--store", driving_store, "--format", "csv").out)
    )


@pytest.fixture
def count(ask):
    def counted(dataset, what, pattern):
        return ask(
            f'SELECT (COUNT(DISTINCT {what}) AS ?n) {{ ?dataset rdfs:label "{dataset}" . {pattern} }}'
        )["n"][0]

    return counted


@pytest.mark.parametrize("dataset", EXPECTED)
def test_counts(count, dataset):
    assert {name: count(dataset, *PATTERNS[name]) for name in EXPECTED[dataset]} == EXPECTED[dataset]


def test_pandaset_rows_uuids_and_labels_can_be_recovered(ask, count):
    def siblings(key):
        return count(
            "pandaset", "?v", f'{TRACKED} ?entity dso:hasProperty [ dso:key "{key}" ; dso:value ?v ]'
        )

    merged = ask('SELECT ?v { ?property dso:key "merged_cuboids" ; dso:value ?v }')["v"].sum()
    assert count("pandaset", *PATTERNS["boxes"]) + merged == 9_365
    assert count("pandaset", *PATTERNS["objects"]) + siblings("sibling_id") == 128
    assert count("pandaset", *PATTERNS["classes"]) + siblings("sibling_label") == 10


def test_the_first_position_of_scene_0655(ask):
    place = ask("""SELECT ?lat ?lon { ?s rdfs:label "scene-0655" ; dso:hasPart ?frame .
        ?frame dso:frameIndex 0 ; dso:hasLocation [ dso:latitude ?lat ; dso:longitude ?lon ] }""")
    assert Geod(ellps="WGS84").inv(place["lon"][0], place["lat"][0], -71.03631, 42.34463)[2] < 5


def test_one_query_over_all_five_multiplies_no_count(ask, real_data):
    found = ask("""SELECT ?name (COUNT(*) AS ?frames) {
        { SELECT DISTINCT ?frame { ?c rdfs:subClassOf* dso:Pedestrian . ?frame dso:includesType ?c } }
        { SELECT DISTINCT ?frame {
            { ?c rdfs:subClassOf* dso:Bicycle } UNION { ?c rdfs:subClassOf* dso:Cyclist }
            ?frame dso:includesType ?c } }
        ?frame dso:inDataset ?dataset . ?dataset rdfs:label ?name
        } GROUP BY ?name""")

    def with_both(frames, labels, walkers, riders):
        return len(set(frames[labels.isin(walkers)]) & set(frames[labels.isin(riders)]))

    files = (real_data / "kitti/training/label_02").glob("*.txt")
    kitti = pd.concat(pd.read_csv(file, sep=" ", header=None).assign(name=file.stem) for file in files)
    av2 = pd.read_feather(next(real_data.glob("av2/*/*/annotations.feather")))
    # Lyft's frame has cars only, and PandaSet's one Bicycle is the forward lidar's name for a motorcycle.
    assert dict(found.values) == {
        "nuscenes": 145,
        "kitti": with_both(kitti["name"] + kitti[0].astype(str), kitti[2], ["Pedestrian"], ["Cyclist"]),
        "av2": with_both(av2["timestamp_ns"], av2["category"], ["PEDESTRIAN"], ["BICYCLE", "BICYCLIST"]),
    }
