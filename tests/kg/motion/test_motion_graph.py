"""The graph NAME/motion: what it says, and that it follows its dataset."""

from dataclasses import replace

import pandas as pd
import pytest

import ontology
import scenekg
from kg.motion.kinds import kinds_by_label
from kg.motion.stated import yield_to_source
from scenedata.motion.derive import derive_motion
from scenedata.names import DSO, HAS_PARTICIPANT, local_name
from scenedata.readers import table
from scenedata.tables import typed
from tests.moving_tables import street
from tests.small_stores import count, write

EVENTS = """SELECT ?kind ?actor ?other ?start ?end ?speed {
  ?e a ?kind ; dso:hasActor ?who ; dso:start ?start ; dso:end ?end ; dso:topSpeed ?speed
  OPTIONAL { ?who dso:trackId|dso:linkedTrackId ?id } BIND(COALESCE(?id, "ego") AS ?actor)
  OPTIONAL { ?e dso:hasOtherParty/dso:trackId ?other }
}"""


@pytest.fixture
def graph(tmp_path):
    street().to_csv(tmp_path / "street.csv", index=False)
    opened = scenekg.open(tmp_path / "store")
    opened.load("table", tmp_path / "street.csv")
    return opened


def events(graph):
    rows = graph.query(EVENTS)
    return rows.assign(kind=rows["kind"].map(local_name)).set_index(["kind", "actor"]).sort_index()


def test_events_have_their_parties_ends_and_extremes(graph):
    found = events(graph)
    assert found.loc[("Following", "ego")].tolist() == ["lorry", 0, 6, 10]
    assert found.loc[("Walking", "walker"), "speed"] == 1.5
    assert found.loc[("Stationary", "parked"), "end"] == 6
    assert graph.query("SELECT ?gap { ?e a dso:Following ; dso:leastGap ?gap }")["gap"][0] == pytest.approx(
        14.25, abs=1.5
    )
    assert (
        count(graph, '?box dso:speed 10e0 ; dso:facing "same"')
        == count(graph, "?frame dso:egoSpeed 10e0")
        == 13
    )
    assert count(graph, "?motion a dso:DerivedMotion ; prov:wasDerivedFrom/a dso:Dataset") == 1
    assert graph.validate().empty


def test_derived_events_and_the_ego_are_in_no_frame_count_or_plain_export(graph):
    assert count(graph, "?frame dso:includesType ?class") == count(graph, "?p a dso:Presence") == 3 * 13
    assert not graph.export().nodes["iri"].str.contains("/event/|/ego/").any()
    asked = graph.export(options=scenekg.ExportOptions(with_motion=True))
    frames = asked.presence.groupby(asked.presence["class"].map(local_name)).size()
    assert frames[["Car", "Walking", "Stationary", "Moving"]].tolist() == [13] * 4
    assert "Following" not in frames  # only the recording vehicle follows
    assert asked.nodes["iri"].str.contains("/event/a/Walking/").any()


def test_boxes_without_ids_are_linked(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    graph.load("table", street().drop(columns="id"), name="unlabelled")
    assert graph.query("SELECT DISTINCT ?id { ?entity dso:linkedTrackId ?id }").size == 3
    assert events(graph).loc["Walking", ["start", "end"]].to_numpy().tolist() == [[0, 6]]


def test_a_frame_without_time_says_so(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    graph.load("table", street().drop(columns="time"), name="timeless")
    assert count(graph, '?frame dso:motionUnknownBecause "no time"') == 13
    assert count(graph, "?event dso:hasActor ?actor") == 0


def test_an_append_gives_what_one_load_gives(graph, tmp_path):
    later = street("b", seconds=4).replace({"truck": "tuktuk"})
    later.to_csv(tmp_path / "later.csv", index=False)
    graph.load("table", tmp_path / "later.csv", name="street", append=True)
    whole = scenekg.open(tmp_path / "whole")
    pd.concat([street(), later]).to_csv(tmp_path / "both.csv", index=False)
    whole.load("table", tmp_path / "both.csv", name="street")
    everything = "SELECT * { ?s ?p ?o FILTER(CONTAINS(STR(?s), '/street/')) } ORDER BY ?s ?p ?o"
    assert graph.query(everything).equals(whole.query(everything))


def test_thresholds_last_through_reloads_and_rules_follow_them(graph, tmp_path):
    graph.add_rule(
        write(
            tmp_path / "walkers.rq",
            "CONSTRUCT { ?who a <urn:Walker> } { ?e a dso:Walking ; dso:hasActor ?who }",
        )
    )
    assert count(graph, "?who a <urn:Walker>") == 1
    graph.load("table", tmp_path / "street.csv", thresholds={"moving.running_speed_mps": 1.2})
    assert (count(graph, "?e a dso:Running"), count(graph, "?who a <urn:Walker>")) == (1, 0)
    street(seconds=5).to_csv(tmp_path / "street.csv", index=False)
    graph.load("table", tmp_path / "street.csv")
    assert events(graph).loc[("Running", "walker"), "end"] == 5
    graph.load("table", tmp_path / "street.csv", thresholds={})
    assert (count(graph, "?e a dso:Running"), count(graph, "?who a <urn:Walker>")) == (0, 1)


def test_the_sources_own_word_wins_where_it_has_one():
    tables = table.read(street())
    labels = {
        "truck": DSO + "Truck",
        "car": DSO + "Car",
        "pedestrian": DSO + "Pedestrian",
        "stopped": DSO + "Stopped",
    }
    lorry = tables.entities.loc[tables.entities["track"] == "lorry", "entity"].item()
    said = pd.DataFrame({"sequence": "a", "frame": ["4", "5"], "entity": "halt"})
    entities = pd.concat([tables.entities, said[["sequence", "entity"]][:1].assign(label="stopped")])
    tables = replace(
        tables,
        entities=typed("entities", entities.assign(**{"class": entities["label"].map(labels)})),
        observations=pd.concat([tables.observations, typed("observations", said)], ignore_index=True),
        relations=pd.DataFrame(
            {"sequence": ["a"], "subject": "halt", "predicate": HAS_PARTICIPANT, "object": lorry}
        ),
    )
    classes = ontology.entity_classes()
    motion = derive_motion(tables, kinds_by_label(labels, classes))
    kept = yield_to_source(motion, tables, labels.values(), classes).set_index(["event", "track"])
    assert kept.loc[[("Moving", "lorry")], ["frame", "last_frame"]].to_numpy().tolist() == [
        ["0", "3"],
        ["6", "12"],
    ]
    assert len(kept) == len(motion.events) + 1


def test_entity_prediction_reads_derived_events_only_if_it_was_trained_on_them(graph):
    graph.load("table", street("b"), name="street", append=True)
    plain = graph.kep.train(datasets="street", method="frequency")
    assert DSO + "Walking" not in plain.vocabulary.iris
    model = graph.kep.train(datasets="street", method="frequency", with_motion=True)
    assert DSO + "Walking" in model.vocabulary.iris
    assert graph.kep.predict(model, datasets="street", top=0, keep=False).empty  # every frame has every class
