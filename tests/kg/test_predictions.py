import pytest

import scenekg
from tests.small_stores import count, indexed, store_run, write

ROWS = [("a", "1", "Bus", 0.9), ("a", "2", "Pedestrian", 0.4), ("a", "0", "Car", 0.99)]


def test_a_prediction_is_not_a_fact_and_never_repeats_one(graph):
    facts = count(graph, "?f dso:includesType ?c")
    run = store_run(graph, "street", ROWS)
    assert count(graph, "?f dso:includesType ?c") == facts
    stored = graph.query(
        f"""SELECT ?v {{ ?p a dso:Prediction ; rdf:predicate dso:includesType ; dso:probability ?v ;
            prov:wasGeneratedBy [ rdfs:label "{run}" ; dso:seed 0 ; prov:used/rdfs:label "street" ] }}"""
    )
    assert sorted(stored["v"]) == [0.4, 0.9]


def test_acceptances_overlap_and_are_undone_one_by_one(cli, graph):
    run = store_run(graph, "street", ROWS)
    before = indexed(graph)
    first = cli("accept", run, "--min-probability", 0.9).out.strip()
    second = cli("accept", run, "--min-probability", 0.1).out.strip()
    assert count(graph, "?f dso:includesType ?c") == count(graph, "?p a dso:Presence") == 7
    cli("remove", second)
    assert count(graph, "?f dso:includesType ?c") == 6
    cli("remove", first)
    assert indexed(graph) == before
    assert "the highest is 0.900" in cli("accept", run, "--min-probability", 0.95, status=2).err


def test_reviewed_rows_are_read_as_a_spreadsheet_saves_them(cli, graph, tmp_path):
    run = store_run(graph, "street", ROWS)
    write(
        tmp_path / "reviewed.csv",
        "Sequence;Frame;Label;Probability;Accept\r\na;1;Bus;0,9;no\r\na;2.0;pedestrian;0,4;Yes\r\n",
    )
    cli("accept", run, "--rows", "reviewed.csv")
    assert (
        count(graph, "?f dso:includesType dso:Pedestrian"),
        count(graph, "?f dso:includesType dso:Bus"),
    ) == (2, 1)
    write(tmp_path / "other.csv", "sequence,frame,label\na,1,Truck\n")
    assert "Row 2 (a, 1, Truck)" in cli("accept", run, "--rows", "other.csv", status=2).err


def test_run_names_are_never_reused(graph):
    first = store_run(graph, "street", ROWS)
    graph.remove(first)
    assert store_run(graph, "street", ROWS) != first


@pytest.mark.parametrize(
    "row", [("a", "1", "Bus", 1.5), ("a", "1", "Bus", float("nan")), ("a", "1", "B> <x", 0.5)]
)
def test_bad_predictions_are_refused(graph, row):
    with pytest.raises(scenekg.UserError):
        store_run(graph, "street", [row])
