import io
import json

import pytest
import rdflib
from rdflib.query import Result

import scenekg
from kg.sparql.query import check_query
from scenedata.errors import UserError
from tests.small_stores import BASE, DSO, count, files, indexed, store_run, write

LABELS = "SELECT ?name { ?s a dso:SequenceScene ; rdfs:label ?name } ORDER BY ?name"
BUSES = "CONSTRUCT WHERE { ?frame dso:includesType dso:Bus }"


@pytest.mark.parametrize("result_format", ["csv", "tsv", "json", "xml"])
def test_rdflib_reads_each_result_format(cli, graph, result_format):
    out = cli("query", LABELS, "--format", result_format).out
    assert [str(row[0]) for row in Result.parse(io.BytesIO(out.encode()), format=result_format)] == ["a", "b"]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("turtle", "turtle"), ("ntriples", "nt"), ("xml", "xml"), ("json", "json-ld")]
)
def test_rdflib_reads_each_graph_format(cli, graph, ours, theirs):
    parsed = rdflib.Graph().parse(data=cli("query", BUSES, "--format", ours).out, format=theirs)
    assert [tuple(map(str, t)) for t in parsed] == [
        (BASE + "street/frame/b/0", DSO + "includesType", DSO + "Bus")
    ]


def test_all_four_forms_print_as_tables(cli, graph, tmp_path):
    assert cli("query", write(tmp_path / "q.rq", "\ufeff" + LABELS)).out.split() == ["name", "a", "b"]
    assert cli("query", "ASK { ?f dso:includesType dso:Truck }").out.split() == ["answer", "false"]
    assert json.loads(cli("query", "ASK {}", "--format", "json").out)["boolean"] is True
    assert cli("query", BUSES).out.split()[-2:] == ["dso:includesType", "dso:Bus"]
    assert cli("query", BUSES, "--format", "csv").out.splitlines()[0] == "subject,predicate,object"
    assert "dso:FrameScene" in cli("query", f"DESCRIBE <{BASE}street/frame/b/0>").out


def test_dataframes_have_real_dtypes(graph):
    table = graph.query(
        """SELECT ?i ?time ?pose ?elapsed ?name ?next {
          ?f dso:frameIndex ?i ; dso:hasTime ?time ;
             dso:hasEgoPose ?pose ; dso:elapsed ?elapsed ; rdfs:label ?name
          OPTIONAL { ?f dso:occursBefore/dso:frameIndex ?next } }"""
    )
    assert [dtype.kind for dtype in table.dtypes] == list("iMbfOi")
    assert table["next"].isna().sum() == 2


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * { ?s ?p }", "line 1"),
        ("SELECT * { ?s ex:p ?o }", "undeclared prefix 'ex:'"),
        ("SELECT * { GRAPH ?g { ?s ?p ?o } }", "dso:inDataset"),
        ("select * fRoM<urn:g> { ?s ?p ?o }", "prov:wasGeneratedBy"),
        ("DELETE WHERE { ?s ?p ?o }", "Updates"),
        ("SELECT * { FILTER" + "(" * 5000 + "1" + ")" * 5000 + "}", "nests"),
        ("SELECT * { BIND(<urn:unknown>(1) AS ?x) }", "not supported"),
        ("absent.rq", "no query file"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_query_is_one_short_message(cli, graph, query, message):
    before = files(graph.path)
    err = cli("query", query, status=2).err
    assert message in err and len(err) < 400
    assert files(graph.path) == before


@pytest.mark.parametrize("pattern", ["SERVICE <urn:x> {}", "sErViCex:q{}", "?a ?b ?c.SERVICE SILENT ?u {}"])
def test_service_needs_leave(pattern):
    with pytest.raises(scenekg.UserError, match="allow_service=True"):
        check_query(f"PREFIX x: <urn:x> SELECT * {{ {pattern} }}")


def test_keywords_are_fine_as_names_and_text(graph):
    query = 'PREFIX from: <urn:graph> SELECT ?service { BIND("GRAPH ((((" AS ?service) } # FROM'
    assert list(graph.query(query)["service"]) == ["GRAPH (((("]


@pytest.mark.parametrize("ending", ["nt", "ttl.gz", "nq", "trig", "rdf", "jsonld"])
def test_a_dump_loads_back_to_the_same_triples(graph, tmp_path, ending):
    graph.accept(store_run(graph, "street", [("a", "1", "Bus", 0.9)]), min_probability=0.5)
    graph.dump(tmp_path / f"all.{ending}")
    copy = scenekg.open(tmp_path / "copy")
    copy.load("rdf", tmp_path / f"all.{ending}")
    assert indexed(copy) == indexed(graph)


def test_a_dump_names_graphs_and_gives_shared_triples_once(graph, tmp_path):
    run = store_run(graph, "street", [("a", "1", "Bus", 0.9)])
    graph.dump(tmp_path / "street.nt", datasets="street")
    graph.load("rdf", tmp_path / "street.nt", name="twin")
    assert graph.dump(tmp_path / "all.nt") == count(graph, "?s ?p ?o")
    graph.dump(tmp_path / "run.nq", runs=run)
    assert {line.split()[-2] for line in (tmp_path / "run.nq").read_text().splitlines()} == {
        f"<{BASE}graph/{run}>"
    }


def test_rdf_xml_is_read_alike_by_another_parser_or_refused(cli, graph, tmp_path):
    graph.load("rdf", write(tmp_path / "own.ttl", '<urn:s> a <http://example.org/7> ; <urn:note> "a\\rb" .'))
    graph.dump(tmp_path / "own.rdf", datasets="own")
    parsed = rdflib.Graph().parse(tmp_path / "own.rdf")
    assert set(map(str, parsed.objects(rdflib.URIRef("urn:s")))) == {"http://example.org/7", "a\rb"}
    for statement in ('<urn:s> <urn:note> "\\u0001" .', "<urn:s> <http://example.org/7> 1 ."):
        graph.load("rdf", write(tmp_path / "own.ttl", statement))
        assert "another format" in cli("dump", "refused.rdf", status=2).err
        assert not (tmp_path / "refused.rdf").exists()


DEEP = "(" * 250 + "1" + ")" * 250


@pytest.mark.parametrize(
    "query",
    [
        f"# note\rASK {{ FILTER({DEEP}) }}",
        f"ASK {{ ?s ?p <urn:{')' * 250}> FILTER({DEEP}) }}",
        f"ASK {{ FILTER({'(' * 150}<a{')' * 150}> = {'(' * 150}1{')' * 301} }}",
        f"ASK {{ FILTER(?a<'>#' && {DEEP}) }}",
        f"ASK {{ FILTER(?a<{DEEP}&&?b>1) }}",
        f"ASK {{ ?s ?p <urn:a\u00a0#b> FILTER({DEEP}) }}",
        f"ASK {{ ?s ?p <urn:\\u0041#b> FILTER({DEEP}) }}",
    ],
    ids=range(7),
)
def test_nesting_cannot_be_hidden(query):
    with pytest.raises(UserError, match="nests brackets"):
        check_query(query)


def test_brackets_in_iris_are_not_nesting_and_a_variable_is_no_values_clause():
    check_query("ASK { VALUES (?a ?b) { " + "(<http://e.org/a#(b> <urn:c#d>) " * 300 + "} }")
    with pytest.raises(UserError, match="operators"):
        check_query("SELECT ?values { FILTER(1" + "+1" * 10_001 + ") }")
