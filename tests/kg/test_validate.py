import csv
import io
import shutil

import pandas as pd
import pyshacl
import pytest
import rdflib
from rdflib import RDF, SH

import ontology
import scenekg
from kg.store.manifest import DEFAULT_BASE
from kg.validate.validation import validate
from scenedata.names import DSO, INCLUDES_TYPE, PREFIXES, compact
from scenedata.runs import Run
from scenekg.api.runs import stored

needs_java = pytest.mark.skipif(shutil.which("java") is None, reason="the reasoner needs Java")

TABLE = """sequence,frame,label,id,score,time,lat,lon,image,x,y,weather
a,0,Car,1,0.9,2024-05-01T10:00:00Z,48.1,8.4,0.png,5,1,rain
a,0,Child,2,0.8,2024-05-01T10:00:00Z,48.1,8.4,0.png,9,-2,rain
a,1,Car,1,0.9,2024-05-01T10:00:01Z,48.1,8.4,1.png,6,1,dry
a,1,Ufo,,0.2,2024-05-01T10:00:01Z,48.1,8.4,1.png,6,1,dry
a,2,,,,2024-05-01T10:00:02Z,48.1,8.4,2.png,,,dry
b,0,Bus,1,0.7,2024-05-02T10:00:00Z,48.2,8.5,3.png,20,0,dry
"""
DATA = f"{DEFAULT_BASE}log"
FRAME, NEXT, OTHER = (f"<{DATA}/frame/{path}>" for path in ("a/0", "a/1", "b/0"))
CAR, BOX = f"<{DATA}/entity/a/1>", f"<{DATA}/observation/a/0/1>"
PREDICTION = f"a dso:Prediction ; rdf:subject {FRAME} ; rdf:predicate dso:includesType ; rdf:object dso:Bus"

# Turtle that breaks a shape, and the property and the problem that must be reported.
PLANTED = [
    ("<urn:lone> a dso:FrameScene .", "dso:isPartOf", "needs at least 1 value"),
    ("[] a dso:Observation .", "dso:ofEntity", "needs at least 1 value"),
    (f"{NEXT} dso:frameIndex 7 .", "dso:frameIndex", "may have at most 1 value"),
    (f"{BOX} dso:width -1e0 .", "dso:width", "must be at least 0"),
    (f'{BOX} dso:length "long"^^xsd:double .', "dso:length", "must be a valid xsd:double"),
    (
        f'<{DATA}/sequence/b> dso:endTime "2024-02-30T00:00:00Z"^^xsd:dateTime .',
        "dso:endTime",
        "must be a valid",
    ),
    ("<urn:place> dso:latitude 91e0 ; dso:longitude 8e0 .", "dso:latitude", "must be at most 90"),
    (f"{FRAME} dso:includes <urn:untyped> .", "dso:includes", "must be a dso:Entity"),
    (f"{FRAME} dso:includes [ a dso:Dog ] .", "dso:includes", "not in its dataset"),
    (f"{FRAME} dso:includesType dso:Image .", "dso:includesType", "under dso:Entity"),
    (f"{OTHER} dso:occursBefore {FRAME} .", "dso:occursBefore", "later frame"),
    (f"{CAR} a dso:Child .", "rdf:type", "contradicts"),
    ("[] a dso:Bus, dso:Rain .", "rdf:type", "contradicts"),
    (
        f"<urn:box> a dso:Observation ; dso:inScene {OTHER} ; dso:ofEntity {CAR} .",
        "dso:ofEntity",
        "not included",
    ),
    (f"<urn:guess> {PREDICTION} ; dso:probability 1.5e0 .", "dso:probability", "must be at most 1"),
    (f"<urn:thing> dso:hasParticipant {CAR} .", "", "must be a dso:Event"),
]


def load_turtle(kg, text, name="added"):
    path = kg.path.parent / f"{name}.ttl"
    path.write_text("".join(f"@prefix {prefix}: <{iri}> .\n" for prefix, iri in PREFIXES.items()) + text)
    kg.load("rdf", path)


def with_table(folder, text=TABLE):
    (folder / "log.csv").write_text(text)
    kg = scenekg.open(folder / "scenekg-store")
    kg.load("table", folder / "log.csv")
    return kg


@pytest.fixture
def kg(tmp_path):
    return with_table(tmp_path)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    kg = with_table(tmp_path_factory.mktemp("broken"))
    load_turtle(kg, "\n".join(text for text, _, _ in PLANTED))
    return kg, validate(kg.store)


