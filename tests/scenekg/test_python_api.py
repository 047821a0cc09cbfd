import doctest
import inspect
from pathlib import Path

import nbclient
import nbformat
import pytest

import scenekg
from scenekg.api import enrich, options, search
from tests.small_stores import BASE, DSO, STREET, count, write

ROOT = Path(__file__).parents[2]


@pytest.fixture
def graph(tmp_path):
    store = scenekg.open(tmp_path / "store")
    store.load("table", write(tmp_path / "street.csv", STREET))
    return store


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "python.md").read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert outcome.attempted > 10 and not outcome.failed


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    printed = [output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("dso:includesType" in text for text in printed)


def test_other_libraries_get_the_same_graph(graph, tmp_path):
    graph.load("rdf", write(tmp_path / "own.ttl", "[] <urn:p> [ <urn:q> 1 ] ."))
    copy = graph.to_rdflib()
    assert len(copy) == count(graph, "?s ?p ?o")
    assert copy.query("ASK { ?a <urn:p>/<urn:q> 1 . ?frame dso:includesType dso:Bus }").askAnswer

    labelled = set(map(tuple, graph.to_pykeen(datasets="street").triples))
    assert (BASE + "street/frame/b/0", DSO + "includesType", DSO + "Bus") in labelled
    data = graph.to_pyg(datasets="street")
    assert data.validate() and data.num_edges == len(labelled)
    frames, classes = data["frame", "dso_includesType", "class"].edge_index
    pairs = {(data["frame"].iri[f], data["class"].iri[c]) for f, c in zip(frames, classes, strict=True)}
    assert pairs == {(s, o) for s, p, o in labelled if p == DSO + "includesType"}


def test_the_typed_options_are_those_that_the_functions_take():
    def keywords(*functions):
        parameters = [
            each for function in functions for each in inspect.signature(function).parameters.values()
        ]
        return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}

    assert options.FindOptions.__optional_keys__ == keywords(search.find, search.search_of)
    assert options.EnrichOptions.__optional_keys__ == keywords(enrich.enrich)
