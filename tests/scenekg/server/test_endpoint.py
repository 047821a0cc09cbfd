import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyoxigraph
import pytest
import rdflib
from rdflib.plugins.stores.sparqlstore import SPARQLStore
from rdflib.query import Result
from SPARQLWrapper import JSON, POST, POSTDIRECTLY, XML, SPARQLWrapper

from tests.servers import FORMULA, SCRIPT, ask
from tests.small_stores import BASE, DSO

NAMES = "SELECT ?name (COUNT(*) AS ?n) { ?s dso:hasPart ?f ; rdfs:label ?name } GROUP BY ?name ORDER BY ?name"
BUSES = "CONSTRUCT WHERE { ?frame dso:includesType dso:Bus }"


def url(client):
    return str(client.base_url.join("/sparql"))


def rows(body, result_format):
    return list(map(tuple, Result.parse(io.BytesIO(body), format=result_format)))


@pytest.fixture
def printed(cli, town):
    out = cli("query", NAMES, "--format", "json", "--store", town.path).out
    assert {SCRIPT, FORMULA} <= {str(name) for name, _ in rows(out.encode(), "json")}
    return out


def test_sparqlwrapper_and_rdflib_get_what_the_command_line_prints(client, printed):
    wrapper = SPARQLWrapper(url(client), returnFormat=JSON)
    wrapper.setQuery(NAMES)
    assert wrapper.queryAndConvert() == json.loads(printed)
    wrapper.setMethod(POST)
    assert wrapper.queryAndConvert() == json.loads(printed)
    wrapper.setRequestMethod(POSTDIRECTLY)
    wrapper.setReturnFormat(XML)
    assert rows(wrapper.query().response.read(), "xml") == rows(printed.encode(), "json")
    for method in ("GET", "POST", "POST_FORM"):
        remote = rdflib.Graph(SPARQLStore(url(client), method=method))
        assert list(map(tuple, remote.query(NAMES))) == rows(printed.encode(), "json")
    assert len(list(remote.subjects(rdflib.URIRef(DSO + "includesType"), rdflib.URIRef(DSO + "Bus")))) == 36
    assert len(remote.query(BUSES).graph) == 36


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_gets_what_the_command_line_prints(client, printed):
    command = ["curl", "-sf", "--noproxy", "*", url(client), "--data-urlencode", f"query={NAMES}"]
    assert json.loads(subprocess.check_output(command)) == json.loads(printed)


@pytest.mark.parametrize(
    ("query", "media_type", "name"),
    [
        (NAMES, "application/sparql-results+xml", "xml"),
        (NAMES, "text/csv", "csv"),
        (NAMES, "text/tab-separated-values", "tsv"),
        ("ASK {}", "application/sparql-results+json", "json"),
        (BUSES, "text/turtle", "turtle"),
        (BUSES, "application/n-triples", "ntriples"),
        (BUSES, "application/ld+json", "json"),
        (f"DESCRIBE <{BASE}town>", "application/rdf+xml", "xml"),
    ],
)
def test_each_format_is_negotiated(client, cli, town, query, media_type, name):
    answer = ask(client, query, f"image/png, {media_type};q=0.5, */*;q=0.1")
    assert answer.headers["content-type"].startswith(media_type)
    expected = cli("query", query, "--format", name, "--store", town.path).out
    assert answer.text.split() == expected.split()


def test_the_service_describes_itself(client):
    described = rdflib.Graph().parse(data=client.get("/sparql").text, format="turtle")
    endpoint = rdflib.URIRef("http://www.w3.org/ns/sparql-service-description#endpoint")
    assert list(map(str, described.objects(None, endpoint))) == [url(client)]
    assert client.get("/sparql", headers={"Accept": "text/html"}).headers["location"] == "/query"


