"""Commands that look after a store: ``stats``, ``remove``, ``dump``, ``accept`` and ``rule``."""

from pathlib import Path
from typing import Annotated

import typer

import scenekg
from scenedata.report import log
from scenekg.cli.common import (
    APP_SETTINGS,
    DatasetsOption,
    EndpointOption,
    FormatOption,
    ReplaceFileOption,
    RunsOption,
    StoreOption,
    TimeoutOption,
    source,
)
from scenekg.cli.output import print_table

app = typer.Typer(**APP_SETTINGS)
rule = typer.Typer(
    name="rule", help="Keep your own CONSTRUCT rules, which run on every sequence.", **APP_SETTINGS
)
app.add_typer(rule)


@app.command()
def stats(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="The same as --dataset.")
    ] = None,
    datasets: DatasetsOption = None,
    classes: Annotated[bool, typer.Option("--classes", help="Print only the class counts.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw how often classes share a frame.")
    ] = None,
    replace: ReplaceFileOption = False,
    table_format: FormatOption = "table",
    endpoint: EndpointOption = None,
    timeout: TimeoutOption = None,
    store: StoreOption = None,
) -> None:
    """List a store's graphs, or give a dataset's graph statistics and class counts."""
    graph = source(store, endpoint, timeout)
    chosen = [*(names or ()), *(datasets or ())]
    if plot is not None:
        from scenedata.pictures import check_picture
        from scenekg.pictures.cooccurrence import plot_cooccurrence

        check_picture(plot, replace=replace)
        plot_cooccurrence(graph.export(datasets=chosen, triples=False), plot)
        log.info("Wrote %s.", plot)
    print_table(graph.class_counts(chosen) if classes else graph.stats(chosen), table_format)
    if chosen and not classes and table_format == "table":
        print()
        print_table(graph.class_counts(chosen), table_format)
    if chosen or classes:
        acceptances = graph.store.manifest().of_kind("acceptance")
        if own := [each.name for each in acceptances if not chosen or set(chosen) & set(each.depends_on)]:
            log.info("These figures leave out the accepted predictions of %s.", ", ".join(own))


@app.command()
def remove(
    name: Annotated[str, typer.Argument(metavar="NAME|RUN", help="A name that `scenekg stats` lists.")],
    force: Annotated[
        bool,
        typer.Option("--force", help="Also remove a dataset's detections, map data, predictions and facts."),
    ] = False,
    store: StoreOption = None,
) -> None:
    """Remove a dataset, a run, an acceptance or NAME/osm."""
    scenekg.open(store).remove(name, force=force)
    log.info("Removed %s.", name)


@app.command()
def dump(
    file: Annotated[
        Path, typer.Argument(help=".ttl, .nt, .nq, .trig, .rdf or .jsonld; add .gz to compress.")
    ],
    datasets: DatasetsOption = None,
    runs: RunsOption = None,
    replace: ReplaceFileOption = False,
    store: StoreOption = None,
) -> None:
    """Write the whole store, or the named parts, as RDF."""
    count = scenekg.open(store).dump(file, datasets=datasets, runs=runs, replace=replace)
    log.info("Wrote %s statements to %s.", f"{count:,}", file)


@app.command()
def accept(
    run: Annotated[str, typer.Argument(help="The run that predict named.")],
    min_probability: Annotated[
        float | None, typer.Option(min=0, max=1, help="Accept from this value up.")
    ] = None,
    rows: Annotated[
        Path | None,
        typer.Option(
            metavar="REVIEWED.csv",
            help="The printed rows that you kept, or marked in a column `accept`.",
        ),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Copy predictions into plain triples, in a graph that can be removed again. Prints its name."""
    print(scenekg.open(store).accept(run, min_probability=min_probability, rows=rows))


@rule.command("add")
def add_rule(
    file: Annotated[Path, typer.Argument(metavar="FILE.rq")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Allow overwriting a rule of that name from another file.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Run a rule now and on all later data. Its name is the file's stem; add it again after an edit."""
    scenekg.open(store).add_rule(file, replace=replace)


@rule.command("list")
def list_rules(table_format: FormatOption = "table", store: StoreOption = None) -> None:
    """List your rules, in the order that they run."""
    import pandas as pd

    print_table(pd.DataFrame(scenekg.open(store).rules().items(), columns=["name", "rule"]), table_format)


@rule.command("remove")
def remove_rule(name: str, store: StoreOption = None) -> None:
    """Remove a rule and its triples."""
    scenekg.open(store).remove_rule(name)
    log.info("Removed the rule %s.", name)
