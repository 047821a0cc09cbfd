"""Turning an extract, whichever program wrote it, into plain OPL: the present map, with all its nodes."""

import errno
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args
from xml.etree.ElementTree import ParseError

import numpy as np
import osmium
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kg.enrich import osm_xml
from kg.enrich.opl import Box, Kind, OplFile
from scenedata.errors import UserError

_XML_ENDINGS = (".osm", ".osh", ".xml")
_ENDINGS = (*_XML_ENDINGS, ".pbf", ".o5m", ".opl")
_PLAIN = "opl,add_metadata=false"
# Each line gets a version and a mark of deletion as its second and third fields.
_FULL = "opl,add_metadata=version,locations_on_ways=true"
_DAMAGE = (RuntimeError, ValueError, OverflowError, EOFError, OSError, zlib.error, ParseError)


@contextmanager
def as_opl(path: Path) -> Iterator[OplFile]:
    """Convert an extract to plain OPL, in a temporary file."""
    name = path.name.removesuffix(".gz").removesuffix(".bz2")
    if not name.endswith(_ENDINGS):
        raise UserError(
            f"{path}: an extract's name must end in .osm (XML) or .osm.pbf, which tells its format."
        )
    if not path.stat().st_size:
        raise UserError(f"{path} is empty (0 bytes). Download the extract again.")
    with TemporaryDirectory(prefix="scenekg-osm-") as folder:
        try:
            opl = _convert(path, Path(folder), name.endswith(_XML_ENDINGS))
        except KeyError as error:
            raise UserError(f"{path} is damaged: an element lacks the attribute {error}.") from None
        except (*_DAMAGE, osmium.InvalidLocationError) as error:
            if "Write failed" in str(error) or getattr(error, "errno", None) == errno.ENOSPC:
                raise UserError(f"No room for a working copy of {path} in {folder}; set TMPDIR.") from None
            raise UserError(f"{path} is cut off, damaged or not OpenStreetMap data ({error}).") from None
        if not opl.path.stat().st_size:
            raise UserError(f"{path} is empty: it holds no nodes, ways or relations.")
        try:
            yield opl
        except pa.ArrowInvalid as error:
            raise UserError(f"{path} holds an element that is damaged or over 1 MB ({error}).") from None


def _convert(path: Path, folder: Path, is_xml: bool) -> OplFile:
    first = folder / "first.opl"
    if is_xml and osm_xml.needs_own_reader(path):
        boxes, is_plain = osm_xml.write_opl(path, first), False
    else:
        boxes, is_plain = _write_with_osmium(path, first)
    opl = OplFile(first, tuple(boxes))
    if is_plain or not first.stat().st_size:
        return opl
    with (folder / "plain.opl").open("wb") as plain:
        for lines in _plain_lines(opl):
            if len(lines):
                plain.write(
                    pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
                )
                plain.write(b"\n")
    first.unlink()
    return OplFile(folder / "plain.opl", opl.declared_boxes)


def _write_with_osmium(path: Path, target: Path) -> tuple[list[Box], bool]:
    """Write OPL. Returns the box that the header declares, if any, and whether the OPL is plain already."""
    with osmium.io.Reader(path.resolve(), osmium.osm.OBJECT) as reader:
        header = reader.header()
        # Only a PBF file's header says whether it holds history, or locations on its ways.
        features = {header.get(f"pbf_optional_feature_{number}") for number in range(8)}
        is_plain = path.suffix == ".pbf" and not header.has_multiple_object_versions
        is_plain &= "LocationsOnWays" not in features
        with osmium.SimpleWriter(osmium.io.File(str(target), _PLAIN if is_plain else _FULL)) as writer:
            osmium.apply(reader, writer)
    box = header.box()
    low, high = box.bottom_left, box.top_right
    return [(low.lon, low.lat, high.lon, high.lat)] if box.valid() else [], is_plain


def _plain_lines(full: OplFile) -> Iterator[pa.Array]:
    """The lines of the elements that exist now. A location on a way becomes a node of its own."""
    for kind in get_args(Kind):
        is_newest, start = _newest(full, kind), 0
        for elements in full.scan(kind):
            exists = np.asarray(pc.equal(pc.list_element(elements.fields, 2), "dV"))
            kept = elements.where(exists & is_newest[start : start + len(elements)]).fields
            start += len(elements)
            fields = [pc.list_element(kept, at) for at in (0, 3, 4, 5)[: 4 if kind == "node" else 3]]
            if kind == "way":
                nodes = pc.split_pattern(pc.utf8_slice_codeunits(fields[2], 1), ",").flatten()
                located = nodes.filter(pc.match_substring_regex(nodes, "y."))
                yield pc.replace_substring_regex(located, "x(.*)y", r" T x\1 y")
                fields[2] = pc.replace_substring_regex(fields[2], "x[^,]*", "")
            yield pc.binary_join_element_wise(*fields, " ")


def _newest(full: OplFile, kind: Kind) -> np.ndarray:
    """For each element of one kind, in the file's order, whether the file has no later version of it."""
    ids, versions = [np.empty(0, np.int64)], [np.empty(0, np.uint32)]
    for elements in full.scan(kind):
        ids.append(elements.ids())
        versions.append(elements.field(1).cast(pa.uint32()).to_numpy())
    every_id, version = np.concatenate(ids), pd.Series(np.concatenate(versions))
    if (every_id[1:] > every_id[:-1]).all():
        return np.ones(len(every_id), bool)
    return (version == version.groupby(every_id).transform("max")).to_numpy()
