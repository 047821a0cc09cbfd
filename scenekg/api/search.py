"""Scenario search: running ``find``, and adding the hits' camera images.

pandas is imported only where a DataFrame or images are asked for, as it takes longer than most searches.
"""

from typing import TYPE_CHECKING, Any

from kg.search.hits import HitTable
from kg.search.plan import Plan
from kg.search.request import Search
from kg.sparql.guard import guarded
from kg.store.state import Readable, Snapshot
from scenedata.errors import unknown
from scenedata.files import user_path
from scenekg.api.options import FindOptions

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, list[Any]]

_DTYPES = {"frames": "int64", "lat": "float64", "lon": "float64"}


def find(store: Readable, options: FindOptions) -> tuple[HitTable, Columns]:
    """Run a search, and return its hits and the table to print."""

    def read(snapshot: Snapshot) -> tuple[HitTable, Columns]:
        listing = HitTable.of(guarded(lambda: Plan(snapshot, options).run()), options, snapshot.manifest)
        table = listing.columns(positions=options.positions)
        if options.images or options.sheet:
            images = _images(snapshot, table, options)
            if options.images:
                table = {
                    name: cells.to_numpy(object, na_value=None).tolist() for name, cells in images.items()
                }
        if "accepted" in table:
            table["accepted"] = table.pop("accepted")  # after the images' columns
        return listing, table

    return store.read(read)


def find_query(store: Readable, search: Search) -> str:
    """The SPARQL that :func:`find` would run. It gives every hit, in no order."""
    return store.read(lambda snapshot: Plan(snapshot, search).query)


def dataframe(table: Columns) -> "pd.DataFrame":
    """The table of :func:`find`, with the same column types whether or not it has rows."""
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series(cells, dtype=_DTYPES.get(name, "str")) for name, cells in table.items()}
    )


def _images(snapshot: Snapshot, table: Columns, options: FindOptions) -> "pd.DataFrame":
    from kg.store import record
    from scenekg.pictures.images import with_images

    hit_in = set(table["dataset"])
    datasets = {
        graph.name: record.read_tables(snapshot, graph, ["images"] if graph.name in hit_in else [])
        for graph in snapshot.manifest.of_kind("dataset")
    }
    images = with_images(dataframe(table), datasets, options.media_root)
    if options.cameras and len(images):
        for camera in options.cameras:
            if camera not in (known := set(images["camera"].dropna().unique())):
                raise unknown("camera", camera, known)
        images = images[images["camera"].isin(options.cameras)]
    if options.sheet:
        from scenekg.pictures.contact_sheet import write_sheet

        write_sheet(images, user_path(options.sheet))
    return images
