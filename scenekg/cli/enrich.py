"""``scenekg enrich``."""

from pathlib import Path
from typing import Annotated

import typer

import scenekg
from scenedata.report import log
from scenekg.cli.common import APP_SETTINGS, FormatOption, StoreOption, fields_of
from scenekg.cli.output import print_table

app = typer.Typer(**APP_SETTINGS)


@app.command()
def enrich(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset whose frames have positions.")],
    osm: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An extract (.osm, .osm.pbf). It adds to earlier ones."),
    ] = None,
    radius_m: Annotated[
        float | None,
        typer.Option(
            "--radius", metavar="METRES", help="How far to look for features. Default: as before, else 30."
        ),
    ] = None,
    tags: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of key,value,class[,parent] that extends the built-in one."
        ),
    ] = None,
    nominatim: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Send positions to this server for their addresses. Before you name the public one, read "
            "https://operations.osmfoundation.org/policies/nominatim/",
        ),
    ] = None,
    user_agent: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your application's name and contact, for the server.")
    ] = None,
    delay_s: Annotated[
        float | None,
        typer.Option(
            "--delay", metavar="SECONDS", help="Between requests. Default: 1, or 0 on a private address."
        ),
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where replies are kept. Default: in the store.")
    ] = None,
    table_format: FormatOption = "table",
    store: StoreOption = None,
) -> None:
    """Give frames addresses and map features from OpenStreetMap."""
    from dataclasses import asdict

    import pandas as pd

    from kg.enrich.triples import CREDIT
    from scenekg.api.options import EnrichOptions

    summary = scenekg.open(store).enrich(**fields_of(EnrichOptions, context))
    counts = asdict(summary)
    if not counts.pop("changed"):
        log.info("%s/osm is unchanged.", name)
    if summary.outside or summary.without_position:
        left_out = (f"{count:,}" for count in (summary.outside, summary.without_position))
        log.warning("Frames that got nothing: %s outside the map, %s without a position.", *left_out)
    log.info("Map data %s", CREDIT)
    print_table(pd.DataFrame([counts]), table_format)
