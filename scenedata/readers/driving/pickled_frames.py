"""Reads columns from a pickled DataFrame without unpickling it: nothing is imported or called.

An allow-list alone is not enough: numpy's own constructors can be handed raw pointers. So the
allowed calls are only recorded, and the columns are then taken from that record. This also makes
the reader independent of the pandas version that wrote the file and of the one installed.
"""

import gzip
import pickletools
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scenedata.errors import UserError
from scenedata.files import MAX_FILE_BYTES, MEGABYTE, check_file

MAX_INSTRUCTIONS = 500_000
"""A crowded PandaSet frame has under 20,000."""
MAX_TEXT_LENGTH = 1_000
MAX_COLUMNS = 1_000

_ALLOWED = {
    "builtins": {"slice", "bytearray"},
    "numpy": {"dtype", "ndarray", "_reconstruct", "_frombuffer"},
    "pyarrow": {"_restore_array", "py_buffer", "type_for_alias"},
    "pandas": {
        *("DataFrame", "BlockManager", "_unpickle_block", "_new_Index", "Index", "RangeIndex", "Int64Index"),
        *("NA", "StringDtype", "StringArray", "ArrowStringArray", "__pyx_unpickle_NDArrayBacked"),
        *("Categorical", "CategoricalDtype"),
    },
}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "SHORT_BINUNICODE", "BINUNICODE"),
    *("SHORT_BINBYTES", "BINBYTES", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(eq=False, repr=False)
class _Call:
    """A name that the pickle refers to, with the arguments and state that it would have been given."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None


def read_columns(path: Path, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """Those of the ``wanted`` columns that a ``.pkl.gz`` or ``.pkl`` has. Text is str, or None if unset."""
    check_file(path)
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_FILE_BYTES // MEGABYTE} MB")
        return _columns(_record(data), wanted)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError, pa.ArrowException):
        raise UserError(f"{path} cannot be read: it is not a pickled table.") from None


def _record(data: bytes) -> Any:
    """Follow a pickle of protocol 3 to 5, making plain containers and ``_Call`` records only."""
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[int, Any] = {}
    argument: Any
    for opcode, argument, _ in islice(pickletools.genops(data), MAX_INSTRUCTIONS):
        match name := opcode.name:
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case _ if name in _LITERALS:
                stack.append(argument)
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case _ if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if name == "EMPTY_LIST" else {})
            case "MARK":
                outer.append(stack)
                stack = []
            case "TUPLE" | "APPENDS" | "SETITEMS":
                items, stack = stack, outer.pop()
                _collect(name, items, stack)
            case "TUPLE1" | "TUPLE2" | "TUPLE3" | "APPEND" | "SETITEM":
                taken = {"APPEND": 1, "SETITEM": 2}.get(name) or int(name[-1])
                _collect(name, [stack.pop() for _ in range(taken)][::-1], stack)
            case "GLOBAL":
                stack.append(_allowed(*argument.split(" ")))
            case "STACK_GLOBAL":
                stack.append(_allowed(stack.pop(-2), stack.pop()))
            case "REDUCE" | "NEWOBJ":
                stack.append(_Call(stack.pop(-2).name, stack.pop()))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "PROTO" | "FRAME" | "READONLY_BUFFER":
                pass
            case "STOP":
                return stack.pop()
            case _:
                raise ValueError(f"the pickle instruction {name} is not allowed")
    raise ValueError(f"it has more than the limit of {MAX_INSTRUCTIONS:,} pickle instructions")


def _collect(instruction: str, items: list[Any], stack: list[Any]) -> None:
    """Make a tuple of ``items``, or add them to the list or dict on top of the stack."""
    if instruction.startswith("TUPLE"):
        stack.append(tuple(items))
    elif instruction.startswith("APPEND"):
        stack[-1].extend(items)
    else:
        # Only text keys are kept: hashing nested tuples can take for ever.
        pairs = zip(items[::2], items[1::2], strict=True)
        stack[-1].update((key, value) for key, value in pairs if isinstance(key, str))


def _allowed(module: str, name: str) -> _Call:
    """A record of the global ``module.name``, if the allow-list has it."""
    if _text(name) not in _ALLOWED.get(_text(module).partition(".")[0], ()):
        raise ValueError(f"it refers to {f'{module}.{name}'[:100]!r}, which is not on the allow-list")
    return _Call(name)


def _columns(frame: _Call, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """The ``wanted`` columns of a recorded DataFrame, taken from the blocks of its BlockManager."""
    manager = frame.state.get("_mgr") or frame.state["_data"]
    if manager.state is None:
        blocks = [block.arguments[:2] for block in manager.arguments[0]]
        axes = manager.arguments[1]
    else:  # before pandas 1.3
        layout = manager.state[3]["0.14.1"]
        blocks, axes = [(block["values"], block["mgr_locs"]) for block in layout["blocks"]], layout["axes"]
    names = _array(axes[0])
    if max(len(names), len(blocks)) > MAX_COLUMNS:
        raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    columns: dict[str, np.ndarray] = {}
    for values, places in blocks:
        where = slice(*places.arguments) if places.name == "slice" else _array(places).ravel()[:MAX_COLUMNS]
        held = names[where].tolist()
        if rows := {name: row for row, name in enumerate(held) if name in wanted and name not in columns}:
            block = np.atleast_2d(_array(values))
            columns |= {name: block[row] for name, row in rows.items()}
    if len({column.shape for column in columns.values()}) > 1 or any(c.ndim != 1 for c in columns.values()):
        raise ValueError("its columns differ in length")
    return columns


def _array(call: _Call) -> np.ndarray:
    """The values of a recorded numpy, pandas or Arrow array. Anything else is a TypeError."""
    match call.name:
        case "_new_Index":
            return _array(call.arguments[1].get("data")) if "data" in call.arguments[1] else _texts([])
        case "_reconstruct":
            _, shape, dtype, by_column, content = call.state
            flat = _texts(content) if isinstance(content, list) else _numbers(content, dtype)
            return flat.reshape(shape, order="F" if by_column else "C")
        case "_frombuffer":
            content, dtype, shape, order = call.arguments[:4]
            return _numbers(content, dtype).reshape(shape, order=order)
        case "__pyx_unpickle_NDArrayBacked" if call.arguments[0].name == "Categorical":
            categories = _texts([*_array(call.state[0].state["categories"]), None])
            return categories[_array(call.state[1])]
        case "__pyx_unpickle_NDArrayBacked":
            return _array(call.state[1])
        case "ArrowStringArray":
            return _array(call.state["_pa_array"])
        case "_restore_array":
            kind, length, _, offset, parts = call.arguments[0][:5]
            buffers = [part and pa.py_buffer(_bytes(part.arguments[0])) for part in parts]
            text_type = {"string": pa.string(), "large_string": pa.large_string()}[_text(kind.arguments[0])]
            if not 0 <= length <= MAX_INSTRUCTIONS:
                raise ValueError(f"it has more than the limit of {MAX_INSTRUCTIONS:,} rows")
            text = pa.Array.from_buffers(text_type, length, buffers, offset=offset)
            text.validate(full=True)
            return _texts(text.to_pylist())
    raise TypeError


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _bytes(content: Any) -> memoryview:
    return memoryview(content.arguments[0] if isinstance(content, _Call) else content)


def _numbers(content: Any, dtype: _Call) -> np.ndarray:
    kind = np.dtype(_text(dtype.state[1]) + _text(dtype.arguments[0]))
    if kind.kind not in "biuf":
        raise TypeError
    return np.frombuffer(_bytes(content), kind)


def _texts(values: list[Any]) -> np.ndarray:
    texts = [value if isinstance(value, str) else None for value in values]
    if max(map(len, filter(None, texts)), default=0) > MAX_TEXT_LENGTH:
        raise ValueError(f"it holds a text longer than the limit of {MAX_TEXT_LENGTH:,} characters")
    return np.array(texts, dtype=object)
