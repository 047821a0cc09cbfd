import subprocess
import sys

import pandas as pd
import pytest

import scenekg
from kg.load import writing
from kg.load.daylight import sun_elevation_deg
from scenedata.synthetic.nuscenes import generate
from tests.small_stores import BASE, DSO, STREET, count, files, indexed, recorded, store_run, write


def test_presences_sum_up_a_frame(graph):
    rows = graph.query(
        f"""SELECT ?class ?count ?nearest {{
          ?p dso:presentIn <{BASE}street/frame/a/0> ; dso:ofClass ?class ;
             dso:count ?count ; dso:nearest ?nearest
        }} ORDER BY ?class"""
    )
    assert rows.to_numpy().tolist() == [[DSO + "Car", 2, 5.0], [DSO + "Pedestrian", 1, 1.0]]


def test_rules_give_direct_classes_to_frames_and_sequences(graph):
    assert count(graph, "?f dso:includesType ?c") == 5
    assert count(graph, "?f dso:includesType dso:Vehicle") == 0
    assert count(graph, "?f dso:includesType/rdfs:subClassOf* dso:Vehicle") == 4
    classes = graph.query('SELECT ?c { ?s rdfs:label "a" ; dso:sequenceIncludesType ?c }')["c"]
    assert set(classes) == {DSO + "Car", DSO + "Pedestrian"}


def test_frames_link_forward_within_their_sequence_in_local_time(graph):
    order = graph.query(
        "SELECT ?a ?b { ?x dso:occursBefore ?y ; rdfs:label ?a . ?y dso:occursAfter ?x ; rdfs:label ?b }"
    )
    assert sorted(order.to_numpy().tolist()) == [["0", "1"], ["1", "2"]]
    ends = graph.query('SELECT (STR(?t) AS ?end) { ?s rdfs:label "a" ; dso:endTime ?t }')
    assert list(ends["end"]) == ["2024-05-01T12:00:02+02:00"]


def test_triples_do_not_depend_on_the_load_or_its_grouping(tmp_path, monkeypatch):
    generate(tmp_path / "data", scenes=3)
    first, second = scenekg.open(tmp_path / "first"), scenekg.open(tmp_path / "second")
    first.load("nuscenes", tmp_path / "data")
    monkeypatch.setattr(writing, "_ROWS_PER_GROUP", 10)
    second.load("nuscenes", tmp_path / "data")
    assert indexed(first) == indexed(second) == recorded(first)
    assert count(first, "?o dso:distance ?d") > 100


def test_no_boxes_keeps_presences_and_every_thins(graph, tmp_path):
    graph.load("table", tmp_path / "street.csv", boxes=False, every_s=2)
    assert count(graph, "?o a dso:Observation") == 0
    assert count(graph, "?p dso:nearest ?m") == 4
    assert count(graph, '?a rdfs:label "0" ; dso:occursBefore/rdfs:label "2"') == 1


def test_unknown_labels_mint_one_class_across_letter_cases_and_datasets(cli, graph, tmp_path):
    write(tmp_path / "yard.csv", "sequence,frame,label\ns,0,Zamboni\ns,1,Zamboni\ns,2,ZAMBONI\ns,2,auto\n")
    write(tmp_path / "rink.csv", "sequence,frame,label\ns,0,zamboni\n")
    write(tmp_path / "map.csv", "Label;Class\nAuto;dso:Car\n")
    assert "'Zamboni'" in cli("load", "table", "yard.csv", "--label-map", "map.csv").err
    cli("load", "table", "rink.csv")
    assert count(graph, '?f dso:includesType/rdfs:label "Zamboni"') == 4
    assert count(graph, f"<{BASE}yard/frame/s/2> dso:includesType dso:Car") == 1
    cli("remove", "yard")
    assert count(graph, '?f dso:includesType/rdfs:label "Zamboni"') == 1
    assert (
        "Did you mean 'Car'" in cli("load", "table", "rink.csv", "--label-map", "zamboni=Carr", status=2).err
    )


def test_labels_find_classes_of_a_users_own_ontology(graph, tmp_path):
    own = f"<urn:my:Tug> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <{DSO}Vehicle> ."
    graph.load(
        "rdf",
        write(
            tmp_path / "own.nt", own + '\n<urn:my:Tug> <http://www.w3.org/2000/01/rdf-schema#label> "tug" .'
        ),
    )
    graph.load("table", write(tmp_path / "apron.csv", "sequence,frame,label\ns,0,TUG\n"))
    assert count(graph, "?f dso:includesType <urn:my:Tug>") == 1