def test_a_second_oxigraph_joins_its_data_to_our_predictions(client):
    theirs = pyoxigraph.Store()
    theirs.load(f"<{DSO}Truck> <urn:tonnes> 12 . <{DSO}Tram> <urn:tonnes> 40 .", pyoxigraph.RdfFormat.TURTLE)
    joined = theirs.query(
        f"""PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
        SELECT ?frame ?tonnes ?p {{ ?class <urn:tonnes> ?tonnes
          SERVICE <{url(client)}> {{ ?x rdf:subject ?frame ; rdf:object ?class ; <{DSO}probability> ?p }}
        }}"""
    )
    assert [[term.value for term in row] for row in joined] == [[f"{BASE}town/frame/plain/1", "12", "0.75"]]


def test_the_example_app_lists_predictions(client):
    app = Path(__file__).parents[3] / "examples" / "missing_classes.py"
    out = subprocess.check_output([sys.executable, app, url(client), "--min-probability", "0.7"], text=True)
    assert "plain: truck, up to 75% (frames: 1)" in out and "dog" not in out


FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DIRECT = {"Content-Type": "application/sparql-query"}


@pytest.mark.parametrize(
    ("headers", "body", "status", "message"),
    [
        (DIRECT, "SELECT * { ?s ?p }", 400, "line 1"),
        (DIRECT, "DELETE WHERE { ?s ?p ?o }", 400, "Updates"),
        (FORM, "update=CLEAR+ALL", 400, "Updates"),
        ({"Content-Type": "application/sparql-update"}, "CLEAR ALL", 400, "Updates"),
        (DIRECT, "SELECT * { GRAPH ?g { ?s ?p ?o } }", 400, "dso:inDataset"),
        (FORM, "query=ASK{}&default-graph-uri=urn:g", 400, "dso:inDataset"),
        (FORM, "query=ASK{}&query=ASK{}", 400, "exactly one"),
        (FORM, "query=%FF", 400, "UTF-8"),
        (DIRECT, b"\xff", 400, "UTF-8"),
        (DIRECT, "ASK { FILTER" + "(" * 5000 + "1" + ")" * 5000 + "}", 400, "nests"),
        (DIRECT | {"Accept": "text/turtle"}, "ASK {}", 406, "media type"),
        (DIRECT, " " * 4_000_001, 413, "4 MB"),
        ({"Content-Type": "text/plain"}, "ASK {}", 415, "sparql-query"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_request_is_explained_and_the_next_is_answered(client, headers, body, status, message):
    answer = client.post("/sparql", content=body, headers=headers)
    assert answer.status_code == status and message in answer.text
    assert ask(client, "ASK {}").text == "true"


def test_service_is_refused(client):
    answer = ask(client, f"PREFIX x: <{url(client)}> SELECT * {{ sErViCex:{{ ?s ?p ?o }} }} LIMIT 1")
    assert answer.status_code == 400 and "SERVICE is refused" in answer.text


@pytest.mark.parametrize(
    "path",
    ["/data/town/frame/a%2Fb%3Fc%23d/3", "/data/town/sequence/plain", "/dso/Car", "/data/run-1/prediction/1"],
)
def test_one_address_answers_a_page_and_rdf(client, town, path):
    iri = path.replace("/data/", BASE).replace("/dso/", DSO)
    stated = len(town.query(f"SELECT * {{ <{iri}> ?p ?o }}"))
    assert iri in client.get(path, headers={"Accept": "text/html"}).text
    for media_type in ("text/turtle", "application/ld+json"):
        parsed = rdflib.Graph().parse(
            data=client.get(path, headers={"Accept": media_type}).text, format=media_type
        )
        assert set(map(str, parsed.subjects())) == {iri} and len(parsed) == stated


def test_an_absent_or_malformed_iri_is_refused(client):
    assert client.get("/data/town/frame/nowhere").status_code == 404
    assert client.get("/resource", params={"iri": "urn:a> ?p ?o } #"}).status_code == 400
    assert client.get("/scenekg/data/town").status_code == 200  # the base's own path
