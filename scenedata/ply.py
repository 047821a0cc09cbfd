"""The vertices of a PLY file, ASCII or binary."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from scenedata.errors import UserError

MAX_HEADER_BYTES = 1 << 20
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16",
    "int": "int32", "uint": "uint32", "float": "float32", "double": "float64",
}  # fmt: skip
_TYPES |= {name: name for name in _TYPES.values()}


@dataclass
class _Element:
    name: str
    count: int
    fields: list[tuple[str, str]] = field(default_factory=list)
    least_list_bytes: int = 0

    @property
    def least_bytes(self) -> int:
        """The element's size in a binary file: exact without lists."""
        return self.count * (np.dtype(self.fields).itemsize + self.least_list_bytes)


def vertex_fields(path: Path) -> list[str]:
    """The names of the vertex properties."""
    with path.open("rb") as file:
        return list(dict(_vertices(_header(path, file.read(MAX_HEADER_BYTES))[1]).fields))


def read_vertices(path: Path, fields: list[str]) -> dict[str, np.ndarray]:
    """Return the named vertex properties, each of shape (n,). A cut-off file is a ``UserError``."""
    content = path.read_bytes()
    encoding, elements, header_bytes = _header(path, content)
    vertices = _vertices(elements)
    before = elements[: elements.index(vertices)] if vertices in elements else []
    for name in fields:
        if name not in dict(vertices.fields):
            has = ", ".join(dict(vertices.fields)) or "none"
            raise UserError(f"{path} has no vertex property {name!r}; it has: {has}.")
    if any(element.least_list_bytes for element in (*before, vertices)):
        raise UserError(f"{path} has a list property before the end of its vertices, which is not supported.")
    body = np.frombuffer(content, np.uint8, offset=header_bytes)
    if encoding == "ascii":
        line_starts = np.concatenate([[0], np.flatnonzero(body == ord("\n")) + 1, [len(body)]])
        # Only a file that goes on after its vertices may lack the last newline: an id could be cut short.
        unfinished = line_starts[-2] < len(body) and any(e.count for e in elements[len(before) + 1 :])
        _check_whole(path, "lines", len(line_starts) - 2 + unfinished, sum(e.count for e in elements))
        first = sum(element.count for element in before)
        rows = _ascii_rows(path, body[line_starts[first] : line_starts[first + vertices.count]], vertices)
    else:
        _check_whole(path, "bytes", len(body), sum(element.least_bytes for element in elements))
        row_type = np.dtype(vertices.fields).newbyteorder(_BYTE_ORDERS[encoding])  # type: ignore[arg-type]
        rows = np.frombuffer(body, row_type, vertices.count, sum(element.least_bytes for element in before))
    return {name: rows[name].astype(dict(vertices.fields)[name]) for name in fields}


def write_vertices(path: Path, vertices: np.ndarray, *, binary: bool = False, comment: str = "") -> None:
    """Write a structured array of little-endian fields as a PLY with no faces."""
    names = {numpy_name: name for name, numpy_name in reversed(_TYPES.items())}
    fields = vertices.dtype.names or ()
    header = [
        "ply",
        f"format {'binary_little_endian' if binary else 'ascii'} 1.0",
        f"comment {comment}",
        f"element vertex {len(vertices)}",
        *(f"property {names[vertices.dtype[name].name]} {name}" for name in fields),
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        if binary:
            file.write(vertices.tobytes())
        else:
            table = pa.table({name: vertices[name] for name in fields})
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter=" "))


def _vertices(elements: list[_Element]) -> _Element:
    return next((element for element in elements if element.name == "vertex"), _Element("vertex", 0))


def _header(path: Path, content: bytes) -> tuple[str, list[_Element], int]:
    """The encoding, the elements, and where their data starts."""
    end = re.search(rb"\nend_header[ \r]*\n", content[:MAX_HEADER_BYTES])
    if not content.startswith(b"ply") or end is None:
        raise UserError(f"{path} is not a PLY file, or is cut off in its header.")
    header = content[: end.start()].decode("latin-1")
    encoding, elements = "", list[_Element]()
    for number, line in enumerate(header.split("\n")[1:], start=2):
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal() and len(count) < 19:
                elements.append(_Element(name, int(count)))
            case ["property", "list", length, item, _] if elements and {length, item} <= _TYPES.keys():
                least_items = 3 if elements[-1].name == "face" and not elements[-1].least_list_bytes else 0
                sizes = [np.dtype(_TYPES[name]).itemsize for name in (length, item)]
                elements[-1].least_list_bytes += sizes[0] + least_items * sizes[1]
            case ["property", kind, name] if (
                elements and kind in _TYPES and name not in dict(elements[-1].fields)
            ):
                elements[-1].fields.append((name, _TYPES[kind]))
            case [] | ["comment" | "obj_info", *_]:
                pass
            case _:
                raise UserError(f"{path}, line {number}: {line.strip()[:80]!r} is not a PLY header line.")
    if not encoding:
        raise UserError(f"{path} has no format line in its header.")
    return encoding, elements, end.end()


def _check_whole(path: Path, unit: str, found: int, declared: int) -> None:
    if found < declared:
        raise UserError(f"{path} is cut off: its header declares {declared:,} {unit}, and {found:,} follow.")


def _ascii_rows(path: Path, text: np.ndarray, vertices: _Element) -> np.ndarray:
    row_type = np.dtype(vertices.fields)
    if not vertices.count:
        return np.empty(0, row_type)
    try:
        rows = np.loadtxt(text.tobytes().splitlines(), row_type, comments=None, ndmin=1)
    except ValueError as error:
        raise UserError(f"{path} has a damaged vertex: {str(error).partition('; use')[0]}") from None
    _check_whole(path, "vertices", len(rows), vertices.count)
    return rows
