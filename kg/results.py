"""Query results as bytes in the standard formats, as text for a terminal, or as a DataFrame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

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

from kg.sparql import Result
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
_NUMBERS = {XSD + name for name in ("integer", "decimal", "double", "float")}


def columns(result: Result) -> dict[str, Sequence[Any]]:
    """A result's terms by column name; None where a variable is unbound."""
    if isinstance(result, QueryBoolean):
        return {"answer": [Literal(bool(result))]}
    if isinstance(result, QuerySolutions):
        names = [variable.value for variable in result.variables]
    else:
        names = ["subject", "predicate", "object"]
    rows = list(map(tuple, result))
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}


def serialised(result: Result, result_format: str) -> bytes:
    """A result in a W3C format. Triples also come as ``csv`` or ``tsv``, in three columns."""
    if not isinstance(result, QueryTriples):
        if result_format not in _SOLUTION_FORMATS:
            raise UserError(f"The format {result_format} is for CONSTRUCT and DESCRIBE queries.")
        return result.serialize(format=_SOLUTION_FORMATS[result_format]) or b""
    if result_format in _GRAPH_FORMATS:
        return serialize(result, format=_GRAPH_FORMATS[result_format], prefixes=PREFIXES) or b""
    import csv
    import io

    table = columns(result)
    if result_format == "tsv":
        rows = [[f"?{name}" for name in table], *zip(*table.values(), strict=True)]
        return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()
    text = io.StringIO()
    csv.writer(text).writerows([table, *zip(*(map(_value, terms) for terms in table.values()), strict=True)])
    return text.getvalue().encode()


def shown(term: Any) -> str:
    """A term for a person to read."""
    if term is None:
        return ""
    return compact(term.value) if isinstance(term, NamedNode) else _value(term)


def dataframe(result: Result) -> "pd.DataFrame":
    """A result with real dtypes: numbers, booleans and UTC times where a whole column is of that type."""
    import pandas as pd

    return pd.DataFrame({name: _series(terms) for name, terms in columns(result).items()})


def _value(term: Any) -> str:
    return term.value if isinstance(term, NamedNode | Literal) else str(term)


def _series(terms: Sequence[Any]) -> "pd.Series":
    import pandas as pd

    values = pd.Series([None if term is None else _value(term) for term in terms], dtype="str")
    types = {term.datatype.value if isinstance(term, Literal) else "" for term in terms if term is not None}
    try:
        if types == {XSD + "integer"}:
            return values.astype("Int64" if values.hasnans else "int64")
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
