"""One synthetic map, as JOSM, Overpass and osmium write it, gives one result."""

import copy
import gzip
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import osmium
import pandas as pd
import pytest

import ontology
from kg.enrich.extract import read_extract
from kg.enrich.nearby import locate
from kg.enrich.surroundings import merged
from kg.enrich.tag_table import no_user_tags, tag_table
from scenedata.errors import UserError
from tests.small_maps import Map, address_part, drives, lon_lat, map_classes, town

TABLE = tag_table(no_user_tags(), ontology.entity_classes(), "urn:base/")
POINTS = [(0, 2), (50, 2), (100, 40), (250, 2)]


def found_in(path, points=POINTS):
    positions = pd.DataFrame([lon_lat(*point) for point in points], columns=["lon", "lat"])
    extract = read_extract(path, positions.to_numpy(), TABLE)
    found = merged([locate(extract, positions.assign(heading_deg=float("nan")), TABLE, 30.0)])
    return {name: rows.to_numpy().tolist() for name, rows in found._asdict().items()}


def saved(root, path):
    ElementTree.ElementTree(root).write(path, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    world = town()
    halves = [[(220, 10), (280, 10), (280, 60)], [(280, 60), (220, 60), (220, 10)]]
    world.area([world.way(half) for half in halves], [world.square(240, 20, 260, 30)], leisure="park")
    world.boundary(400, 8, "Town")
    path = world.save(tmp_path_factory.mktemp("plain") / "map.osm")
    path.write_text(re.sub(r'(id|ref)="-', r'\1="', path.read_text("utf-8")), "utf-8")
    found = found_in(path)
    assert [len(found[name]) for name in ("covered", "roads", "inside", "near")] == [4, 4, 4, 5]
    return path, found


def stale(root, **marks):
    """Copies of the file's ways under other ids, put first."""
    for way in copy.deepcopy(root.findall("way")):
        way.attrib |= {"id": way.get("id")[1:]} | marks
        root.insert(0, way)


def josm(root):
    stale(root, action="delete")
    node = copy.deepcopy(root.find("node[tag]"))
    node.attrib |= {"id": "7", "action": "delete", "lon": "8.45"}
    root.append(node)


def invisible(root):
    stale(root, visible="false")


def history(root):
    for element in list(root):
        old = copy.deepcopy(element)
        old.attrib |= {"version": "1"} | ({"lat": "49.0501"} if element.tag == "node" else {})
        SubElement(old, "tag", k="amenity", v="hospital")
        element.set("version", "2")
        root.insert(0, old)
    stale(root, version="1")
    for way_id in {way.get("id") for way in root.findall("way") if len(way.get("id")) == 3}:
        SubElement(root, "way", id=way_id, version="3", visible="false")


def unsorted(root):
    root[:] = root[::-1]


def out_geom(root, refs=True):
    nodes, ways = ({each.get("id"): each for each in root.findall(kind)} for kind in ("node", "way"))
    for way in ways.values():
        for nd in way.findall("nd"):
            place = {axis: nodes[nd.get("ref")].get(axis) for axis in ("lat", "lon")}
            nd.attrib = nd.attrib | place if refs else place
        way.insert(0, Element("bounds", minlat="1", minlon="1", maxlat="2", maxlon="2"))
    for member in root.iter("member"):
        for nd in ways[member.get("ref")].findall("nd"):
            SubElement(member, "nd", lat=nd.get("lat"), lon=nd.get("lon"))
    root[:] = [Element("note"), Element("meta"), *(each for each in root if each.find("tag") is not None)]


def out_tags_geom(root):
    out_geom(root, refs=False)


def out_center_with_nodes(root):
    for element in (*root.findall("way"), *root.findall("relation")):
        element.insert(0, Element("center", lat="49.05", lon="8.45"))
    SubElement(root, "remark").text = "runtime remark: Timeout is 180 and maxsize is 536870912."


def without_plain_nodes(root):
    root[:] = [each for each in root if each.tag != "node" or len(each)]


def out_center(root):
    out_center_with_nodes(root)
    without_plain_nodes(root)


def without_member_ways(root):
    root[:] = [each for each in root if each.tag != "way" or each.find("tag") is not None]


def timed_out(root):
    SubElement(
        root, "remark"
    ).text = ' runtime error: Query timed out in "print" at line 4 after 26 seconds. '


def as_edits(root):
    root.tag = "osmChange"


def rewritten(plain, change, path):
    root = ElementTree.parse(plain[0]).getroot()
    change(root)
    return saved(root, path)


@pytest.mark.parametrize(
    "change", [josm, invisible, history, unsorted, out_geom, out_tags_geom, out_center_with_nodes]
)
def test_xml_of_each_writer_gives_the_plain_result(plain, change, tmp_path):
    path = rewritten(plain, change, tmp_path / "map.osm")
    (tmp_path / "map.osm.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert found_in(path) == found_in(tmp_path / "map.osm.gz") == plain[1]


@pytest.mark.parametrize("name", ["map.osh", "map.osh.pbf"])
def test_a_history_file_gives_the_map_as_it_is_now(plain, name, tmp_path):
    header = osmium.io.Header()
    header.has_multiple_object_versions = True
    with osmium.SimpleWriter(tmp_path / name, header=header) as writer:
        osmium.apply(rewritten(plain, history, tmp_path / "history.osm"), writer)
    assert found_in(tmp_path / name) == plain[1]


@pytest.mark.parametrize("ending", ["osm", "pbf", "opl"])
def test_locations_on_ways_give_the_plain_result(plain, ending, tmp_path):
    path = tmp_path / f"map.{ending}"
    with osmium.SimpleWriter(osmium.io.File(str(path), f"{ending},locations_on_ways=true")) as writer:
        for element in osmium.FileProcessor(plain[0]).with_locations("sparse_mem_map"):
            if not element.is_node() or element.tags:
                writer.add(element)
    assert found_in(path) == plain[1]


def test_each_of_several_bounds_counts_and_nothing_between_them(plain, tmp_path):
    def two_downloads(root):
        for west_m, east_m in ((-20, 20), (200, 280)):
            corners = map(str, (*lon_lat(west_m, -50), *lon_lat(east_m, 50)))
            root.insert(
                0,
                Element("bounds", dict(zip(("minlon", "minlat", "maxlon", "maxlat"), corners, strict=True))),
            )

    radius_m = dict(found_in(rewritten(plain, two_downloads, tmp_path / "map.osm"))["covered"])
    assert radius_m == pytest.approx({0: 20, 3: 30}, rel=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (out_center, "lacks the coordinates of 4 of its roads and features .*out geom"),
        (without_plain_nodes, "lacks the coordinates of 4 "),
        (without_member_ways, r"lacks the coordinates of 1 .*\(relation/"),
        (timed_out, "is incomplete.*Query timed out"),
        (as_edits, "holds edits"),
    ],
)
def test_a_file_without_its_geometry_is_refused_with_the_cause(plain, change, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        found_in(rewritten(plain, change, tmp_path / "map.osm"))


def test_a_frame_beside_a_broken_way_is_not_covered_and_gets_no_other_street(tmp_path, caplog):
    world = Map(first_id=100)
    beside = world.way([(-100, 20), (1100, 20)], highway="residential")
    world.way([(-10, 0), None, None], highway="primary")
    world.way([(1000, 30), None, None, (1000, 30)], building="yes")
    world.node(0, -100)
    found = found_in(world.save(tmp_path / "map.osm"), [(0, 0), (500, 0), (1000, 0)])
    assert dict(found["covered"]) == pytest.approx({1: 30}, rel=0.02)
    assert [row[:2] for row in found["roads"]] == [[1, f"way/{beside}"], [2, f"way/{beside}"]]
    assert "2 frames count as outside the map" in caplog.text
    with pytest.raises(UserError, match="lacks some coordinates"):
        found_in(tmp_path / "map.osm", [(0, 0)])


def test_two_editors_files_that_share_negative_ids_stay_apart(tmp_path):
    graph = drives(tmp_path, a=[(0, 0)], b=[(9000, 0)])
    for east_m, name, kind in ((0, "First Road", "primary"), (9000, "Second Road", "motorway")):
        world = Map()
        world.way([(east_m - 50, 0), (east_m + 50, 0)], highway=kind, name=name)
        graph.enrich("drive", osm=world.save(tmp_path / f"{kind}.osm"))
    assert address_part(graph) == {"a0": ["First Road"], "b0": ["Second Road"]}
    assert map_classes(graph) == {"a0": ["primary road"], "b0": ["motorway"]}


def test_among_whole_ways_a_break_counts_in_the_middle_of_the_map_and_not_at_its_rim(tmp_path):
    world = Map(first_id=100)
    for north_m in range(-600, 601, 100):
        world.way([(-600, north_m), (600, north_m)], highway="residential")
    world.way([(0, 10), None], highway="primary")
    world.way([(500, 10), (590, 10), None], highway="primary")
    radius_m = dict(found_in(world.save(tmp_path / "map.osm"), [(0, 0), (580, 0)])["covered"])
    assert radius_m == pytest.approx({1: 20}, rel=0.02)  # the map ends at 600 m
