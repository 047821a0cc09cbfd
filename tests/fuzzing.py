"""Damage valid input at random, and require that each of our parsers reads it or raises a UserError.

python -m tests.fuzzing [--seconds 20] [--seed 0] [TARGET]...
"""

import argparse
import gzip
import io
import json
import logging
import random
import re
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import scenekg
from embeddings.sources import open_source, read_graph
from kg.load.rdf import read_rdf
from kg.remote.index import Paging
from kg.sparql.query import blanked, check_query, read_query
from scenedata.errors import UserError
from scenedata.ply import write_vertices
from scenedata.readers import reader
from scenedata.synthetic.rooms import write_rooms
from tests import driving_files, small_maps
from tests.small_stores import STREET

TOKENS = [
    *b'null true [] {} "" -1 0 1e999 NaN inf 99999999999999999999 -0.0 1.5'.split(),
    *b"\" ' , ; : { } [ ] < > \\ # %".split(),
    *(b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\xff", "é\u202e".encode()),
]
QUERY = 'PREFIX a: <urn:a#> SELECT ?s FROM <urn:g> { ?s a:b "c}" . FILTER(?s != a:d) } ORDER BY ?s LIMIT 5'


def damaged(data, chance):
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(len(data) + 1)
        values = list(re.finditer(rb'"[^"\n]*"|[\w.+-]+', data))
        kind = chance.randrange(8) if values else 0
        if kind == 0:
            data = data[:at] + chance.randbytes(1) + data[at + 1 :]
        elif kind == 1:
            data = data[:at] + data[at + chance.choice([1, 9, len(data)]) :]
        elif kind == 2:
            lines = data.splitlines(keepends=True)
            lines[chance.randrange(len(lines))] = chance.choice(lines) * chance.randrange(3)
            data = b"".join(lines)
        else:
            value = chance.choice(values)
            other = chance.choice(values)[0] if kind == 3 else chance.choice(TOKENS)
            data = data[: value.start()] + other + data[value.end() :]
    return data


def _loading(format_name, path, **options):
    """Through the triple writer too, which must cope with whatever a reader lets pass."""
    store = scenekg.open(Path(tempfile.mkdtemp(dir=path.parent, prefix=".")))
    return lambda: store.load(format_name, path, index=False, replace=True, **options)


def _driving(format_name):
    def target(folder):
        driving_files.WRITERS[format_name](folder / "data")
        for zipped in folder.rglob("*.pkl.gz"):
            zipped.with_suffix("").write_bytes(gzip.decompress(zipped.read_bytes()))
            zipped.unlink()
        return _loading(format_name, folder / "data")

    return target


def _table(ending, write):
    def target(folder):
        rows = pd.read_csv(io.StringIO(STREET)).assign(score=0.9, count=1, lat=48.1, lon=8.2, image="a.png")
        write(rows, folder / f"table{ending}")
        return _loading("table", folder / f"table{ending}")

    return target


def _rdf(ending, text):
    def target(folder):
        (folder / f"graph{ending}").write_text(text)
        return lambda: list(read_rdf(folder / f"graph{ending}"))

    return target


def _scan(ending, write):
    def target(folder):
        xyz = np.random.default_rng(0).random((24, 3), np.float32)
        write(folder / f"room{ending}", xyz, np.repeat(np.uint16([1, 2, 3]), 8))
        return lambda: scenekg.rooms.predict_scan("geometry", folder / f"room{ending}")

    return target


def _ply(binary):
    def write(path, xyz, ids):
        write_vertices(
            path, np.asarray(np.rec.fromarrays([*xyz.T, ids], names="x,y,z,objectId")), binary=binary
        )

    return write


def _boxes(path, xyz, ids):
    columns = ["x", "y", "z", "length", "width", "height"]
    pd.DataFrame(xyz.reshape(-1, 6), columns=columns).assign(label="chair", yaw=1).to_csv(
        path, index_label="id"
    )


def _rooms(folder):
    write_rooms(folder / "rooms", 1, points_per_object=6)
    return _loading("3dssg", folder / "rooms", scans=folder / "rooms" / "scans")


def _results(folder):
    with tempfile.TemporaryDirectory() as scratch:
        annotated = reader("nuscenes")(driving_files.nuscenes(Path(scratch)))
    boxes = {
        frame: [driving_files.map_box(sample_token=frame, detection_name="car", detection_score=0.8)]
        for frame in annotated.frames["frame"]
    }
    (folder / "results.json").write_text(json.dumps({"meta": {}, "results": boxes}))
    return lambda: reader("detections")(folder / "results.json", of=annotated)


def _map(folder):
    (folder / ".own").mkdir()
    graph = small_maps.drives(folder / ".own", a=[(0, 0), (10, 0)])
    small_maps.town().save(folder / "town.osm")

    def enrich():
        graph.enrich("drive", osm=folder / "town.osm")
        graph.remove("drive/osm")

    return enrich


def _triples(folder):
    (folder / "train.txt").write_text("a\tknows\tb\nb\tknows\tc\nc\tlikes\ta\n")
    return lambda: read_graph(open_source(folder), 0)


def _query(folder):
    (folder / "query.rq").write_text(QUERY)

    def check():
        check_query(text := read_query(folder / "query.rq"), allow_graphs=True)
        if "SELECT" in blanked(text).split():
            Paging.of(text, ["s"])

    return check


def _search(folder):
    (folder / ".own").mkdir()
    graph = small_maps.drives(folder / ".own", a=[(0, 0)])
    (folder / "wanted.txt").write_text("Car:within=10.5,min=2")
    return lambda: graph.find(with_=(folder / "wanted.txt").read_text(errors="replace"))


TARGETS = {
    **{name: _driving(name) for name in driving_files.WRITERS},
    "csv": _table(".csv", lambda rows, path: rows.to_csv(path, index=False)),
    "jsonl": _table(".jsonl", lambda rows, path: rows.to_json(path, orient="records", lines=True)),
    "parquet": _table(".parquet", lambda rows, path: rows.to_parquet(path, compression=None)),
    "xlsx": _table(".xlsx", lambda rows, path: rows.to_excel(path, index=False)),
    "turtle": _rdf(".ttl", '@prefix a: <urn:a#> . a:s a:p [ a:q ( 1 "two"@en ) ] , """three""" .'),
    "jsonld": _rdf(".jsonld", '{"@context": {"a": "urn:a#"}, "@id": "a:s", "a:p": [1, {"a:q": "two"}]}'),
    "rdfxml": _rdf(
        ".rdf",
        '<!DOCTYPE r [<!ENTITY a "urn:a#">]><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:a="urn:a#"><r:Description r:about="&a;s"><a:p>one</a:p></r:Description></r:RDF>',
    ),
    "ascii-ply": _scan(".ply", _ply(binary=False)),
    "binary-ply": _scan(".ply", _ply(binary=True)),
    "npz": _scan(".npz", lambda path, xyz, ids: np.savez(path, points=xyz, instance=ids)),
    "boxes": _scan(".csv", _boxes),
    "3dssg": _rooms,
    "results": _results,
    "osm": _map,
    "triples": _triples,
    "sparql": _query,
    "find": _search,
}


def faults(name, folder, seed, attempts=10**9, seconds=10**9):
    """The attempts made; and by the line that raised it, each other error with the file that caused it."""
    run, chance, found = TARGETS[name](folder), random.Random(seed), {}
    listed = [path for path in sorted(folder.rglob("*")) if "/." not in f"/{path.relative_to(folder)}"]
    files = [path for path in listed if path.is_file() and path.stat().st_size]
    run()
    deadline, made = time.monotonic() + seconds, 0
    while made < attempts and time.monotonic() < deadline:
        path = chance.choice(files)
        whole = path.read_bytes()
        path.write_bytes(changed := damaged(whole, chance))
        try:
            with suppress(UserError):
                run()
        except Exception as error:
            ours = [
                each
                for each in traceback.extract_tb(error.__traceback__)
                if "site-packages" not in each.filename
            ]
            found.setdefault(
                f"{ours[-1].filename}:{ours[-1].lineno}", (repr(error)[:200], path.name, changed)
            )
        path.write_bytes(whole)
        made += 1
    return made, found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", default=TARGETS, metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=20, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.getLogger("scenekg").setLevel(logging.ERROR)
    for name in options.targets:
        with tempfile.TemporaryDirectory() as scratch:
            made, found = faults(name, Path(scratch), options.seed, seconds=options.seconds)
        print(f"{name}: {len(found)} faults in {made:,} attempts", flush=True)
        for number, (place, (error, file, content)) in enumerate(found.items()):
            (kept := Path("build/fuzzing")).mkdir(parents=True, exist_ok=True)
            (kept / f"{name}-{number}-{file}").write_bytes(content)
            print(f"  {place}: {error}, from {kept}/{name}-{number}-{file}")


if __name__ == "__main__":
    main()
