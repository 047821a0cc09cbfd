import gzip
import json

import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyoxigraph import Literal, NamedNode, RdfFormat, Triple

from kg.export.dump import FORMATS
from kg.load import rdf_checks
from kg.load.rdf import read_rdf
from scenedata.errors import UserError

TRIPLES = [
    Triple(NamedNode("urn:x:s"), NamedNode("http://example.org/p"), value)
    for value in (
        NamedNode("http://example.org/o#(1"),
        Literal("<< [ \"( ' # 自\n"),
        Literal("a", language="en"),
    )
]
RDF_ROOT = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://example.org/">'


def saved(folder, name, content):
    data = content.encode() if isinstance(content, str) else content
    (folder / name).write_bytes(gzip.compress(data, 6) if name.endswith(".gz") else data)
    return folder / name


def xml(body, entities=""):
    doctype = f"<!DOCTYPE rdf:RDF [{entities}]>" if entities else ""
    description = f'<rdf:Description rdf:about="urn:x:s">{body}</rdf:Description>'
    return f'<?xml version="1.0"?>\n{doctype}{RDF_ROOT}\n{description}</rdf:RDF>'


def laughs(levels):
    return '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(levels))


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize(("packing", "mark"), [("", b""), ("", b"\xef\xbb\xbf"), (".gz", b"\xef\xbb\xbf")])
def test_each_format_gives_the_same_triples(tmp_path, ending, packing, mark):
    path = saved(
        tmp_path, f"a{ending}{packing}", mark + pyoxigraph.serialize(TRIPLES, format=FORMATS[ending])
    )
    assert set(read_rdf(path)) == set(TRIPLES)


def test_graph_names_are_dropped_and_relative_iris_name_no_machine(tmp_path):
    [triple] = read_rdf(saved(tmp_path, "my notes.trig", "<urn:g> { <#a> <urn:p> 1 }"))
    assert triple.subject.value == "https://w3id.org/scenekg/data/file/my%20notes#a"


def test_an_owl_file_may_be_turtle_or_use_entities(tmp_path):
    assert len(list(read_rdf(saved(tmp_path, "a.owl", "@prefix e: <urn:e:> . e:a e:b e:c .")))) == 1
    entities = '<!ENTITY base "http://example.org/"><!ENTITY e "&base;e#">'
    [triple] = read_rdf(saved(tmp_path, "b.owl", xml('<e:p rdf:resource="&e;o"/>', entities)))
    assert triple.object.value == "http://example.org/e#o"


def test_a_large_context_and_nesting_within_the_limit_are_read(tmp_path):
    context = {"e": "urn:e:"} | {f"t{n}": {"@id": f"e:{n}"} for n in range(3000)}
    document = {"t1": 1}
    for _ in range(90):
        document = {"t2": document}
    assert (
        len(list(read_rdf(saved(tmp_path, "a.jsonld", json.dumps({"@context": context} | document))))) == 91
    )


DEEP = 100_000
CHAIN = {f"t{n}": f"t{n + 1}:x/" for n in range(20_000)} | {"t20000": "http://example.org/"}
REFUSED = {
    "syntax.ttl": ("<urn:s> <urn:p> 1 .\n\n<urn:s> oops .", "line 3: not valid Turtle"),
    "space.nt": ("<urn:s> <urn:p> <urn:a b> .", "line 1: not valid N-Triples"),
    "cut.rdf": (xml("<e:p>1</e:p>")[:-12], "line 3: not valid XML"),
    "cut.jsonld": ('{\n"@id": ', "line 2: not valid JSON"),
    "wide.ttl": ("<urn:s> <urn:p> 1 .".encode("utf-16"), "UTF-16"),
    "notes.txt": ("", "needs one of the endings"),
    "owl-xml.owl": ('<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML"),
    "term.nt": ("\n<urn:s> <urn:p> <<( <urn:s> <urn:p> <urn:o> )>> .", "line 2: RDF 1.2"),
    "annotation.ttl": ("<urn:s> <urn:p> <urn:o> {| <urn:p> 1 |} .", "RDF 1.2"),
    "deep-term.ttl": (
        "<urn:s> <urn:p> " + "<<( <urn:s> <urn:p> " * DEEP + "1" + " )>>" * DEEP + ".",
        "RDF 1.2",
    ),
    "deep.ttl": ("<urn:s> <urn:p> " + "[ <urn:p> " * DEEP + "1" + "]" * DEEP + ".", "100 levels"),
    "deep-list.ttl": ("<urn:s> <urn:p> " + "(" * DEEP + ")" * DEEP + ".", "100 levels"),
    "deep.jsonld": ('{"urn:p":' * DEEP + "1" + "}" * DEEP, "100 levels"),
    "deep.rdf": (xml('<e:p rdf:parseType="Resource">' * DEEP + "</e:p>" * DEEP), "100 levels"),
    "chain.jsonld": (json.dumps({"@context": CHAIN, "t0": 1}), "define one another"),
    "context.jsonld": ('{"@context": [{}, "context.jsonld"], "a": 1}', "fetches nothing"),
    "import.jsonld": ('{"@context": {"@import": "context.jsonld"}}', "fetches nothing"),
    "external.rdf": (xml("<e:p>&x;</e:p>", '<!ENTITY x SYSTEM "external.rdf">'), "fetches nothing"),
    "laughs.rdf": (xml("<e:p>&e9;</e:p>", laughs(9)), "expand past the limit"),
    "hidden-laughs.rdf": (xml("", f"<!-- {laughs(9)} -->"), "expand past the limit"),
    "many-laughs.rdf": (xml(f"<e:p>{'&e;' * DEEP}</e:p>", f'<!ENTITY e "{"a" * 9000}">'), "amplification"),
    "prefix.ttl": (f"@prefix e: <urn:{'a' * 50_000}> . " + "e:a e:b e:c . " * 2000, "200 times"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_input_is_refused_with_its_file_and_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(UserError, match=message) as refusal:
        list(read_rdf(saved(tmp_path, name, content)))
    assert name in str(refusal.value)


def test_a_gzip_bomb_and_a_cut_off_gzip_are_refused(tmp_path):
    bomb = tmp_path / "bomb.nt.gz"
    bomb.write_bytes(gzip.compress(b" " * 2**22) * 100)
    with pytest.raises(UserError, match="compression bomb"):
        list(read_rdf(bomb))
    bomb.write_bytes(gzip.compress(b"<urn:s> <urn:p> <urn:o> .")[:-5])
    with pytest.raises(UserError, match="cut-off"):
        list(read_rdf(bomb))


@given(st.text("[]()<>#'\"\\\n a", max_size=12), st.sampled_from(['"', "'", '"""', "'''"]), st.integers(1, 9))
def test_brackets_in_text_are_not_nesting_wherever_a_chunk_ends(text, quote, size):
    escaped = text.replace("\\", "\\\\").replace(quote[0], "\\" + quote[0]).replace("\n", "\\n")
    statement = f"<urn:s#(> <urn:p> {quote}{escaped}{quote} . # it's ( <<\n"
    assert next(pyoxigraph.parse(statement, RdfFormat.TURTLE)).object.value == text

    def check(depth):
        data = (statement + "(" * depth).encode()
        rdf_checks.check_turtle("a.ttl", (data[at : at + size] for at in range(0, len(data), size)))

    check(rdf_checks.MAX_NESTING)
    with pytest.raises(UserError, match="line 2: the nesting"):
        check(rdf_checks.MAX_NESTING + 1)
