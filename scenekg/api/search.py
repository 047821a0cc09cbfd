"""Scenario search and named queries: the Python twins of ``find`` and ``query``.

pandas is imported only where a DataFrame or images are asked for, as it takes longer than most searches.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kg.search.hits import HitTable
from kg.search.parameters import bind_parameters
from kg.search.patterns import with_prefixes
from kg.search.plan import Plan
from kg.search.request import Search
from kg.search.scope import report_unindexed
from kg.sparql import results
from kg.sparql.guard import guarded
from kg.sparql.query import Result, check_query, run_query
from kg.store.local import Store
from kg.store.state import Snapshot
from queries.named import NamedQuery, library, parameters_of
from scenedata.errors import UserError, unknown
from scenedata.options import Names, key_values, listed

if TYPE_CHECKING:
    import pandas as pd

    from scenekg.api.queryable import Queryable
    from scenekg.pictures.images import MediaRoots

T = TypeVar("T")
Columns = dict[str, list[Any]]
Parameters = Mapping[str, object] | None

_DTYPES = {"frames": "int64", "lat": "float64", "lon": "float64"}


@dataclass(frozen=True)
class Pictures:
    """What to do about the hits' camera images."""

    as_rows: bool = False
    sheet: Path | None = None
    cameras: Sequence[str] = ()
    media_root: "MediaRoots" = None

    def __post_init__(self) -> None:
        if self.sheet is not None:
            from scenekg.pictures.contact_sheet import check_name

            check_name(self.sheet)
        elif not self.as_rows and (self.cameras or self.media_root):
            raise UserError("--camera and --media-root go with --images or --sheet.")


def find(
    graph: "Queryable",
    *,
    images: bool = False,
    sheet: Path | str | None = None,
    cameras: Names = None,
    media_root: "MediaRoots" = None,
    **conditions: Any,
) -> "pd.DataFrame":
    """The frames that meet every condition: ``dataset``, ``sequence`` and the source's own ``frame`` id.

    ``conditions`` are those of :func:`search_of`, such as ``with_=["Cyclist:within=10"], night=True``.
    ``images`` gives one row per camera image, with ``camera`` and ``filepath``; ``sheet`` also draws them.
    Frames that cannot answer a condition are left out, and counted in the log.
    """
    search = search_of(**conditions)
    pictures = Pictures(images, None if sheet is None else Path(sheet), listed(cameras), media_root)
    return _dataframe(found(graph, search, pictures, positions=search.positions)[1])


def find_query(graph: "Queryable", **conditions: Any) -> str:
    """The SPARQL that :func:`find` would run. It gives every hit, in no order."""
    search = search_of(**conditions)
    return graph.store.read(lambda snapshot: Plan(snapshot, search).query)


def search_of(
    *,
    with_: Names = None,
    without: Names = None,
    near: Names = None,
    missed: Names = None,
    where: Mapping[str, object] | Names = None,
    night: bool | None = None,
    street: str | None = None,
    with_predicted: float | None = None,
    datasets: Names = None,
    sequences: Names = None,
    clips: bool = False,
    per_sequence: int | None = None,
    limit: int | None = None,
    positions: bool = False,
) -> Search:
    """The options of ``scenekg find``. ``night=False`` is day; ``positions`` adds ``lat`` and ``lon``."""
    if isinstance(where, Mapping):
        where = [f"{key}={value}" for key, value in where.items()]
    return Search(
        with_=listed(with_),
        without=listed(without),
        near=listed(near),
        missed=listed(missed),
        where=key_values(listed(where), "where"),
        night=night,
        street=street,
        with_predicted=with_predicted,
        datasets=listed(datasets),
        sequences=listed(sequences),
        clips=clips,
        per_sequence=per_sequence,
        limit=limit,
        positions=positions,
    )


