"""``scenekg validate``."""

from typing import Annotated

import typer

import scenekg
from scenedata.report import log
from scenekg.cli.common import APP_SETTINGS, DatasetsOption, FormatOption, StoreOption
from scenekg.cli.output import print_table

app = typer.Typer(**APP_SETTINGS)


@app.command()
def validate(
    datasets: DatasetsOption = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Check every sequence, not 20 of each dataset.")
    ] = False,
    reason: Annotated[
        bool, typer.Option("--reason", help="Also check the OWL consistency of loaded RDF. Needs Java.")
    ] = False,
    table_format: FormatOption = "table",
    store: StoreOption = None,
) -> None:
    """Check the store against the SHACL shapes. Violations give exit status 1."""
    violations = scenekg.open(store).validate(datasets, everything=everything, reason=reason)
    if len(violations) or table_format != "table":
        print_table(violations, table_format)
    if len(violations):
        log.error("Violations: %s.", f"{len(violations):,}")
        raise typer.Exit(1)
    log.info("No violations%s.", ", and the ontology is consistent" if reason else "")
