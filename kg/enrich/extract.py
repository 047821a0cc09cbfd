"""Reading the geometry and tags of the OSM elements around some positions. Only those stay in memory."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from kg.enrich.conversion import as_opl
from kg.enrich.opl import Box, Elements, OplFile, joined
from kg.enrich.tag_table import TagTable
from scenedata.errors import UserError
from scenedata.report import listing, log

# A way is read if one of its nodes is this near a position, which finds segments of up to twice this length.
REACH_M = 2500.0
_EARTH_RADIUS_M = 6_371_000.0
# A closed way with one of these keys is a loop, not an area, unless it says area=yes.
_LINEAR_KEYS = ("highway", "railway", "barrier", "junction")
GEOMETRY_ADVICE = "Use an extract with whole ways; from Overpass, end the query with `out geom;`."


@dataclass(frozen=True)
class Extract:
    """The part of an OSM file that lies around the positions."""

    shapes: pd.DataFrame
    """``element`` and ``shape``, in degrees. A way that the file's edge cuts has a row for each piece."""
    tags: pd.DataFrame
    loose_ends: pd.DataFrame
    """``element`` and ``shape``: each point where an element goes on, but the file lacks how."""
    declared_boxes: tuple[Box, ...]
    box: Box
    """The box around ``declared_boxes``, or without any, around the file's nodes."""


class _SeenIds:
    """A set of ids in fixed memory. An id that was added is always found, and any other seldom."""

    _SIZE = 16_777_213  # a prime

    def __init__(self) -> None:
        self._seen = np.zeros(self._SIZE, bool)

    def add(self, ids: np.ndarray) -> None:
        self._seen[ids % self._SIZE] = True

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        return self._seen[ids % self._SIZE]


def boundaries(tags: pd.DataFrame) -> pd.Series:
    """The elements that are tagged as named administrative boundaries."""
    administrative = tags.loc[(tags["key"] == "boundary") & (tags["value"] == "administrative"), "element"]
    return administrative[administrative.isin(tags.loc[tags["key"] == "name", "element"])]


def read_extract(path: Path, lon_lat: np.ndarray, table: TagTable) -> Extract:
    """Read the elements that ``table`` maps near (n, 2) positions, and all administrative boundaries."""
    with as_opl(path) as opl:
        placed_nodes, placed_ways = _SeenIds(), _SeenIds()
        near_ids, nodes, node_box = _near_nodes(opl, lon_lat, table, placed_nodes)
        if not np.isfinite(node_box).all():
            raise UserError(f"{path} holds no nodes, so nothing in it has a position. {GEOMETRY_ADVICE}")
        near_way_ids, ways, lost_ways = _near_ways(opl, near_ids, table, path, placed_nodes, placed_ways)
        relations, lost_areas = _areas(opl, near_way_ids, table, placed_ways)
        lost_ways = lost_ways.where(~placed_ways[lost_ways.ids()])  # Overpass may list a way twice
        if lost := [name for each in (lost_ways, lost_areas) for name in table.mapped(each.tags()).unique()]:
            raise UserError(
                f"{path} lacks the coordinates of {len(lost):,} of its roads and features "
                f"({listing(lost, 3)}), so it cannot tell what is near a frame. {GEOMETRY_ADVICE}"
            )
        members = relations.member_ways()
        member_ids = pd.Index(members["way"].unique())
        listed = [each.where(_among(each.ids(), member_ids)) for each in opl.scan("way")]
        pieces, ends = _pieces(opl, joined("way", [ways, *listed]))

    tags = pd.concat([elements.tags() for elements in (nodes, ways, relations)], ignore_index=True)
    points = pd.DataFrame({"element": nodes.names(), "shape": shapely.points(nodes.lon_lat())})
    areas = _relation_shapes(relations, members, pieces)
    shapes = pd.concat([points, _way_shapes(ways, pieces, tags), areas], ignore_index=True)
    ends = pd.DataFrame({"way": ways.ids(), "element": ways.names()}).merge(ends)
    outlines = areas[shapely.get_dimensions(areas["shape"].to_numpy()) == 1]
    ends = pd.concat([ends[["element", "shape"]], outlines.assign(shape=shapely.boundary(outlines["shape"]))])
    names = _names_of_new(shapes)

    def renamed(elements: pd.Series) -> pd.Series:
        return elements.map(names).astype("str").fillna(elements)

    shapes, tags, ends = (
        rows.assign(element=rows["element"].astype("str").pipe(renamed))
        for rows in (shapes, tags.drop_duplicates(["element", "key"]), ends.reset_index(drop=True))
    )
    boxes = np.array(opl.declared_boxes or [node_box])
    (west, south), (east, north) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    return Extract(shapes, tags, ends, opl.declared_boxes, (west, south, east, north))


