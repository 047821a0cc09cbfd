"""Synthetic maps and drives, laid out in metres east and north of one origin."""

from xml.sax.saxutils import quoteattr

import pandas as pd
import pyproj

import scenekg

_GEOD = pyproj.Geod(ellps="WGS84")


def lon_lat(east_m, north_m):
    lon, lat, _ = _GEOD.fwd(8.45, 49.05, 0, north_m)
    return _GEOD.fwd(lon, lat, 90, east_m)[:2]


class Map:
    """Builds OSM XML. Ids are negative, as an editor's are, unless ``first_id`` says otherwise."""

    def __init__(self, first_id=-9000):
        self.lines = []
        self.last_id = first_id

    def _add(self, kind, attributes, children, tags):
        self.last_id += 1
        children += "".join(f"<tag k={quoteattr(k)} v={quoteattr(v)}/>" for k, v in tags.items())
        self.lines.append(f'<{kind} id="{self.last_id}" {attributes}>{children}</{kind}>')
        return self.last_id

    def node(self, east_m, north_m, **tags):
        lon, lat = lon_lat(east_m, north_m)
        return self._add("node", f'lon="{lon:.7f}" lat="{lat:.7f}"', "", tags)

    def way(self, points, **tags):
        """A point that is None is a node that the file lacks."""
        ids = {point: self.node(*point) if point else 1 for point in dict.fromkeys(points)}
        return self._add("way", "", "".join(f'<nd ref="{ids[point]}"/>' for point in points), tags)

    def square(self, west_m, south_m, east_m, north_m, **tags):
        corners = [(west_m, south_m), (east_m, south_m), (east_m, north_m), (west_m, north_m)]
        return self.way([*corners, corners[0]], **tags)

    def area(self, outer, inner=(), **tags):
        roles = [(way, "outer") for way in outer] + [(way, "inner") for way in inner]
        members = "".join(f'<member type="way" ref="{way}" role="{role}"/>' for way, role in roles)
        return self._add("relation", "", members, {"type": "multipolygon"} | tags)

    def boundary(self, half_width_m, level, name, **tags):
        ring = self.square(-half_width_m, -half_width_m, half_width_m, half_width_m)
        return self.area([ring], boundary="administrative", admin_level=str(level), name=name, **tags)

    def save(self, path):
        path.write_text('<osm version="0.6">\n' + "\n".join(self.lines) + "\n</osm>", encoding="utf-8")
        return path


def town():
    """A main street running east, which a side street crosses at 100 m."""
    world = Map()
    world.way([(-50, 0), (300, 0)], highway="primary", name="Main, 100% = Straße", **{"parking:left": "lane"})
    world.way([(100, -100), (100, 100)], highway="residential", name="Side Street")
    world.node(90, 0, highway="crossing")
    world.node(110, 0, highway="crossing", crossing="traffic_signals")
    world.node(0, 12, amenity="cafe", name="Blue Cup")
    world.square(-10, 20, 10, 40, building="yes", amenity="school")
    world.square(190, 5, 210, 25, building="no")
    return world


def drives(folder, name="drive", **sequences):
    """A store with a car in each frame. A sequence is a list of positions, or None for no position."""
    rows = [
        (sequence, frame, "car", *(lon_lat(*point) if point else (None, None)))
        for sequence, points in sequences.items()
        for frame, point in enumerate(points)
    ]
    table = pd.DataFrame(rows, columns=["sequence", "frame", "label", "lon", "lat"])
    table.to_csv(folder / f"{name}.csv", index=False)
    graph = scenekg.open(folder / "scenekg-store")
    graph.load("table", folder / f"{name}.csv")
    return graph


def by_frame(graph, pattern):
    """The sorted ``?v`` of ``pattern`` for each ``?f``, by sequence and frame: ``{"a0": [...]}``."""
    rows = graph.query(
        f"SELECT (CONCAT(?s, ?l) AS ?frame) ?v {{ {pattern} ?f rdfs:label ?l ; dso:isPartOf/rdfs:label ?s }}"
    )
    return {frame: sorted(values) for frame, values in rows.groupby("frame")["v"]}


def address_part(graph, part="street"):
    return by_frame(graph, f"?a dso:{part} ?v . ?f dso:hasLocation ?a .")


def map_classes(graph):
    return by_frame(graph, "?c rdfs:subClassOf+ dso:MapFeature ; rdfs:label ?v . ?f dso:includesType ?c .")