def found(
    graph: "Queryable", search: Search, pictures: Pictures, *, positions: bool
) -> tuple[HitTable, Columns]:
    """Run a search: its hits, and the table to print, which has ``lat`` and ``lon`` if ``positions``."""

    def read(snapshot: Snapshot) -> tuple[HitTable, Columns]:
        listing = HitTable.of(guarded(lambda: Plan(snapshot, search).run()), search)
        table = listing.columns(positions=positions)
        if pictures.as_rows or pictures.sheet:
            images = _images(snapshot, table, pictures)
            if pictures.as_rows:
                table = {
                    name: column.to_numpy(object, na_value=None).tolist() for name, column in images.items()
                }
        return listing, table

    return graph.store.read(read)


def named_query(
    graph: "Queryable", query: str, params: Parameters = None, *, allow_service: bool = False
) -> "pd.DataFrame":
    """Run a query of the library by its name, or SPARQL text, with ``params`` bound as RDF terms."""
    return read_query(graph, query, params, results.dataframe, allow_service=allow_service)


def read_query(
    graph: "Queryable",
    query: str,
    params: Parameters,
    reader: Callable[[Result], T],
    *,
    allow_service: bool = False,
) -> T:
    """As :func:`named_query`, returning what ``reader`` makes of Oxigraph's result."""
    text = _checked(graph, query, allow_service)

    def read(snapshot: Snapshot) -> T:
        report_unindexed(snapshot.manifest)
        whole = bind_parameters(snapshot.index, text, params or {})
        return guarded(lambda: reader(run_query(snapshot.index, whole)), len(whole))

    return graph.store.read(read)


def query_text(
    graph: "Queryable", query: str, params: Parameters = None, *, allow_service: bool = False
) -> str:
    """The SPARQL that :func:`named_query` would run, with its prefixes declared."""
    text = _checked(graph, query, allow_service)
    return with_prefixes(
        graph.store.read(lambda snapshot: bind_parameters(snapshot.index, text, params or {}))
    )


def from_library(query: str) -> NamedQuery | None:
    """The named query, if ``query`` is a name and not SPARQL."""
    if not re.fullmatch(r"[\w-]+", query):
        return None
    known, name = library(), query.lower().replace("_", "-")
    if name not in known:
        raise unknown("named query", query, known)
    return known[name]


def library_listing() -> Columns:
    """Each named query's ``name``, ``parameters`` with their defaults, and ``summary``."""
    known = library().values()
    defaults = [
        [f"{name}={each.default}" for name, each in parameters_of(query.text).items()] for query in known
    ]
    return {
        "name": [query.name for query in known],
        "parameters": list(map(" ".join, defaults)),
        "summary": [query.summary for query in known],
    }


def named_queries() -> "pd.DataFrame":
    """:func:`library_listing` as a DataFrame."""
    return _dataframe(library_listing())


def _checked(graph: "Queryable", query: str, allow_service: bool) -> str:
    if named := from_library(query):
        return named.text
    check_query(query, allow_service=allow_service, allow_graphs=not isinstance(graph.store, Store))
    return query


def _images(snapshot: Snapshot, table: Columns, pictures: Pictures) -> "pd.DataFrame":
    from kg.store import record
    from scenekg.pictures.images import with_images

    loaded = snapshot.manifest.of_kind("dataset")
    hit_in = set(table["dataset"])
    datasets = {
        graph.name: record.read_tables(snapshot, graph, ["images"] if graph.name in hit_in else [])
        for graph in loaded
    }
    images = with_images(_dataframe(table), datasets, pictures.media_root)
    if pictures.cameras and len(images):
        for camera in pictures.cameras:
            if camera not in (known := set(images["camera"].dropna().unique())):
                raise unknown("camera", camera, known)
        images = images[images["camera"].isin(pictures.cameras)]
    if pictures.sheet:
        from scenekg.pictures.contact_sheet import write_sheet

        write_sheet(images, pictures.sheet)
    return images


def _dataframe(table: Columns) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series(cells, dtype=_DTYPES.get(name, "str")) for name, cells in table.items()}
    )