def _names_of_new(shapes: pd.DataFrame) -> dict[str, str]:
    """Names for the elements with negative ids, such as ``way/-1-9f3a21c0``.

    An editor numbers what was drawn in it from -1 in every file, so a digest of the shape tells them apart.
    """
    new = shapes[shapes["element"].astype("str").str.contains("/-", regex=False)].drop_duplicates("element")
    drawn = zip(new["element"], shapely.to_wkb(new["shape"].to_numpy(), byte_order=1), strict=True)
    return {name: f"{name}-{zlib.crc32(shape):08x}" for name, shape in drawn}


def _any_by_row(rows: np.ndarray, elements: Elements) -> np.ndarray:
    """Whether each of ``elements`` is among these row numbers."""
    return np.bincount(rows, minlength=len(elements)) > 0


def _among(ids: np.ndarray, wanted: pd.Index) -> np.ndarray:
    return wanted.get_indexer(pd.Index(ids)) >= 0  # the index keeps its hash table from block to elements


def _on_sphere_m(lon_lat: np.ndarray) -> np.ndarray:
    lon, lat = np.radians(lon_lat).T
    unit = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return _EARTH_RADIUS_M * unit


def _wanted(elements: Elements, table: TagTable) -> Elements:
    """The elements that ``table`` gives a class, and administrative boundaries."""
    if not len(elements):  # most blocks of a large file
        return elements
    tags = elements.tags()
    return elements.where(elements.names().isin(pd.concat([table.mapped(tags), boundaries(tags)])).to_numpy())


def _near_nodes(
    opl: OplFile, lon_lat: np.ndarray, table: TagTable, placed_nodes: _SeenIds
) -> tuple[pd.Index, Elements, Box]:
    """The ids of all nodes within reach, those among them that are wanted, and the box of the whole file."""
    driven = KDTree(np.unique(_on_sphere_m(lon_lat).round(-2), axis=0))
    ids, wanted = [np.empty(0, np.int64)], []
    low, high = np.full(2, np.inf), np.full(2, -np.inf)
    for elements in opl.scan("node"):
        positions = elements.lon_lat()
        placed = np.isfinite(positions).all(axis=1)
        positions = positions[placed]
        placed_nodes.add(elements.ids()[placed])
        low = np.minimum(low, positions.min(axis=0, initial=np.inf))
        high = np.maximum(high, positions.max(axis=0, initial=-np.inf))
        distance_m, _ = driven.query(_on_sphere_m(positions), distance_upper_bound=REACH_M)
        near = elements.where(placed).where(np.isfinite(distance_m))
        ids.append(near.ids().copy())
        wanted.append(_wanted(near, table))
    return pd.Index(np.concatenate(ids)).unique(), joined("node", wanted), (low[0], low[1], high[0], high[1])


def _near_ways(
    opl: OplFile,
    node_ids: pd.Index,
    table: TagTable,
    path: Path,
    placed_nodes: _SeenIds,
    placed_ways: _SeenIds,
) -> tuple[pd.Index, Elements, Elements]:
    """The ids of all ways through these nodes; the wanted ones, with boundaries from anywhere; and the
    wanted ways of which the file has no node."""
    ids, wanted, lost = [np.empty(0, np.int64)], [], []
    for elements in opl.scan("way"):
        way_ids, (rows, nodes) = elements.ids(), elements.nodes()
        is_near = _any_by_row(rows[_among(nodes, node_ids)], elements)
        is_placed = _any_by_row(rows[placed_nodes[nodes]], elements)
        ids.append(way_ids[is_near])
        placed_ways.add(way_ids[is_placed])
        wanted.append(_wanted(elements.where(is_near | elements.has_key("admin_level")), table))
        lost.append(_wanted(elements.where(~is_placed), table))
    if not wanted:
        log.warning("%s holds nodes but no ways, so no roads. It may be cut off.", path)
    return pd.Index(np.concatenate(ids)).unique(), joined("way", wanted), joined("way", lost)


