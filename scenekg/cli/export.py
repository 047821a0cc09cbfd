"""``scenekg export``, and the options that choose a graph's shape."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from scenedata.report import log, report_licence
from scenekg.cli.common import (
    APP_SETTINGS,
    DatasetsOption,
    EndpointOption,
    StoreOption,
    TimeoutOption,
    source,
)

app = typer.Typer(**APP_SETTINGS)

ShapeOption = Annotated[
    Literal["complete", "bipartite", "prototype"],
    typer.Option("--shape", help="All entities; scenes and classes alone; or one entity a class."),
]
ScenesOption = Annotated[
    Literal["frames", "sequences"], typer.Option("--scenes", help="What counts as a scene.")
]
IdsOption = Annotated[
    Literal["track", "per-frame"],
    typer.Option("--ids", help="One node an entity, or a new one in each frame."),
]
EveryOption = Annotated[
    float | None, typer.Option("--every", metavar="SECONDS", help="Keep one frame every so often.")
]
WithOsmOption = Annotated[bool, typer.Option("--with-osm", help="Include OpenStreetMap data (ODbL).")]
WithMotionOption = Annotated[bool, typer.Option("--with-motion", help="Include derived events.")]
WithAcceptedOption = Annotated[bool, typer.Option("--with-accepted", help="Include accepted predictions.")]


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    datasets: DatasetsOption = None,
    shape: ShapeOption = "complete",
    scenes: ScenesOption = "frames",
    ids: IdsOption = "track",
    every: EveryOption = None,
    with_osm: WithOsmOption = False,
    with_accepted: WithAcceptedOption = False,
    with_boxes: Annotated[
        bool, typer.Option("--with-boxes", help="Put box nodes into the graph too.")
    ] = False,
    with_motion: WithMotionOption = False,
    endpoint: EndpointOption = None,
    timeout: TimeoutOption = None,
    store: StoreOption = None,
) -> None:
    """Write a folder that trains models with no store. Without --dataset: all but detections."""
    from scenedata.export import ExportOptions

    options = ExportOptions(shape, scenes, ids, every, with_osm, with_accepted, with_boxes, with_motion)
    made = source(store, endpoint, timeout).export(folder, datasets=datasets, options=options)
    sizes = (f"{len(part):,}" for part in (made.triples, made.nodes, made.relations))
    log.info("Wrote %s: %s triples, %s entities, %s relations.", folder, *sizes)
    report_licence(made.info.licence)
