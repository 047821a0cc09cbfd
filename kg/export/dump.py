"""Writing graphs of the record to an RDF file."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
from pyoxigraph import RdfFormat

from kg.store import record, terms
from kg.store.manifest import LOADED_KINDS, Graph, Manifest
from kg.store.state import State
from scenedata.errors import UserError
from scenedata.folders import write_file
from scenedata.names import PREFIXES
from scenedata.report import log, progress

FORMATS = {
    ".ttl": RdfFormat.TURTLE,
    ".nt": RdfFormat.N_TRIPLES,
    ".nq": RdfFormat.N_QUADS,
    ".trig": RdfFormat.TRIG,
    ".rdf": RdfFormat.RDF_XML,
    ".owl": RdfFormat.RDF_XML,
    ".xml": RdfFormat.RDF_XML,
    ".jsonld": RdfFormat.JSON_LD,
}
# A subject is written once, and its rdf:type late: XML would make a leading class the element's name.
_BY_SUBJECT = [("s", "ascending"), ("p", "descending")]
_WITH_GRAPH_NAMES = (RdfFormat.N_QUADS, RdfFormat.TRIG)


def select_graphs(manifest: Manifest, datasets: Sequence[str], runs: Sequence[str]) -> list[Graph]:
    """Everything; or the named runs and acceptances, and the named datasets with the ontology."""
    if not datasets and not runs:
        return list(manifest.graphs.values())
    names = {manifest.named(name, "run", "run", "acceptance").name for name in runs}
    names |= {manifest.named(name, "dataset", *LOADED_KINDS).name for name in datasets}
    return [
        graph
        for graph in manifest.graphs.values()
        if graph.name.partition("/")[0] in names or (datasets and graph.kind == "ontology")
    ]


def graph_iri(manifest: Manifest, graph: Graph) -> str:
    """The IRI that names a graph in N-Quads and TriG."""
    return f"{manifest.base}graph/{'/'.join(map(terms.segment, graph.name.split('/')))}"


def distinct_parts(state: State, graphs: Sequence[Graph]) -> Iterator[tuple[Graph, pa.Table]]:
    """Each part of ``graphs``, without the triples that an earlier graph gave."""
    for position, graph in enumerate(graphs):
        for triples in record.scan(state, [graph]):
            repeats = repeated(state, graph, triples, graphs[:position])
            yield graph, terms.without(triples, repeats) if len(repeats) else triples


def repeated(state: State, graph: Graph, part: pa.Table, earlier: Sequence[Graph]) -> pa.Table:
    """The triples in a part of ``graph`` that one of the ``earlier`` graphs holds too."""
    # Scene triples have subjects of their own, so only a dataset's schema can repeat another's.
    if graph.kind in ("dataset", "rules") and part["sequence"][0].as_py() >= 0:
        earlier = [each for each in earlier if each.kind == "rdf"]
    new = record.absent_from(part, state, earlier) if earlier else part
    return terms.without(part, new) if len(new) < len(part) else part[:0]


def dump(state: State, path: Path, datasets: Sequence[str] = (), runs: Sequence[str] = ()) -> int:
    """Write ``path`` in the format of its ending, whole or not at all. Returns the number of statements."""
    compressed = path.suffix.lower() == ".gz"
    rdf_format = FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower())
    if rdf_format is None:
        raise UserError(f"{path} needs one of the endings {', '.join(FORMATS)}, with or without .gz.")
    graphs = select_graphs(state.manifest, datasets, runs)
    written = 0

    def documents() -> Iterator[bytes]:
        nonlocal written
        named = rdf_format in _WITH_GRAPH_NAMES
        whole = ((graph, triples) for graph in graphs for triples in record.scan(state, [graph]))
        with progress(f"Writing {path}", sum(graph.triples for graph in graphs)) as advance:
            for graph, triples in whole if named else distinct_parts(state, graphs):
                if rdf_format not in (RdfFormat.N_TRIPLES, RdfFormat.N_QUADS):
                    triples = triples.sort_by(_BY_SUBJECT)
                if rdf_format == RdfFormat.RDF_XML:
                    _check_xml(triples)
                yield terms.to_ntriples(triples, terms.iri(graph_iri(state.manifest, graph)) if named else "")
                written += len(triples)
                advance(len(triples))

    with write_file(path) as draft, gzip.open(draft, "wb", 3) if compressed else draft.open("wb") as file:
        _write(documents(), file, rdf_format)  # type: ignore[arg-type]
    for licence in sorted({graph.licence for graph in graphs if graph.licence}):
        log.info("It holds data under these terms: %s", licence)
    return written


def _write(documents: Iterator[bytes], file: IO[bytes], rdf_format: RdfFormat) -> None:
    if rdf_format in (RdfFormat.N_TRIPLES, RdfFormat.N_QUADS):
        file.writelines(documents)
    else:
        quads = (
            quad for text in documents for quad in pyoxigraph.parse(text, RdfFormat.N_QUADS, lenient=True)
        )
        output: Any = _XmlFile(file) if rdf_format == RdfFormat.RDF_XML else file
        pyoxigraph.serialize(quads, output, rdf_format, prefixes=PREFIXES)


class _XmlFile:
    """Escapes carriage returns, which Oxigraph writes raw and other XML parsers would read as line feeds."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.flush = file.flush

    def write(self, text: bytes) -> int:
        self._file.write(text.replace(b"\r", b"&#13;"))
        return len(text)


def _check_xml(triples: pa.Table) -> None:
    """XML cannot hold most control characters, nor an element whose IRI does not end in a name."""
    control = pc.match_substring_regex(triples["o"], r"(^|[^\\])(\\\\)*\\([bf]|u00[01]|uFFF[EF])")
    leading = triples.take(pc.index_in(triples["s"].unique(), value_set=triples["s"]))
    classes = leading["o"].filter(pc.equal(leading["p"], terms.iri("rdf:type"))).unique()
    elements = pa.concat_arrays([triples["p"].unique(), classes])
    nameless = pc.match_substring_regex(elements, r"[^\pL\w.-][\d.-]*>$")
    for term in (*triples["o"].filter(control)[:1], *elements.filter(nameless)[:1]):
        raise UserError(f"RDF/XML cannot hold {term}; dump to another format.")
