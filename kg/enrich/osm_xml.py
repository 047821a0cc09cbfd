"""The OSM XML of JOSM and Overpass, where it holds what osmium overlooks or refuses.

osmium reads an element marked ``action="delete"`` as present, keeps only the first ``<bounds>``, ignores
Overpass's report of a failure, and refuses ``<center>`` and coordinates inside a relation. It is much the
faster, so it reads every file that has none of these.
"""

import bz2
import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from kg.enrich.opl import Box
from scenedata.errors import UserError

_OPENERS = {".gz": gzip.open, ".bz2": bz2.open}
_MARKS = (b"action=", b"<remark", b"<center", b"</member>", b"<nd lat", b"<nd/>", b"<osmChange")
_CHUNK_BYTES = 1 << 22
_NEEDS_ESCAPE = re.compile(r"[\x00-\x20%,=@]")


def needs_own_reader(path: Path) -> bool:
    """Whether an XML file may hold something that osmium would misread."""
    bounds = 0
    with _opened(path) as file:
        # Each chunk runs on to the end of a line, so that no mark is cut in two.
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            bounds += chunk.count(b"<bounds")
            if bounds > 1 or any(mark in chunk for mark in _MARKS):
                return True
    return False


def write_opl(path: Path, target: Path) -> list[Box]:
    """Write an XML file as OPL with versions and locations on ways, and return the boxes that it declares."""
    boxes = []
    with target.open("w", encoding="utf-8", newline="\n") as opl:
        for element in _top_elements(path):
            if element.tag in ("node", "way", "relation"):
                opl.writelines(_lines(element))
            elif element.tag == "bounds":
                sides = ("minlon", "minlat", "maxlon", "maxlat")
                west, south, east, north = (float(element.attrib[side]) for side in sides)
                boxes.append((west, south, east, north))
            elif element.tag == "remark" and "error" in (remark := " ".join((element.text or "").split())):
                raise UserError(
                    f"{path} is incomplete. Overpass wrote in it: {remark[:300]!r}. "
                    "Download it again, with a smaller area or a longer timeout."
                )
    return boxes


def _opened(path: Path) -> IO[bytes]:
    return _OPENERS.get(path.suffix, open)(path, "rb")  # type: ignore[operator]


def _top_elements(path: Path) -> Iterator[ElementTree.Element]:
    """The children of the root, each whole. None stays in memory."""
    with _opened(path) as file:
        events = ElementTree.iterparse(file, ("start", "end"))
        root, depth = next(events)[1], 0
        if root.tag == "osmChange":
            raise UserError(f"{path} holds edits to a map; give an extract of the map itself.")
        if root.tag != "osm":
            raise ValueError(f"it starts with <{root.tag}>")
        for event, element in events:
            depth += 1 if event == "start" else -1
            if not depth:
                yield element
                root.clear()


def _lines(element: ElementTree.Element) -> Iterator[str]:
    """An element's line. A relation's comes after one for each way whose coordinates it holds."""
    deleted = element.get("action") == "delete" or element.get("visible") == "false"
    state = f"v{int(element.get('version', 0))} d{'D' if deleted else 'V'}"
    tags = ",".join(f"{_escaped(tag.get('k'))}={_escaped(tag.get('v'))}" for tag in element.findall("tag"))
    if element.tag == "node":
        rest = " ".join(_location(element))
    elif element.tag == "way":
        rest = _nodes(element)
    else:
        ways = [(int(way.attrib["ref"]), way) for way in element.findall("member[@type='way']")]
        yield from (f"w{ref} v0 dV T {_nodes(way)}\n" for ref, way in ways if len(way))
        rest = "M" + ",".join(f"w{ref}@{_escaped(way.get('role'))}" for ref, way in ways)
    yield f"{element.tag[0]}{int(element.attrib['id'])} {state} T{tags} {rest}\n"


def _location(node: ElementTree.Element) -> tuple[str, str]:
    """OPL's x and y, to OSM's seven decimals; bare letters where the node has no location."""
    if "lon" not in node.attrib:
        return "x", "y"
    return f"x{float(node.attrib['lon']):.7f}", f"y{float(node.attrib['lat']):.7f}"


def _nodes(way: ElementTree.Element) -> str:
    return "N" + ",".join(f"n{_ref(node)}{''.join(_location(node))}" for node in way.findall("nd"))


def _ref(node: ElementTree.Element) -> int:
    """A node's id. Overpass may give only its place, which then makes an id far below any editor's."""
    if "ref" in node.attrib or "lon" not in node.attrib:
        return int(node.get("ref", 0))
    lon, lat = (round(float(node.attrib[axis]) * 1e7) for axis in ("lon", "lat"))
    return -(5 * 10**18 + (lon << 31) + lat)


def _escaped(text: str | None) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: f"%{ord(found[0]):x}%", text or "")
