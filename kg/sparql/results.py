"""Query results as bytes in the standard formats, as text for a terminal, or as a DataFrame."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

from pyoxigraph import (
    Literal,
    NamedNode,
    QueryBoolean,
    QueryResultsFormat,
    QuerySolutions,
    QueryTriples,
    RdfFormat,
    serialize,
)

from kg.sparql.query import Result
from scenedata.errors import UserError
from scenedata.names import PREFIXES, XSD, compact

if TYPE_CHECKING:
    import pandas as pd

_SOLUTION_FORMATS = {
    "csv": QueryResultsFormat.CSV,
    "tsv": QueryResultsFormat.TSV,
    "json": QueryResultsFormat.JSON,
    "xml": QueryResultsFormat.XML,
}
_GRAPH_FORMATS = {
    "turtle": RdfFormat.TURTLE,
    "ntriples": RdfFormat.N_TRIPLES,
    "json": RdfFormat.JSON_LD,
    "xml": RdfFormat.RDF_XML,
}
_ROLES = ["subject", "predicate", "object"]
_INTEGERS = {
    XSD + name
    for names in (
        ("integer", "positiveInteger", "negativeInteger", "nonPositiveInteger", "nonNegativeInteger"),
        ("long", "int", "short", "byte", "unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte"),
    )
    for name in names
}
_NUMBERS = _INTEGERS | {XSD + name for name in ("decimal", "double", "float")}


def header_and_rows(result: Result) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """A result's column names, and its rows of terms; None where a variable is unbound."""
    if isinstance(result, QueryBoolean):
        return ["answer"], iter([(Literal(bool(result)),)])
    names = [each.value for each in result.variables] if isinstance(result, QuerySolutions) else _ROLES
    return names, map(tuple, result)


def columns(result: Result) -> dict[str, Sequence[Any]]:
    """A result's terms by column name."""
    names, lazy_rows = header_and_rows(result)
    rows = list(lazy_rows)
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}


def serialised(result: Result, result_format: str) -> bytes:
    """A result in a W3C format. Triples also come as ``csv`` or ``tsv``, in three columns."""
    output = io.BytesIO()
    write(result, result_format, output)
    return output.getvalue()


def write(result: Result, result_format: str, output: IO[bytes]) -> None:
    """As :func:`serialised`, but to a file, as the rows come."""
    if not isinstance(result, QueryTriples):
        if result_format not in _SOLUTION_FORMATS:
            raise UserError(f"The format {result_format} is for CONSTRUCT and DESCRIBE queries.")
        result.serialize(output, _SOLUTION_FORMATS[result_format])
    elif result_format in _GRAPH_FORMATS:
        serialize(result, output, _GRAPH_FORMATS[result_format], prefixes=PREFIXES)
    elif result_format == "tsv":
        for row in chain([[f"?{name}" for name in _ROLES]], result):
            output.write("\t".join(map(str, row)).encode() + b"\n")
    else:
        rows = chain([_ROLES], (map(value, triple) for triple in result))
        csv.writer(codecs.getwriter("utf-8")(output)).writerows(rows)


def shown(term: Any) -> str:
    """A term as a table shows it: ``dso:Car`` for an IRI, and the bare text of a literal."""
    if term is None:
        return ""
    return compact(term.value) if isinstance(term, NamedNode) else value(term)


def dataframe(result: Result) -> "pd.DataFrame":
    """A result with real dtypes: numbers, booleans and UTC times where a whole column is of that type."""
    import pandas as pd

    return pd.DataFrame({name: _series(terms) for name, terms in columns(result).items()})


def value(term: Any) -> str:
    """An IRI in full, or a literal's text."""
    return term.value if isinstance(term, NamedNode | Literal) else str(term)


def _series(terms: Sequence[Any]) -> "pd.Series":
    import pandas as pd

    values = pd.Series([None if term is None else value(term) for term in terms], dtype="str")
    types = {term.datatype.value if isinstance(term, Literal) else "" for term in terms if term is not None}
    try:
        if types and types <= _INTEGERS:
            return _integers(values)
        if types and types <= _NUMBERS:
            return values.astype("float64")
        if types == {XSD + "boolean"}:
            return values.map({"true": True, "false": False}).astype("boolean" if values.hasnans else "bool")
        if types == {XSD + "dateTime"}:
            zoned = values.dropna().str.contains(r"(?:Z|[+-]\d\d:\d\d)$").any()
            return pd.to_datetime(values, format="ISO8601", utc=bool(zoned))
    except (ValueError, OverflowError):  # RDF allows "abc"^^xsd:integer; such a column stays text
        pass
    return values


def _integers(values: "pd.Series") -> "pd.Series":
    try:
        return values.astype("Int64" if values.hasnans else "int64")
    except (ValueError, OverflowError):  # past 64 bits, where only Python's own integers stay exact
        return values.astype("object").map(int, na_action="ignore")
