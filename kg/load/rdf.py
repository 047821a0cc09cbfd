"""Reading a user's RDF file, without the network and within stated limits."""

import codecs
import math
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import pyoxigraph
from pyoxigraph import RdfFormat, Triple

from kg.export.dump import FORMATS
from kg.load import rdf_checks
from kg.store.manifest import DEFAULT_BASE
from scenedata.errors import UserError
from scenedata.files import check_file
from scenedata.userfiles import limits

MAX_BYTES = 32 * 2**30
MAX_JSON_LD_BYTES = 2 * 2**30
"""JSON-LD is held in memory whole; the other formats stream."""

_FORMATS = FORMATS | {".json": RdfFormat.JSON_LD}
_WRITTEN_IN_FULL = (RdfFormat.N_TRIPLES, RdfFormat.N_QUADS)
_HEAD_BYTES = 1024


def read_rdf(path: Path) -> Iterator[Triple]:
    """Yield the triples of a file, plain or gzipped, in the format of its ending. Graph names are dropped.

    Relative IRIs resolve against a base made from the file's name, so they are the same on every machine.
    """
    check_file(path, math.inf)
    rdf_format, has_byte_order_mark = _format(path)
    size_bytes = _check(path, rdf_format)
    base = f"{DEFAULT_BASE}file/{quote(path.name.partition('.')[0], safe='', errors='replace')}"
    # A long prefix that is used over and over expands like a zip bomb, so it has the same limit.
    spare_bytes = limits.allowed_expansion(size_bytes)
    may_expand = rdf_format not in _WRITTEN_IN_FULL
    with limits.open_unpacked(path) as stream:
        stream.read(len(codecs.BOM_UTF8) * has_byte_order_mark)
        try:
            for quad in pyoxigraph.parse(stream, rdf_format, base_iri=base):  # type: ignore[arg-type]
                if isinstance(quad.object, Triple):
                    raise rdf_checks.triple_terms_error(path)
                triple = quad.triple
                if may_expand and (spare_bytes := spare_bytes - len(str(triple))) < 0:
                    limit = f"{limits.MAX_EXPANSION} times its size"
                    raise UserError(f"{path}: its triples come to more than the limit of {limit}.")
                yield triple
        except SyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            cause = re.sub(r"^Parser error (at|between) .*?: ", "", error.msg)[:300]
            raise UserError(f"{path}{line}: not valid {rdf_format.name}: {cause}") from None
        except MemoryError as error:
            raise UserError(f"{path} has a term that is past the parser's limit: {error}") from None


def _format(path: Path) -> tuple[RdfFormat, bool]:
    """The file's format, and whether it starts with UTF-8's byte-order mark."""
    suffix = limits.content_suffix(path)
    if suffix not in _FORMATS:
        raise UserError(f"{path} needs one of the endings {', '.join(_FORMATS)}, with or without .gz.")
    head = next(limits.chunks(path, MAX_BYTES), b"")[:_HEAD_BYTES]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UserError(f"{path} is in UTF-16; save it as UTF-8.")
    text = head.removeprefix(codecs.BOM_UTF8)
    # Ontology editors give .owl to Turtle too.
    is_turtle = suffix == ".owl" and re.match(rb"\s*([@#]|prefix|base|<\w+://)", text, re.IGNORECASE)
    return RdfFormat.TURTLE if is_turtle else _FORMATS[suffix], text != head


def _check(path: Path, rdf_format: RdfFormat) -> int:
    """Refuse what is past a limit, and return the file's unpacked size."""
    if rdf_format == RdfFormat.JSON_LD:
        check, limit_bytes = rdf_checks.check_json_ld, MAX_JSON_LD_BYTES
    else:
        check = rdf_checks.check_xml if rdf_format == RdfFormat.RDF_XML else rdf_checks.check_turtle
        limit_bytes = MAX_BYTES
    size_bytes = sum(map(len, limits.chunks(path, limit_bytes)))
    check(path, limits.chunks(path, limit_bytes))
    return size_bytes
