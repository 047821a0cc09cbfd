import pytest

from kg.enrich.user_rules import compile_rule
from tests.small_stores import DSO, STREET, count, indexed, recorded, write

CLOSE = """PREFIX my: <urn:my:>
CONSTRUCT { ?frame my:closeTo ?class ; my:weight 1.50 }
WHERE { ?p dso:presentIn ?frame ; dso:ofClass ?class ; dso:nearest ?m .
        ?class rdfs:subClassOf* dso:Vehicle FILTER(?m < 14) }"""


def test_a_rule_runs_now_and_on_later_data_until_removed(cli, graph, tmp_path):
    before = indexed(graph)
    cli("rule", "add", write(tmp_path / "close.rq", CLOSE))
    assert count(graph, "?f <urn:my:closeTo> dso:Car") == 2
    graph.load("table", write(tmp_path / "later.csv", STREET))
    assert count(graph, "?f <urn:my:closeTo> dso:Car") == 4
    assert indexed(graph) == recorded(graph)
    assert "close" in cli("rule", "list").out
    graph.remove("later")
    cli("rule", "remove", "close")
    assert indexed(graph) == before


def test_a_rule_sees_one_sequence(graph, tmp_path):
    rule = """CONSTRUCT { ?s <urn:frames> ?n }
      { ?s a dso:SequenceScene { SELECT (COUNT(*) AS ?n) { ?f a dso:FrameScene } } }"""
    graph.add_rule(write(tmp_path / "frames.rq", rule))
    assert sorted(graph.query("SELECT ?n { ?s <urn:frames> ?n }")["n"]) == [1, 3]


def test_entities_that_a_rule_makes_get_their_class_and_are_exported(graph, tmp_path):
    rule = """CONSTRUCT { ?f dso:includes ?e . ?e a dso:Adult }
      { ?f dso:includesType dso:Bus BIND(IRI(CONCAT(STR(?f), "/driver")) AS ?e) }"""
    graph.add_rule(write(tmp_path / "driver.rq", rule))
    assert (
        count(graph, "?f dso:includesType dso:Adult ; dso:isPartOf/dso:sequenceIncludesType dso:Adult") == 1
    )
    assert list(graph.export().presence["class"]).count(DSO + "Adult") == 1


def test_a_rule_follows_a_users_ontology(graph, tmp_path):
    rule = "CONSTRUCT { ?f a <urn:Risky> } { ?f dso:includesType/rdfs:subClassOf* <urn:Vulnerable> }"
    graph.add_rule(write(tmp_path / "risky.rq", rule))
    assert count(graph, "?f a <urn:Risky>") == 0
    own = f"<{DSO}Pedestrian> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Vulnerable> ."
    graph.load("rdf", write(tmp_path / "own.nt", own))
    assert count(graph, "?f a <urn:Risky>") == 1


@pytest.mark.parametrize(
    ("pattern", "predicates"),
    [
        ("?a <urn:p>/^<urn:q>* ?b FILTER NOT EXISTS { ?b <urn:r> 1 ; <urn:s> [] }", set("pqrs")),
        ("{ SELECT ?a { ?a <urn:p> ?b OPTIONAL { ?b <urn:q> ?c } } } MINUS { ?a <urn:r> ?z }", set("pqr")),
        ("?a <urn:p> ?b FILTER EXISTS { ?b ?any 1 }", None),
        ("?a !<urn:p> ?b", None),
    ],
)
def test_the_predicates_that_a_rule_reads(pattern, predicates):
    found = compile_rule("test", f"CONSTRUCT {{ ?a <urn:out> 1 }} WHERE {{ {pattern} }}").predicates
    assert found == (predicates and {f"<urn:{name}>" for name in predicates})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("SELECT * { ?s ?p ?o }", "CONSTRUCT"),
        ("CONSTRUCT {", "not valid"),
        ("CONSTRUCT {} { SERVICE ?u {} }", "SERVICE"),
    ],
)
def test_a_bad_rule_is_not_kept(cli, graph, tmp_path, rule, message):
    assert message in cli("rule", "add", write(tmp_path / "bad.rq", rule), status=2).err
    assert graph.rules() == {}
