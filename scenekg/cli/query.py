"""``scenekg query``."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import scenekg
from scenekg.cli.common import APP_SETTINGS, StoreOption, print_aligned

app = typer.Typer(**APP_SETTINGS)

ResultFormat = Literal["table", "csv", "tsv", "json", "xml", "turtle", "ntriples"]


@app.command()
def query(
    text: Annotated[
        str, typer.Argument(metavar="TEXT|FILE.rq", help="SPARQL, a file, or - for standard input.")
    ],
    result_format: Annotated[
        ResultFormat, typer.Option("--format", help="A table to read, or one of SPARQL's and RDF's formats.")
    ] = "table",
    allow_service: Annotated[
        bool, typer.Option("--allow-service", help="Let SERVICE call other servers.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Run a SELECT, ASK, CONSTRUCT or DESCRIBE query.

    The prefixes dso, ssg, geo, prov, rdf, rdfs, owl and xsd are declared already.
    """
    from kg import results, sparql

    if text == "-":
        text = sys.stdin.read()
    elif text.lower().endswith((".rq", ".sparql")):
        text = sparql.read_file(Path(text))
    graph = scenekg.open(store)
    if result_format == "table":
        table = graph.read_query(text, results.columns, allow_service=allow_service)
        print_aligned(list(table), [list(map(results.shown, terms)) for terms in table.values()])
    else:
        output = graph.read_query(
            text, lambda result: results.serialised(result, result_format), allow_service=allow_service
        )
        sys.stdout.buffer.write(output if output.endswith(b"\n") else output + b"\n")
        sys.stdout.flush()