def test_a_table_its_predictions_and_background_knowledge_pass(kg, cli):
    guess = {"subject": FRAME[1:-1], "predicate": INCLUDES_TYPE, "object": DSO + "Bus", "probability": 0.7}
    run = stored(
        pd.DataFrame(), Run(pd.DataFrame([guess]), datasets=["log"], model="m", data_checksum="c", seed=0), kg
    ).attrs["run"]
    cli("accept", run, "--min-probability", "0.5")
    load_turtle(kg, "<urn:Tractor> rdfs:subClassOf dso:Vehicle . <urn:mine> a <urn:Tractor> .")
    outcome = cli("validate")
    assert outcome.out == ""
    assert all(text in outcome.err for text in (f"Checking {run}", "Checking added", "No violations"))


@pytest.mark.parametrize(("turtle", "path", "problem"), PLANTED)
def test_a_planted_violation_is_found(broken, turtle, path, problem):
    _, found = broken
    rows = found[(found["property"] == path) & found["problem"].str.contains(problem)]
    subject = "_:" if turtle.startswith("[") else turtle.split()[0][1:-1]
    assert rows["node"].str.startswith(subject).any(), found.to_string()


def test_the_violations_are_those_that_pyshacl_finds_in_the_whole_graph(broken, tmp_path):
    kg, found = broken
    kg.dump(tmp_path / "all.nt")
    shapes = rdflib.Graph()
    for path in ontology.shape_files():
        shapes.parse(path)
    _, report, _ = pyshacl.validate(rdflib.Graph().parse(tmp_path / "all.nt"), shacl_graph=shapes)
    expected = set()
    for result in report.subjects(RDF.type, SH.ValidationResult):
        node, path = report.value(result, SH.focusNode), report.value(result, SH.resultPath)
        expected.add(("_:" if isinstance(node, rdflib.BNode) else str(node), compact(str(path or ""))))
    assert len(expected) > len(PLANTED)
    assert (
        set(zip(found["node"].str.replace("^_:.*", "_:", regex=True), found["property"], strict=True))
        == expected
    )


def test_violations_are_a_table_and_exit_status_1(kg, cli):
    load_turtle(
        kg, "".join(f"<{DATA}/observation/{box}> dso:width -1e0 ." for box in ("a/0/1", "a/1/1", "b/0/1"))
    )
    rows = list(csv.DictReader(io.StringIO(cli("validate", "--format", "csv", status=1).out)))
    assert len(rows) == 3
    assert rows[0] == {
        "dataset": "added",
        "node": BOX[1:-1],
        "property": "dso:width",
        "value": "-1",
        "problem": "must be at least 0",
    }
    assert "Did you mean 'log'" in cli("validate", "--dataset", "lgo", status=2).err


def test_twenty_sequences_are_checked_unless_all_are_asked_for(tmp_path):
    kg = with_table(tmp_path, "sequence,frame,label\n" + "".join(f"{n},0,Car\n" for n in range(50)))
    load_turtle(kg, "".join(f"<{DATA}/frame/{n}/0> dso:frameIndex 9 ." for n in range(50)))
    assert [len(validate(kg.store, ["log"], everything=everything)) for everything in (False, True)] == [
        20,
        50,
    ]


@needs_java
def test_reason_accepts_a_sound_extension_and_follows_no_import(kg, cli):
    load_turtle(
        kg,
        """<urn:mine> a owl:Ontology ; owl:imports <urn:absent> .
        <urn:Tractor> a owl:Class ; rdfs:subClassOf dso:Vehicle,
            [ a owl:Restriction ; owl:onProperty dso:isParticipantOf ; owl:someValuesFrom dso:Moving ] .
        <urn:one> a <urn:Tractor> ; <urn:built> "2020-01-01"^^xsd:date ."""
        f"{FRAME} dso:includesType <urn:Tractor> .",
    )
    assert "consistent" in cli("validate", "--reason").err


@needs_java
@pytest.mark.parametrize(
    ("turtle", "reported"),
    [
        ("<urn:Centaur> rdfs:subClassOf dso:Adult, dso:Dog .", "urn:Centaur.*unsatisfiable"),
        (
            f"<urn:feeds> a owl:ObjectProperty ; rdfs:range dso:Animal . <urn:me> <urn:feeds> {CAR} .",
            "inconsistent",
        ),
    ],
)
def test_reason_finds_what_the_shapes_cannot(kg, turtle, reported):
    load_turtle(kg, turtle)
    found = validate(kg.store, reason=True)
    assert (found["node"] + " " + found["problem"]).str.contains(reported).tolist() == [True]


def test_reason_without_java_is_one_message(kg, cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs Java" in cli("validate", "--reason", status=2).err


@pytest.mark.parametrize("name", ["nuscenes", "lyft", "pandaset", "av2"])
def test_a_real_dataset_passes(real_data, tmp_path, name):
    kg = scenekg.open(tmp_path / "store")
    kg.load(name, real_data / name, every_s=8)
    if name == "nuscenes":
        kg.load("detections", real_data / name / "results_nusc.json", of=name)
    assert validate(kg.store, everything=True).to_dict("records") == []
