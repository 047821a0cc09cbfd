"""Reading and writing the vertices of a PLY file, ASCII or binary. Faces are skipped without being parsed.

No library with a usable licence does this as well. 3RScan's files are ASCII, and for a million ASCII vertices
with two million faces this module takes 1.7 s of CPU time and 275 MB, where:

- trimesh 5.2 takes 12.7 s and 1,376 MB. It also returns a cut-off ASCII file's first vertices without an
  error, and refuses a binary file that has both triangles and quads.
- meshio 5.3 takes 13.2 s and 575 MB, and fails on a binary ``ushort``, the type of 3RScan's ``objectId``.
- pyminiply 0.2 gives no named property, and rounds doubles to float32.

plyfile is under the GPL.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from scenedata.errors import UserError
from scenedata.report import listing

MAX_HEADER_BYTES = 1 << 20
_TEXT_TOLERANCE = 1e-6
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16",
    "int": "int32", "uint": "uint32", "float": "float32", "double": "float64",
}  # fmt: skip
# The sized names are not in the specification, but Open3D and trimesh write them.
_TYPES |= {name: name for name in (*_TYPES.values(), "int64", "uint64", "float16")}


@dataclass
class _Element:
    """An ``element`` of the header, such as ``vertex`` or ``face``."""

    name: str
    count: int
    fields: dict[str, str] = field(default_factory=dict)
    """The numpy type of each scalar property, by name."""
    least_list_bytes: int = 0
    """The fewest bytes that one row's list properties take in a binary file; 0 if it has none."""

    @property
    def row_type(self) -> np.dtype:
        return np.dtype(list(self.fields.items()))

    @property
    def least_bytes(self) -> int:
        """The element's smallest size in a binary file, which is exact if it has no lists."""
        return self.count * (self.row_type.itemsize + self.least_list_bytes)


def vertex_fields(path: Path) -> list[str]:
    """The names of the vertex properties."""
    with path.open("rb") as file:
        return list(_vertices(_header(path, file.read(MAX_HEADER_BYTES))[1]).fields)


def read_vertices(path: Path, fields: list[str]) -> dict[str, np.ndarray]:
    """The named vertex properties, each of shape (n,) and of the file's own type where that holds it.

    A cut-off file is a ``UserError``, raised before anything is allocated for the declared counts. An
    ASCII file's last line needs no line end, so a cut within its very last value cannot be noticed.
    """
    content = path.read_bytes()
    encoding, elements, header_bytes = _header(path, content)
    vertices = _vertices(elements)
    for name in fields:
        if name not in vertices.fields:
            has = listing(vertices.fields, 30) or "none"
            raise UserError(f"{path} has no vertex property {name!r}; it has: {has}.")
    before = elements[: elements.index(vertices)]
    # Lists vary in length, so in a binary file they hide where the vertices start.
    start_unknown = encoding != "ascii" and any(each.count * each.least_list_bytes for each in before)
    if start_unknown or vertices.least_list_bytes:
        raise UserError(f"{path} has a list property before the end of its vertices, which is not supported.")
    body = np.frombuffer(content, np.uint8, offset=header_bytes)
    if encoding == "ascii":
        last_line_end = np.array([] if content.endswith(b"\n") else [len(body)], int)
        line_starts = np.concatenate([[0], np.flatnonzero(body == ord("\n")) + 1, last_line_end])
        _check_whole(path, "lines", len(line_starts) - 1, sum(element.count for element in elements))
        first = sum(element.count for element in before)
        rows = _ascii_rows(path, body[line_starts[first] : line_starts[first + vertices.count]], vertices)
    else:
        _check_whole(path, "bytes", len(body), sum(element.least_bytes for element in elements))
        row_type = vertices.row_type.newbyteorder(_BYTE_ORDERS[encoding])  # type: ignore[arg-type]
        rows = np.frombuffer(body, row_type, vertices.count, sum(element.least_bytes for element in before))
    return {name: _narrowed(rows[name], vertices.fields[name]) for name in fields}


def _narrowed(values: np.ndarray, declared: str) -> np.ndarray:
    """Values in their declared type, unless it cannot hold what an ASCII file spells out."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(declared)
        if values.dtype.itemsize == narrow.dtype.itemsize:
            return narrow
        changed = np.flatnonzero(abs(narrow - values) > _TEXT_TOLERANCE)[:1000]
    # The shortest spelling of a large float32 is not its exact value, yet holds no more than it.
    is_spelled = (narrow[changed].astype(str).astype(float) == values[changed]).all()
    return narrow if is_spelled else values.copy()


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
    """Parse the header: the encoding, the elements, and the offset at which their data starts."""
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
                # A face's first list holds its corners, of which there are at least three.
                least_items = 3 if elements[-1].name == "face" and not elements[-1].least_list_bytes else 0
                sizes = [np.dtype(_TYPES[name]).itemsize for name in (length, item)]
                elements[-1].least_list_bytes += sizes[0] + least_items * sizes[1]
            case ["property", kind, name] if elements and kind in _TYPES and name not in elements[-1].fields:
                elements[-1].fields[name] = _TYPES[kind]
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
    if not vertices.count:
        return np.empty(0, vertices.row_type)
    try:
        # Map coordinates are often written in full under a header that still says float.
        wide = [(name, "float64" if kind == "float32" else kind) for name, kind in vertices.fields.items()]
        lines = text.tobytes().replace(b"nan(ind)", b"nan").splitlines()  # as programs on Windows print NaN
        rows = np.loadtxt(lines, wide, comments=None, ndmin=1)
    except ValueError as error:
        state = "has" if text[-1] == ord("\n") else "is cut off or has"
        raise UserError(f"{path} {state} a damaged vertex: {str(error).partition('; use')[0]}") from None
    _check_whole(path, "vertices", len(rows), vertices.count)
    return rows
