"""``scenekg load``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import scenekg
from scenedata.options import key_values
from scenekg.cli.common import APP_SETTINGS, StoreOption

app = typer.Typer(**APP_SETTINGS)


@app.command()
def load(
    format_name: Annotated[
        str,
        typer.Argument(
            metavar="FORMAT", help="nuscenes, lyft, pandaset, kitti, av2, 3dssg, table, detections or rdf."
        ),
    ],
    path: Annotated[Path | None, typer.Argument(help="A dataset's root, one sequence, or a file.")] = None,
    name: Annotated[str | None, typer.Option(help="Default: FORMAT, or the file's stem.")] = None,
    of: Annotated[
        str | None, typer.Option(metavar="NAME", help="detections: the dataset that they are for.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="nuscenes, lyft: which one, such as v1.0-mini.")] = None,
    scans: Annotated[Path | None, typer.Option(help="3dssg: the folder of 3RScan's scans.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS,...", help="table: your headers, such as label=category."),
    ] = None,
    coordinates: Annotated[
        Literal["vehicle", "world"] | None,
        typer.Option(help="table: what x and y are measured from, if the table leaves a doubt."),
    ] = None,
    time_format: Annotated[
        Literal["dmy", "mdy", "ymd", "seconds", "excel"] | None,
        typer.Option(help="table: how to read times that could mean two things."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="table: the text encoding, such as cp1252.")] = None,
    sheet: Annotated[str | None, typer.Option(help="table: which sheet of a workbook.")] = None,
    label_map: Annotated[
        str | None,
        typer.Option(metavar="FILE|LABEL=CLASS,...", help="Your labels' classes; a file has label,class."),
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(help="A detection scored lower is evidence, not an entity.  [default: 0.5]"),
    ] = None,
    min_points: Annotated[
        int | None, typer.Option(min=0, help="Leave out boxes with fewer sensor points.")
    ] = None,
    every: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Keep one frame every so often.")
    ] = None,
    boxes: Annotated[
        bool | None, typer.Option(help="Whether each box becomes a dso:Observation.  [default: boxes]")
    ] = None,
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION", help="Drop an option of the earlier load, such as every; or all."),
    ] = None,
    thresholds: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Your changes to the thresholds of derived events."),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Allow losing another source, or work on changed sequences."),
    ] = False,
    append: Annotated[bool, typer.Option("--append", help="Add the sequences that NAME lacks.")] = False,
    index: Annotated[
        bool | None,
        typer.Option(
            help="Whether queries see it. Publishing and exporting need no index.  [default: index]"
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Read and run rules in N local Dask processes.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Do so on a Dask cluster with shared storage.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="IRI", help="The start of data IRIs, in a new store.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Load a dataset, a table, a detector's results or an RDF file.

    Loading a name again keeps its options, its appended sequences, and all work that still holds.
    """
    headers = dict(key_values(",".join(columns).split(","), "columns")) if columns else None
    given: dict[str, Any] = {"of": of, "version": version, "scans": scans, "columns": headers}
    given |= {"min_score": min_score, "min_points": min_points}
    given |= {"coordinates": coordinates, "time_format": time_format, "encoding": encoding, "sheet": sheet}
    reader_options = {option: value for option, value in given.items() if value is not None}
    scenekg.open(store, base=base).load(
        format_name,
        path,
        name=name,
        label_map=label_map,
        every_s=every,
        boxes=boxes,
        forget=forget,
        thresholds=thresholds,
        replace=replace,
        append=append,
        index=index,
        workers=workers,
        scheduler=scheduler,
        **reader_options,
    )
