"""Writing a store's graphs to an RDF file."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
from pyoxigraph import RdfFormat

from kg.export.provenance import notes
from kg.export.repeats import Sieve
from kg.store import record, terms
from kg.store.manifest import LOADED_KINDS, Graph, Manifest
from kg.store.state import State
from scenedata.errors import UserError
from scenedata.folders import check_output, overwrite_error, write_output
from scenedata.names import PREFIXES
from scenedata.report import progress, report_licence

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
# Sorting groups a subject's triples. rdf:type comes late: RDF/XML would name the element after a first one.
_BY_SUBJECT = [("s", "ascending"), ("p", "descending")]
_WITH_GRAPH_NAMES = (RdfFormat.N_QUADS, RdfFormat.TRIG)


def select_graphs(manifest: Manifest, datasets: Sequence[str], runs: Sequence[str]) -> list[Graph]:
    """The named runs and acceptances, and the named datasets with the ontology. All, if none is named."""
    if not datasets and not runs:
        return list(manifest.graphs.values())
    names = {manifest.named(name, "run", "run", "acceptance").name for name in runs}
    names |= {manifest.named(name, "dataset", *LOADED_KINDS).name for name in datasets}
    names |= {graph.name for graph in manifest.of_kind("ontology") if datasets}
    return [graph for graph in manifest.graphs.values() if graph.family in names]


def graph_iri(manifest: Manifest, graph: Graph) -> str:
    """The IRI that names a graph in N-Quads and TriG."""
    return f"{manifest.base}graph/{'/'.join(map(terms.segment, graph.name.split('/')))}"


def distinct_parts(state: State, graphs: Sequence[Graph]) -> Iterator[tuple[Graph, pa.Table]]:
    """Each part of ``graphs``, without the triples that an earlier graph gave."""
    sieve = Sieve(state)
    for graph in graphs:
        for triples in record.scan(state, [graph]):
            yield graph, sieve.new_triples(graph, triples)
        sieve.add(graph)


def report_licences(graphs: Iterable[Graph]) -> None:
    """Name the licences of graphs that have left the store."""
    for licence in sorted({graph.licence for graph in graphs if graph.licence}):
        report_licence(licence)


def dump(
    state: State, path: Path, datasets: Sequence[str] = (), runs: Sequence[str] = (), *, replace: bool = False
) -> int:
    """Write ``path`` in the format of its ending, whole or not at all. Returns the number of statements."""
    compressed = path.suffix.lower() == ".gz"
    rdf_format = FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower())
    if rdf_format is None:
        raise UserError(f"{path} needs one of the endings {', '.join(FORMATS)}, with or without .gz.")
    graphs = select_graphs(state.manifest, datasets, runs)
    for graph in state.manifest.of_kind("rdf") if path.exists() and not replace else ():
        if Path(graph.source) == path.resolve():
            raise overwrite_error(path, f"the file that {graph.name!r} was loaded from")
    check_output(path, replace=replace)
    written = 0

    def documents() -> Iterator[bytes]:
        nonlocal written
        named = rdf_format in _WITH_GRAPH_NAMES
        whole = ((graph, triples) for graph in graphs for triples in record.scan(state, [graph]))
        with progress(f"Writing {path}", sum(graph.triples for graph in graphs)) as advance:
            for graph, triples in chain(
                whole if named else distinct_parts(state, graphs), notes(state, graphs)
            ):
                if rdf_format not in (RdfFormat.N_TRIPLES, RdfFormat.N_QUADS):
                    triples = triples.sort_by(_BY_SUBJECT)
                if rdf_format == RdfFormat.RDF_XML:
                    _check_xml(triples)
                yield terms.to_ntriples(triples, terms.iri(graph_iri(state.manifest, graph)) if named else "")
                written += len(triples)
                advance(len(triples))

    with write_output(path) as draft, gzip.open(draft, "wb", 3) if compressed else draft.open("wb") as file:
        _write(documents(), file, rdf_format)  # type: ignore[arg-type]
    report_licences(graphs)
    return written


def _write(documents: Iterator[bytes], file: IO[bytes], rdf_format: RdfFormat) -> None:
    if rdf_format in (RdfFormat.N_TRIPLES, RdfFormat.N_QUADS):
        file.writelines(documents)
    else:
        parsed = (pyoxigraph.parse(text, RdfFormat.N_QUADS, lenient=True) for text in documents)
        output: Any = _XmlFile(file) if rdf_format == RdfFormat.RDF_XML else file
        pyoxigraph.serialize(chain.from_iterable(parsed), output, rdf_format, prefixes=PREFIXES)


class _XmlFile:
    """A file that escapes carriage returns. Oxigraph writes them raw, and XML parsers read line feeds."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.flush = file.flush

    def write(self, text: bytes) -> int:
        self._file.write(text.replace(b"\r", b"&#13;"))
        return len(text)


def _check_xml(triples: pa.Table) -> None:
    """Refuse what RDF/XML cannot hold: most control characters, and predicates that end in no XML name."""
    control = pc.match_substring_regex(triples["o"], r"(^|[^\\])(\\\\)*\\([bf]|u00[01]|uFFF[EF])")
    leading = triples.take(pc.index_in(triples["s"].unique(), value_set=triples["s"]))
    classes = leading["o"].filter(pc.equal(leading["p"], terms.iri("rdf:type"))).unique()
    elements = pa.concat_arrays([triples["p"].unique(), classes])
    nameless = pc.match_substring_regex(elements, r"[^\pL\w.-][\d.-]*>$")
    for term in (*triples["o"].filter(control)[:1], *elements.filter(nameless)[:1]):
        raise UserError(f"RDF/XML cannot hold {term}; dump to another format.")
