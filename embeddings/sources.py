"""The data that an embedding is trained on: an export, or triples of names in files or DataFrames."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from embeddings.graph import COLUMNS, NODE_COLUMNS, PARTS, Graph, hold_out, split_export, triple_ids
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.files import user_path
from scenedata.folders import folder_kind
from scenedata.report import log
from scenedata.userfiles import UserTable, read_user_table, table_name
from scenedata.userfiles.triples import is_plain, read_triples_file

Parts = Mapping[str, UserTable]
"""A file or a DataFrame of triples for ``train`` and, optionally, ``valid`` and ``test``."""
Source = Export | Parts
"""What a graph is read from."""
Data: TypeAlias = Source | UserTable
"""A source as callers give it: also the folder of an export or of triples, or the training triples alone."""

_HELD_OUT_SHARE = 0.05
_MAX_HELD_OUT = 2_000


def open_source(data: Data) -> Source:
    """Load an export's folder, or sort triples into their parts without reading them yet."""
    if isinstance(data, Path | str):
        data = user_path(data)
        if folder_kind(data):
            return Export.load(data)
        if not Path(data, "train.txt").is_file():
            state = "is not" if data.exists() else "does not exist; expected"
            raise UserError(f"{data} {state} a scenekg export or a folder with a train.txt.")
        return {part: file for part in PARTS if (file := Path(data, f"{part}.txt")).exists()}
    if isinstance(data, Mapping) and not {"train"} <= set(data) <= set(PARTS):
        raise UserError(
            f"The parts of a graph are 'train' and optionally 'valid' and 'test', not {list(data)}."
        )
    return {"train": data} if isinstance(data, pd.DataFrame) else data


def checksum(source: Source) -> str:
    """An export's checksum, or the SHA-256 of the training triples, which alone decide the ids.

    A DataFrame, or a file with a header or commas, is hashed as the plain file of the same triples.
    """
    if isinstance(source, Export):
        return source.info.checksum
    if isinstance(train := source["train"], pd.DataFrame) or not is_plain(user_path(train)):
        named = read_triples(train)
        lines = named["head"] + "\t" + named["relation"] + "\t" + named["tail"] + "\n"
        return hashlib.sha256(lines.str.cat().encode()).hexdigest()
    with user_path(train).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_graph(source: Source, seed: int) -> Graph:
    """Number a source's nodes and relations. Without validation triples, a few are held out by ``seed``."""
    if isinstance(source, Export):
        return split_export(source, seed)
    named, name = read_triples(source["train"]), table_name(source["train"])
    if named.empty:
        raise UserError(f"{name} is empty: there are no triples to train on.")
    ends, nodes = pd.concat([named["head"], named["tail"]]).factorize(sort=True)
    relation_ids, relations = named["relation"].factorize(sort=True)
    train = _distinct(np.column_stack([ends[: len(named)], relation_ids, ends[len(named) :]]))
    if repeats := len(named) - len(train):
        log.warning("%s: left out %d repeated triples.", name, repeats)
    valid, test = (read_held_out(source, part, nodes, relations) for part in ("valid", "test"))
    if not len(valid):
        train, valid = hold_out(train, min(int(len(train) * _HELD_OUT_SHARE), _MAX_HELD_OUT), seed)
        log.info("There are no validation triples; holding out %d of the training triples.", len(valid))
    described = pd.DataFrame({"iri": nodes, "kind": "other"}).reindex(columns=NODE_COLUMNS).astype("str")
    return Graph.of(described, relations, [train, valid, test])


def read_held_out(parts: Parts, part: str, nodes: pd.Index, relations: pd.Index) -> np.ndarray:
    """The (n, 3) ids of a part that may be absent, without the triples that name something unknown."""
    named = read_triples(parts[part]) if part in parts else pd.DataFrame(columns=COLUMNS)
    ids = triple_ids(named, nodes, relations)
    if (unseen := (ids < 0).any(axis=1)).any():
        first = place(parts[part], named.index[unseen][0])
        log.warning(
            "Left out %d triples with a node or relation unseen in training. %s is the first.",
            unseen.sum(),
            first,
        )
    return _distinct(ids[~unseen])


def read_triples(table: UserTable) -> pd.DataFrame:
    """Read ``head``, ``relation`` and ``tail`` as text, indexed by line or row number. Blanks are skipped."""
    if isinstance(table, pd.DataFrame):
        named = read_user_table(table, COLUMNS)[COLUMNS]
        if (gaps := (named == "").any(axis=1)).any():
            raise UserError(f"{place(table, gaps.idxmax())}: expected a head, a relation and a tail.")
        return named
    return read_triples_file(user_path(table))


def place(table: UserTable, number: object) -> str:
    """Name a file's line or a DataFrame's row in a message."""
    return f"{table_name(table)}, {'row' if isinstance(table, pd.DataFrame) else 'line'} {number}"


def _distinct(triples: np.ndarray) -> np.ndarray:
    return pd.DataFrame(triples).drop_duplicates().to_numpy(np.int32, copy=True)
