"""Triples as tab-separated text: one file, or a folder of train.txt, valid.txt and test.txt."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from embeddings.graph import NODE_DETAILS, Graph, hold_out
from scenedata.errors import UserError
from scenedata.report import log

COLUMNS = ["head", "relation", "tail"]
_HELD_OUT_SHARE = 0.05
_MAX_HELD_OUT = 2_000


def is_triples_folder(path: Path) -> bool:
    """Whether ``path`` holds a ``train.txt``."""
    return (path / "train.txt").is_file()


def read_triples(path: Path) -> pd.DataFrame:
    """Read ``head``, ``relation`` and ``tail`` as text, indexed by line number. Blank lines are skipped."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: {error}") from None
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    filled = pc.not_equal(pc.utf8_trim_whitespace(lines), "")
    numbers, lines = np.flatnonzero(filled) + 1, lines.filter(filled)
    if (bad := pc.index(pc.match_substring_regex(lines, r"^[^\t]+\t[^\t]+\t[^\t]+$"), False).as_py()) >= 0:
        raise UserError(
            f"{path}, line {numbers[bad]}: expected a head, a relation and a tail with a tab between "
            f"each, not {lines[bad].as_py()[:80]!r}."
        )
    fields = pc.split_pattern(lines, "\t")
    table = pa.table({name: pc.list_element(fields, place) for place, name in enumerate(COLUMNS)})
    return table.to_pandas().set_axis(numbers)


def checksum(folder: Path) -> str:
    """Of ``train.txt``, which alone decides the nodes and relations."""
    with (folder / "train.txt").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_folder(folder: Path, seed: int) -> Graph:
    """Read a folder of triples. With no ``valid.txt``, a few training triples are held out instead."""
    named = read_triples(folder / "train.txt")
    if named.empty:
        raise UserError(f"{folder / 'train.txt'} is empty: there are no triples to train on.")
    ends, nodes = pd.concat([named["head"], named["tail"]]).factorize(sort=True)
    relation_ids, relations = named["relation"].factorize(sort=True)
    train = _distinct(np.column_stack([ends[: len(named)], relation_ids, ends[len(named) :]]))
    if repeats := len(named) - len(train):
        log.warning("%s: left out %d repeated triples.", folder / "train.txt", repeats)
    valid, test = (read_held_out(folder / name, nodes, relations) for name in ("valid.txt", "test.txt"))
    if not len(valid):
        train, valid = hold_out(train, min(int(len(train) * _HELD_OUT_SHARE), _MAX_HELD_OUT), seed)
        log.info("%s has no validation triples; holding out %d of train.txt.", folder, len(valid))
    return Graph(
        node_count=len(nodes),
        relation_count=len(relations),
        train=train,
        valid=valid,
        test=test,
        nodes=pd.DataFrame({"iri": nodes, "kind": "other"})
        .reindex(columns=["iri", *NODE_DETAILS])
        .astype("str"),
        relations=relations,
        checksum=checksum(folder),
    )


def read_held_out(path: Path, nodes: pd.Index, relations: pd.Index) -> np.ndarray:
    """The (n, 3) ids of a file that may be absent, without the triples that name something unknown."""
    named = read_triples(path) if path.exists() else pd.DataFrame(columns=COLUMNS)
    indexes = zip((nodes, relations, nodes), COLUMNS, strict=True)
    ids = np.column_stack([index.get_indexer(named[column]) for index, column in indexes])
    if (unseen := (ids < 0).any(axis=1)).any():
        log.warning(
            "%s: left out %d triples whose node or relation is not in train.txt, the first on line %d.",
            path,
            unseen.sum(),
            named.index[unseen][0],
        )
    return _distinct(ids[~unseen])


def _distinct(triples: np.ndarray) -> np.ndarray:
    return pd.DataFrame(triples).drop_duplicates().to_numpy(np.int32, copy=True)