def _areas(
    opl: OplFile, way_ids: pd.Index, table: TagTable, placed_ways: _SeenIds
) -> tuple[Elements, Elements]:
    """The wanted relations that enclose an area: those that use these ways, with boundaries from anywhere;
    and those of which the file has no way."""
    wanted, lost = [], []
    for elements in opl.scan("relation"):
        members = elements.member_ways()
        rows, ways = members["row"].to_numpy(), members["way"].to_numpy()
        is_near = _any_by_row(rows[_among(ways, way_ids)], elements)
        wanted.append(_wanted_areas(elements.where(is_near | elements.has_key("admin_level")), table))
        lost.append(_wanted_areas(elements.where(~_any_by_row(rows[placed_ways[ways]], elements)), table))
    return joined("relation", wanted), joined("relation", lost)


def _wanted_areas(relations: Elements, table: TagTable) -> Elements:
    tags = relations.tags()
    areas = tags["element"][(tags["key"] == "type") & tags["value"].isin(["multipolygon", "boundary"])]
    return _wanted(relations.where(relations.names().isin(areas).to_numpy()), table)


def _pieces(opl: OplFile, ways: Elements) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two tables of ``way`` and ``shape``: a line for each run of two or more nodes that the file holds, and
    a point for each node next to one that it lacks."""
    rows, node_ids = ways.nodes()
    codes, distinct = pd.factorize(node_ids)
    needed, known = pd.Index(distinct), np.full((len(distinct), 2), np.nan)
    for elements in opl.scan("node"):
        at = needed.get_indexer(pd.Index(elements.ids()))
        known[at[at >= 0]] = elements.where(at >= 0).lon_lat()
    positions = known[codes]
    placed = np.isfinite(positions).all(axis=1)
    run = np.cumsum(~placed | (np.diff(rows, prepend=-1) != 0))
    keep = placed & (np.bincount(run, weights=placed)[run] >= 2)
    _, first, piece = np.unique(run[keep], return_index=True, return_inverse=True)
    shapes = shapely.linestrings(positions[keep], indices=piece) if keep.any() else np.empty(0, object)
    breaks = np.flatnonzero((placed[:-1] != placed[1:]) & (rows[:-1] == rows[1:]))
    ends = breaks + placed[breaks + 1]
    return (
        pd.DataFrame({"way": ways.ids()[rows[keep][first]], "shape": shapes}),
        pd.DataFrame({"way": ways.ids()[rows[ends]], "shape": shapely.points(positions[ends])}),
    )


def _way_shapes(ways: Elements, pieces: pd.DataFrame, tags: pd.DataFrame) -> pd.DataFrame:
    """A line for each piece of ``ways``, or a polygon where it is closed and its tags make it an area."""
    found = pd.DataFrame({"way": ways.ids(), "element": ways.names()}).merge(pieces)
    shapes = found["shape"].to_numpy(copy=True)
    linear = found["element"].isin(tags.loc[tags["key"].isin(_LINEAR_KEYS), "element"])
    area_tags = tags[tags["key"] == "area"].drop_duplicates("element")
    said = found["element"].map(area_tags.set_index("element")["value"])
    closed = shapely.is_closed(shapes) & (shapely.get_num_points(shapes) >= 4)
    is_area = closed & ((said == "yes") | (~linear & (said != "no"))).to_numpy()
    corners, ring = shapely.get_coordinates(shapes[is_area], return_index=True)
    if is_area.any():
        shapes[is_area] = shapely.polygons(shapely.linearrings(corners, indices=ring))
    return pd.DataFrame({"element": found["element"], "shape": shapes})


def _relation_shapes(relations: Elements, members: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
    """Areas from the rings that close. Where the file's edge cuts every outer ring, the lines that remain."""
    names, rows = relations.names(), []
    for row, parts in members.drop_duplicates().merge(pieces).groupby("row"):
        shapes, is_inner = parts["shape"].to_numpy(), parts["is_inner"].to_numpy()
        outline = shapely.multilinestrings(shapes)
        outer_closes = not shapely.build_area(shapely.GeometryCollection(list(shapes[~is_inner]))).is_empty
        rows.append((names[row], shapely.build_area(outline) if outer_closes else outline))
    return pd.DataFrame(rows, columns=["element", "shape"])
