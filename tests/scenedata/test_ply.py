import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenedata.errors import UserError
from scenedata.ply import read_vertices, write_vertices

HEADER = """ply
format {} 1.0
comment Größe
element vertex 2
property float x
property uchar red
property ushort objectId
element face 1
property list uchar int vertex_indices
end_header
"""
ASCII = (HEADER.format("ascii") + "0.5 7 300\n-1e-1  8 12 \n3 0 1 1\n").encode()


def binary(order):
    name = {"<": "binary_little_endian", ">": "binary_big_endian"}[order]
    return HEADER.format(name).encode() + struct.pack(
        f"{order}fBHfBHB3i", 0.5, 7, 300, -0.1, 8, 12, 3, 0, 1, 1
    )


def read(folder, content):
    (folder / "scan.ply").write_bytes(content)
    return {
        name: values.tolist()
        for name, values in read_vertices(folder / "scan.ply", ["x", "objectId"]).items()
    }


WHOLE = {"x": [0.5, float(np.float32(-0.1))], "objectId": [300, 12]}


@pytest.mark.parametrize(
    "content", [ASCII, ASCII[:-1], ASCII.replace(b"\n", b"\r\n"), binary("<"), binary(">")]
)
def test_every_encoding_gives_the_same_vertices(tmp_path, content):
    assert read(tmp_path, content) == WHOLE


def test_an_empty_element_may_come_first(tmp_path):
    empty = b"element face 0\nproperty list uchar int vertex_indices\nelement vertex"
    for content in (ASCII, binary("<")):
        assert read(tmp_path, content.replace(b"element vertex", empty)) == WHOLE


def test_the_last_vertex_needs_no_line_end(tmp_path):
    assert read(tmp_path, ASCII.replace(b"face 1", b"face 0").partition(b" \n3 0")[0]) == WHOLE


@pytest.mark.parametrize("order", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_doubles_and_64_bit_ids_lose_nothing(tmp_path, order):
    x, key = 5429000.123456789, 2**53 + 1
    header = f"ply\nformat {order} 1.0\nelement vertex 1\nproperty double x\nproperty int64 objectId\n"
    packed = struct.pack(">dq" if "big" in order else "<dq", x, key)
    body = f"{x} {key}\n".encode() if order == "ascii" else packed
    assert read(tmp_path, f"{header}end_header\n".encode() + body) == {"x": [x], "objectId": [key]}


@pytest.mark.parametrize("content", [ASCII[: ASCII.rindex(b"3 0") + 1], binary("<")])
def test_every_cut_is_a_message(tmp_path, content):
    for length in range(len(content)):
        with pytest.raises(UserError, match="cut off"):
            read(tmp_path, content[:length])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"objectId", b"label", "no vertex property 'objectId'; it has: x, red, label"),
        (b"7 300", b"300", "damaged vertex"),
        (b"7 300", b"7 70000", "damaged vertex"),
        (b"0.5 7 300", b"", "cut off"),
        (b"float x", b"quad x", "line 5"),
        (b"vertex 2", b"vertex 99999999999999", "cut off"),
        (b"property uchar red", b"property list uchar int red", "list property"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, ASCII.replace(old, new))


@given(st.lists(st.tuples(st.floats(width=32, allow_nan=False), st.integers(0, 65535))), st.booleans())
def test_what_is_written_is_read_back(tmp_path_factory, rows, as_binary):
    path, vertices = tmp_path_factory.mktemp("ply") / "a.ply", np.array(rows, [("x", "<f4"), ("id", "<u2")])
    write_vertices(path, vertices, binary=as_binary)
    assert list(zip(*read_vertices(path, ["x", "id"]).values(), strict=True)) == rows
