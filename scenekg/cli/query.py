"""``scenekg query``."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from scenedata.errors import UserError
from scenedata.report import log
from scenekg.cli.common import APP_SETTINGS, EndpointOption, StoreOption, TimeoutOption, source
from scenekg.cli.output import print_aligned, print_columns

app = typer.Typer(**APP_SETTINGS)

ResultFormat = Literal["table", "csv", "tsv", "json", "xml", "turtle", "ntriples"]


@app.command()
def query(
    text: Annotated[
        str | None,
        typer.Argument(
            metavar="TEXT|FILE.rq|NAME", help="SPARQL, a file, - for standard input, or a named query."
        ),
    ] = None,
    params: Annotated[
        list[str] | None,
        typer.Option(
            "--param", metavar="K=V", help="Bind a parameter, or any variable, to a term. Repeatable."
        ),
    ] = None,
    list_named: Annotated[
        bool, typer.Option("--list", help="List the named queries; or, with a NAME, its parameters.")
    ] = False,
    show_query: Annotated[
        bool, typer.Option("--show-query", help="Print the SPARQL with its parameters bound, and stop.")
    ] = False,
    result_format: Annotated[
        ResultFormat, typer.Option("--format", help="A table to read, or one of SPARQL's and RDF's formats.")
    ] = "table",
    allow_service: Annotated[
        bool, typer.Option("--allow-service", help="Let SERVICE call other servers.")
    ] = False,
    endpoint: EndpointOption = None,
    timeout: TimeoutOption = None,
    store: StoreOption = None,
) -> None:
    """Run a named query, or a SELECT, ASK, CONSTRUCT or DESCRIBE query.

    The prefixes dso, ssg, geo, prov, rdf, rdfs, owl and xsd are declared already.
    """
    from kg.sparql import results
    from kg.sparql.query import read_query
    from scenedata.options import key_values
    from scenekg.api import queries

    if list_named:
        _print_library(text, result_format)
        return
    if text is None:
        raise UserError("Give SPARQL, a .rq file or a name from `scenekg query --list`.")
    if text == "-":
        text = sys.stdin.read()
    elif text.lower().endswith((".rq", ".sparql")):
        text = read_query(Path(text))
    given = dict(key_values(params or [], "params"))
    if len(given) < len(params or []):
        raise UserError("Give each --param once. Several datasets go in one, separated by commas.")
    readable = source(store, endpoint, timeout).store
    if show_query:
        print(queries.query_text(readable, text, given, allow_service=allow_service).rstrip())
    elif result_format == "table":
        table = queries.answer_query(readable, text, given, results.columns, allow_service=allow_service)
        print_aligned(list(table), [list(map(results.shown, terms)) for terms in table.values()])
        if not any(table.values()) and (named := queries.from_library(text)) and named.needs:
            log.warning("No rows. %s needs %s.", named.name, named.needs)
    else:
        output = queries.answer_query(
            readable,
            text,
            given,
            lambda result: results.serialised(result, result_format),
            allow_service=allow_service,
        )
        sys.stdout.buffer.write(output if output.endswith(b"\n") else output + b"\n")
        sys.stdout.flush()


def _print_library(name: str | None, result_format: str) -> None:
    from queries.named import library, parameters_of
    from scenekg.api import queries

    if result_format not in ("table", "csv", "json"):
        raise UserError("--list prints as table, csv or json.")
    if name is None:
        known = library().values()
        defaults = [[f"{p.name}={p.default}" for p in parameters_of(each.text).values()] for each in known]
        listing = {"name": [each.name for each in known], "parameters": list(map(" ".join, defaults))}
        print_columns(listing | {"summary": [each.summary for each in known]}, result_format)
    elif named := queries.from_library(name):
        declared = parameters_of(named.text).values()
        fields = ("name", "kind", "default", "meaning")
        print_columns({field: [getattr(each, field) for each in declared] for field in fields}, result_format)
    else:
        raise UserError("--list takes the name of a named query, or nothing.")
