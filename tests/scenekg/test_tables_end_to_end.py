import csv
import json

import pytest

import scenekg

ODD = [
    "two words",
    "a/b",
    "../..",
    "say \"hi\" 'x'",
    "<b>&amp;</b>",
    "one\ntwo",
    "cr\r\nlf",
    "自転車",
    "50%\\ #?",
    "NA",
]
SIGHTINGS = """SELECT ?sequence ?frame ?label ?id ?note {
    ?f dso:isPartOf/rdfs:label ?sequence ; rdfs:label ?frame ; dso:includes ?e .
    ?f dso:hasProperty/dso:value ?note .
    ?e a/rdfs:label ?label ; dso:trackId ?id }"""


def count(kg, pattern, what="COUNT(*)"):
    return kg.query(f"SELECT ({what} AS ?n) {{ {pattern} }}")["n"][0]


def loaded(cli, real_data, name):
    assert "New classes" not in cli("load", "table", real_data / "tables" / name).err
    return scenekg.open()


def test_pandaset_counts(cli, real_data):
    kg = loaded(cli, real_data, "pandaset-counts.csv")
    assert count(kg, "?s a dso:SequenceScene") == 83
    assert count(kg, "?f a dso:FrameScene ; dso:hasTime ?time") == 6_640
    assert count(kg, "?f dso:includesType ?class", "COUNT(DISTINCT ?class)") == 27
    assert count(kg, "?f dso:includesType ?class") == 63_055
    assert count(kg, "?p dso:count ?count", "SUM(?count)") == 1_286_142


def test_bdd100k_counts(cli, real_data):
    kg = loaded(cli, real_data, "bdd100k-val-counts.csv")
    assert count(kg, "?s a dso:SequenceScene") == count(kg, "?f a dso:FrameScene") == 10_000
    assert count(kg, "?f dso:includesType ?class", "COUNT(DISTINCT ?class)") == 10
    assert count(kg, "?p dso:count ?count", "SUM(?count)") == 185_526


def test_kitti_detections_and_their_misses(cli, real_data):
    kg = loaded(cli, real_data, "kitti-rrc-detections.csv")
    assert count(kg, "?f a dso:FrameScene") == 8_008
    assert count(kg, "{ ?d a dso:Observation } UNION { ?d a dso:WeakDetection }") == 41_676
    reported = kg.query(
        """SELECT ?sequence ?frame ?label {
            ?f dso:includesType/rdfs:label ?label ; rdfs:label ?frame ; dso:isPartOf/rdfs:label ?sequence }"""
    )
    annotated = {
        (path.stem, row[0], row[2].lower())
        for path in (real_data / "kitti" / "training" / "label_02").iterdir()
        for row in map(str.split, path.read_text().splitlines())
        if row[2] in ("Car", "Pedestrian")
    }
    assert (len(annotated), len(annotated - set(reported.itertuples(index=False, name=None)))) == (9_015, 154)


@pytest.mark.parametrize("ending", [".ttl", ".nt.gz", ".nq", ".trig", ".rdf", ".jsonld"])
def test_odd_text_comes_back_unchanged_and_survives_a_dump(cli, tmp_path, ending):
    with (tmp_path / "odd.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["sequence", "frame", "label", "id", "note"], *([text] * 5 for text in ODD)]
        )
    cli("load", "table", "odd.csv")
    cli("dump", f"all{ending}")
    cli("load", "rdf", f"all{ending}", "--store", "copy")
    for store in ("scenekg-store", "copy"):
        found = scenekg.open(store).query(SIGHTINGS).to_numpy().tolist()
        assert sorted(found) == sorted([text] * 5 for text in ODD)


def test_a_spreadsheet_with_its_own_headers_labels_and_dates(cli, tmp_path):
    text = "Fahrt 1\r\nClip;Bild;Klasse;Score;Zeit\r\n"
    text += "007;3,0;Fußgänger;0,75;01/02/2024 10:00\r\n007;4;CAR;0,9;\r\n"
    (tmp_path / "fahrt.csv").write_bytes(text.encode("cp1252"))
    command = ["load", "table", "fahrt.csv", "--columns", "sequence=Clip,frame=Bild,label=Klasse,time=Zeit"]
    assert "line 3: time '01/02/2024 10:00' is an ambiguous date" in cli(*command, status=2).err
    cli(*command, "--time-format", "dmy", "--label-map", "Fußgänger=Pedestrian")
    query = """SELECT ?frame ?label (STR(?score) AS ?s) (STR(?time) AS ?t) {
        ?box dso:inScene ?f ; dso:ofEntity/a/rdfs:label ?label ; dso:score ?score .
        ?f rdfs:label ?frame ; dso:isPartOf/rdfs:label "007"
        OPTIONAL { ?f dso:hasTime ?time } } ORDER BY ?frame"""
    assert list(csv.reader(cli("query", query, "--format", "csv").out.splitlines()))[1:] == [
        ["3", "pedestrian", "0.75", "2024-02-01T10:00:00"],
        ["4", "car", "0.9", ""],
    ]
    assert json.loads(cli("validate", "--format", "json").out) == []


def test_world_boxes_are_searched_by_distance_and_their_columns_by_text(cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "sequence,frame,label,x,y,length,occluded,ego_x,ego_y,ego_yaw,road\n"
        "e\u0301te\u0301,0,car,412,1105,4.30,1,409,1090,90,alle\u0301e\n"
        "\u00e9t\u00e9,1,car,412,1105,4.4,0,409,1100,90,rue\n",
        encoding="utf-8",
    )
    assert "in the world's frame" in cli("load", "table", "t.csv").err

    def frames(*conditions):
        return [
            row["frame"]
            for row in csv.DictReader(cli("find", *conditions, "--format", "csv").out.splitlines())
        ]

    assert frames("--with", "Car:within=6", "--sequence", "e\u0301te\u0301") == ["1"]
    for where in ("length=4.30", "occluded=1", "road=all\u00e9e", "road=alle\u0301e"):
        assert frames("--where", where) == ["0"]
    assert "Unknown --where key" in cli("find", "--where", "ego_y=1090", status=2).err  # a pose, no property
    cli("load", "table", "t.csv", "--name", "as-written", "--coordinates", "vehicle")
    assert frames("--with", "Car:within=20", "--dataset", "as-written") == []
