"""An endpoint in the place of the Oxigraph index: results come complete, and as Oxigraph's own objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import pyoxigraph
from pyoxigraph import DefaultGraph, Literal, NamedNode, Quad, QueryResultsFormat, RdfFormat

from kg.remote.connection import TRIPLES, Connection, RefusedError, Response
from kg.search.patterns import with_prefixes
from kg.sparql.query import Result, blanked
from scenedata.errors import UserError
from scenedata.names import GEO, XSD

_CAP_HEADER = "X-SPARQL-MaxRows"
_ROUND_CAP_ROWS = 1000
_SORT_TOO_LONG = "SR353"  # Virtuoso sorts at most MaxSortedTopRows for a query with ORDER BY and LIMIT
_SLICE = re.compile(r"(?<![\w?$:-])(LIMIT|OFFSET)\s*(\d+)", re.IGNORECASE)
_VIRTUOSO_GEOMETRY = "http://www.openlinksw.com/schemas/virtrdf#Geometry"
_FORM = re.compile(r"(?<![\w?$:-])(SELECT|ASK|CONSTRUCT|DESCRIBE)(?![\w:-])", re.IGNORECASE)
_OWN_GRAPHS = re.compile(r"(?<![\w?$:-])(FROM|GRAPH)(?![\w:-])", re.IGNORECASE)
_LAST_VALUES = re.compile(r"\bVALUES[^{}]*\{[^{}]*\}\s*$", re.IGNORECASE)
_FROM = re.compile(r"(?<![\w?$:-])FROM\s+(?:NAMED\s+)?", re.IGNORECASE)
_FROM_CLAUSE = re.compile(r"FROM\s+(NAMED\s+)?(<[^>]*>|[^\s{]+)", re.IGNORECASE)

Row = dict[str, dict[str, Any]]


class RemoteIndex:
    """The union of some graphs on an endpoint, or its default graph if none is named."""

    def __init__(self, connection: Connection, graphs: Sequence[str] = ()) -> None:
        self._connection = connection
        self._graphs = list(graphs)

    def query(self, query: str, *, prefixes: Mapping[str, str] | None = None) -> Result:
        """As Oxigraph's ``Store.query``. Our prefixes are always declared."""
        query = with_prefixes(query)
        form = _FORM.search(blanked(query))
        if form is None:
            raise UserError("The query is not a SELECT, ASK, CONSTRUCT or DESCRIBE query.")
        if form[1].upper() in ("CONSTRUCT", "DESCRIBE"):
            return self._triples(query)
        document = self._document(query) if form[1].upper() == "ASK" else self._whole(query)
        _respell(document.get("results", {}).get("bindings", []))
        del document["capped"]
        document["head"].pop("link", None)
        result = pyoxigraph.parse_query_results(msgspec.json.encode(document), QueryResultsFormat.JSON)
        assert result is not None
        return result

    def values(self, query: str) -> list[list[str]]:
        """The rows of one of our own SELECT queries, in which every variable is bound."""
        document = self._whole(with_prefixes(query))
        return [[row[name]["value"] for name in document["head"]["vars"]] for row in _rows(document)]

    def column(self, selected: str, pattern: str) -> list[str]:
        """The values of one variable or expression over a pattern's solutions."""
        return [value for (value,) in self.values(f"SELECT {selected} {{ {pattern} }}")]

    def count(self, pattern: str) -> int:
        """How many solutions a pattern has."""
        return sum(map(int, self.column("(COUNT(*) AS ?count)", pattern)))

    def _send(self, query: str, **options: str) -> Response:
        # The protocol's graphs would override a query's own FROM, and hide the others from GRAPH.
        graphs = [] if _OWN_GRAPHS.search(blanked(query)) else self._graphs
        return self._connection.query(query, graphs, **options)

    def _document(self, query: str) -> dict[str, Any]:
        reply = self._send(query)
        try:
            document = msgspec.json.decode(reply.body, type=dict[str, Any])
            return document | {"head": dict(document["head"]), "capped": _CAP_HEADER in reply.headers}
        except (ValueError, KeyError, TypeError):
            raise self._cut_short() from None

    def _whole(self, query: str) -> dict[str, Any]:
        """A SELECT query's answer. If the server's row limit may have cut it, it is read again in pages."""
        try:
            document = self._document(query)
        except RefusedError as error:
            if _SORT_TOO_LONG not in str(error):
                raise
            document = self._document(Paging.of(query, []).page(0, 0))
            page_rows = _ROUND_CAP_ROWS
        else:
            page_rows = len(_rows(document))
            if not document["capped"] and (not page_rows or page_rows % _ROUND_CAP_ROWS):
                return document
        paging = Paging.of(query, document["head"]["vars"])
        if len(_rows(document)) == paging.limit:
            return document
        total = max(int(_rows(self._document(paging.count()))[0]["_rows"]["value"]) - paging.offset, 0)
        total = total if paging.limit is None else min(total, paging.limit)
        if total > len(_rows(document)):
            rows: list[Row] = []
            while len(rows) < total:
                page = paging.page(paging.offset + len(rows), min(page_rows, total - len(rows)))
                if not (more := _rows(self._document(page))):
                    break
                rows += more
            if len(rows) != total:
                raise UserError(f"The endpoint counts {total:,} rows, but gave {len(rows):,} in pages.")
            document["results"]["bindings"] = rows
        return document

    def _triples(self, query: str) -> Result:
        reply, scratch = self._send(query, accept=TRIPLES), pyoxigraph.Store()
        if _CAP_HEADER in reply.headers:
            raise UserError(
                f"The endpoint stops at {reply.headers[_CAP_HEADER]} rows, and triples come in no pages. "
                "Narrow the query, or write it as a SELECT."
            )
        try:
            scratch.load(reply.body, RdfFormat.TURTLE)
        except SyntaxError:
            raise self._cut_short() from None
        return scratch.query("CONSTRUCT WHERE { ?s ?p ?o }")

    def _cut_short(self) -> UserError:
        return UserError(
            "The endpoint's answer is cut short, or is no SPARQL result. "
            "It may have run into its own time limit, or the address may not be a SPARQL endpoint."
        )


