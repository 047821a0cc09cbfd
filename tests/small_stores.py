"""Small synthetic tables, and ways to look inside a store."""

import random

import pandas as pd
import pyoxigraph

from kg.store import record, terms
from scenedata.runs import Run
from scenekg.api.runs import stored

DSO = "https://w3id.org/scenekg/dso#"
BASE = "https://w3id.org/scenekg/data/"

STREET = """sequence,frame,label,id,x,y,time
a,0,car,c1,3,4,2024-05-01T12:00:00+02:00
a,0,car,c2,6,8,2024-05-01T12:00:00+02:00
a,0,pedestrian,p1,1,0,2024-05-01T12:00:00+02:00
a,1,car,c1,5,12,2024-05-01T12:00:01+02:00
a,2,car,c1,8,15,2024-05-01T12:00:02+02:00
b,0,bus,b1,20,0,2024-05-01T13:00:00+02:00
"""


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def random_table(path, seed, sequences=3, frames=6):
    chance = random.Random(seed)
    labels = ["car", "bus", "pedestrian", "bicycle", "forklift"]
    rows = [
        (f"s{sequence}", frame, label, f"{label}{chance.randrange(3)}", chance.uniform(-9, 9), 2.5)
        for sequence in range(sequences)
        for frame in range(frames)
        for label in chance.sample(labels, 3)
    ]
    pd.DataFrame(rows, columns=["sequence", "frame", "label", "id", "x", "y"]).to_csv(path, index=False)
    return path


def indexed(graph):
    """The lines of N-Triples that the index holds."""

    def lines(snapshot):
        text = snapshot.index.dump(format=terms.NTRIPLES, from_graph=pyoxigraph.DefaultGraph())
        return set(text.decode().split("\n")[:-1])

    return graph.store.read(lines)


def recorded(graph):
    """The lines of N-Triples that the record holds."""
    with graph.store.snapshot() as snapshot:
        triples = terms.concat(record.scan(snapshot, snapshot.manifest.graphs.values()))
    return set(terms.to_ntriples(triples).decode().split("\n")[:-1])


def files(folder):
    """Every file's content by path, but for the note of who wrote last."""
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "write.lock"
    }


def count(graph, pattern):
    return int(graph.query(f"SELECT (COUNT(*) AS ?n) {{ {pattern} }}")["n"][0])


def store_run(graph, dataset, rows, **options):
    """Store (sequence, frame, class name, probability) rows as a run."""
    table = pd.DataFrame(rows, columns=["sequence", "frame", "label", "probability"])
    table["subject"] = f"{BASE}{dataset}/frame/" + table["sequence"] + "/" + table["frame"]
    table = table.assign(predicate=DSO + "includesType", object=DSO + table["label"])
    return stored(
        pd.DataFrame(),
        Run(table, datasets=[dataset], model="test", data_checksum="0", seed=0, **options),
        graph,
    ).attrs["run"]