def test_the_ontologys_class_wins_a_shared_name_and_an_iri_chooses_another(graph, tmp_path):
    parent = f"<http://www.w3.org/2000/01/rdf-schema#subClassOf> <{DSO}Vehicle> .\n"
    graph.load("rdf", write(tmp_path / "own.nt", f"<urn:a#Car> {parent}<urn:b#Car> {parent}"))
    rows = write(tmp_path / "lot.csv", "sequence,frame,label\ns,0,CAR\ns,1,Old_Timer\n")
    graph.load("table", rows, label_map={"old timer": "urn:a#Car"})
    assert graph.find(with_="car", datasets="lot")["frame"].tolist() == ["0"]
    assert graph.find(with_="<urn:a#Car>", datasets="lot")["frame"].tolist() == ["1"]


def test_loading_again_keeps_or_drops_what_was_derived(cli, graph, tmp_path):
    run = store_run(graph, "street", [("a", "1", "Bus", 0.9)])
    assert "unchanged" in cli("load", "table", "street.csv").err
    assert count(graph, "?p a dso:Prediction") == 1

    accepted = graph.accept(run, min_probability=0.5)
    write(tmp_path / "street.csv", STREET.replace("bus", "truck").replace("pedestrian", "dog"))
    assert accepted in cli("load", "table", "street.csv", status=2).err
    assert run in cli("load", "table", "street.csv", "--replace").err
    assert count(graph, "?p a dso:Prediction") == count(graph, "?f dso:includesType dso:Bus") == 0

    write(tmp_path / "other.csv", STREET)
    assert "--replace" in cli("load", "table", "other.csv", "--name", "street", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["load", "nuscenes", "absent"], "absent"),
        (["load", "nuscene", "."], "Did you mean 'nuscenes'"),
        (["load", "kitti"], "Give the path of the kitti data"),
        (["load", "table", "street.csv", "--name", "a/b"], "slash"),
        (["load", "table", "street.csv", "--version", "1"], "--version does not apply"),
        (["load", "table", "street.csv", "--every", "0"], "positive"),
        (["load", "table", "street.csv", "--base", "http://example.org/"], "cannot change"),
        (["load", "detections", "street.csv", "--name", "d"], "--of"),
        (["load", "rdf", "absent.ttl"], "absent.ttl"),
        (["remove", "stret"], "Did you mean 'street'"),
        (["remove", "ontology"], "Unknown"),
        (["export", "out", "--dataset", "absent"], "Unknown dataset"),
        (["export", "."], "not a scenekg export"),
        (["dump", "out.txt"], ".ttl"),
        (["accept", "run-9", "--min-probability", "0.5"], "Unknown run"),
        (["stats", "--store", "absent"], "no store"),
        (["load", "table", "street.csv", "--store", "."], "not a scenekg store"),
    ],
)
def test_a_mistake_is_one_message_and_changes_nothing(cli, graph, arguments, message):
    before = files(graph.path.parent)
    assert message in cli(*arguments, status=2).err
    assert files(graph.path.parent) == before


def test_a_new_store_takes_a_base(tmp_path):
    graph = scenekg.open(tmp_path / "store", base="https://example.org/fleet")
    graph.load("table", write(tmp_path / "street.csv", STREET))
    assert count(graph, "<https://example.org/fleet/street/frame/a/0> ?p dso:FrameScene") == 1


def test_sun_elevation_at_the_solstice():
    # At 51.48 N the June sun stands 90 - 51.48 + 23.44 degrees high at noon, and 15.08 below at midnight.
    times = pd.Series(pd.to_datetime(["2024-06-20T12:02Z", "2024-06-21T00:02Z"]))
    assert list(sun_elevation_deg(times, 51.48, 0.0)) == pytest.approx([61.96, -15.08], abs=0.1)


def test_night_follows_time_and_position(graph, tmp_path):
    rows = (
        "s,0,car,2024-01-01T13:00Z,1.3,103.8\ns,1,car,2024-01-01T13:01Z,51.5,0\ns,2,car,2024-01-01T13:02Z,,\n"
    )
    graph.load("table", write(tmp_path / "trip.csv", "sequence,frame,label,time,lat,lon\n" + rows))
    nights = graph.query("SELECT ?frame ?night { ?f dso:isNight ?night ; rdfs:label ?frame } ORDER BY ?frame")
    assert nights.to_numpy().tolist() == [["0", True], ["1", False]]


def test_the_module_loads_and_light_commands_stay_light(tmp_path):
    write(tmp_path / "street.csv", STREET)

    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert "torch" not in imported("-m", "kg.load", "table", "street.csv", "--store", "store")
    assert not {"pandas", "numpy", "pyoxigraph", "rich"} & imported("-m", "scenekg", "--help")
    assert not {"pandas", "pyarrow"} & imported("-m", "scenekg", "query", "ASK {}", "--store", "store")