def _rows(document: dict[str, Any]) -> list[Row]:
    return document["results"]["bindings"]


@dataclass(frozen=True)
class Paging:
    """A SELECT query, taken apart so that its rows can be counted and read in pages.

    Pages fit together only under a total order, so every variable joins the query's own ORDER BY. Its LIMIT
    and OFFSET move to the outer query, since Virtuoso refuses a long sort beside them.
    """

    prologue: str
    sources: str
    """The FROM clauses, which may stand only in the outer query."""
    ordered: str
    offset: int
    limit: int | None

    @classmethod
    def of(cls, query: str, variables: list[str]) -> "Paging":
        """Take apart a query that selects these variables."""
        code = blanked(query)
        form = _FORM.search(code)
        assert form is not None
        end = last.start() if (last := _LAST_VALUES.search(code)) else len(code)
        modifiers = code.rindex("}", 0, end) + 1
        slices = list(_SLICE.finditer(code, modifiers, end))
        order_end = slices[0].start() if slices else end
        is_ordered = re.search(r"\bORDER\s+BY\b", code[modifiers:order_end], re.IGNORECASE)
        order = " ".join(["" if is_ordered else "ORDER BY", *(f"?{name}" for name in variables)])
        inner = f"{query[form.start() : order_end]}\n{order} {query[end:]}\n"
        sources = []
        for clause in reversed(list(_FROM.finditer(blanked(inner)))):
            if whole := _FROM_CLAUSE.match(inner, clause.start()):
                sources.append(whole[0])
                inner = inner[: whole.start()] + inner[whole.end() :]
        own = {each[1].upper(): int(each[2]) for each in slices}
        return cls(query[: form.start()], " ".join(sources), inner, own.get("OFFSET", 0), own.get("LIMIT"))

    def count(self) -> str:
        """The query for the number of rows, as ``?_rows``, before any LIMIT and OFFSET."""
        return self._selecting("(COUNT(*) AS ?_rows)")

    def page(self, offset: int, rows: int) -> str:
        """The query for one page."""
        return f"{self._selecting('*')} OFFSET {offset} LIMIT {rows}"

    def _selecting(self, selected: str) -> str:
        return f"{self.prologue}SELECT {selected} {self.sources} {{ {{ {self.ordered} }} }}"


def _respell(rows: list[Row]) -> None:
    """Spell literals as Oxigraph does: Virtuoso gives 167.59499999999999886 for 167.595, and 1 for true."""
    scratch, node = pyoxigraph.Store(), NamedNode("urn:literal")
    spelled: dict[tuple[str, str], str] = {}
    for term in (term for row in rows for term in row.values()):
        if term["type"] == "bnode":
            term["value"] = term["value"].removeprefix("nodeID://")
        datatype = term.get("datatype", XSD + "string")
        if datatype == _VIRTUOSO_GEOMETRY:
            term["datatype"] = GEO + "wktLiteral"
        elif datatype.startswith(XSD) and datatype not in (XSD + "string", XSD + "integer"):
            if (key := (term["value"], datatype)) not in spelled:
                subject = NamedNode(f"urn:{len(spelled)}")
                scratch.add(Quad(subject, node, Literal(key[0], datatype=NamedNode(datatype))))
                kept = next(scratch.quads_for_pattern(subject, None, None, DefaultGraph())).object
                assert isinstance(kept, Literal)
                spelled[key] = kept.value
            term["value"] = spelled[key]
