"""What is timed. A job runs in a folder that holds its input, and may need the jobs before it."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

import pandas as pd

import scenekg

RULE = "CONSTRUCT { ?f a <urn:Close> } { ?p dso:nearest ?m ; dso:presentIn ?f FILTER(?m < 3) }"
QUERY = "SELECT ?class (COUNT(*) AS ?frames) { ?f dso:includesType ?class } GROUP BY ?class"


@dataclass(frozen=True)
class Job:
    """One feature: as a command, in Python and, if the server has it, as a path and a JSON body."""

    name: str
    command: str
    python: Callable[[scenekg.SceneKG], object]
    http: Callable[[], tuple[str, str]] | None = None


def _get(path: str, **parameters: object) -> Callable[[], tuple[str, str]]:
    return lambda: (f"{path}?{urlencode(parameters)}", "")


def _room_request(model: str) -> Callable[[], tuple[str, str]]:
    return lambda: (
        "/predict/scenegraph",
        json.dumps({"model": model, "objects": pd.read_csv("boxes.csv").to_dict("records")}),
    )


DRIVING = [
    Job("load", "load table d.parquet", lambda graph: graph.load("table", "d.parquet")),
    Job(
        "query", f"query {shlex.quote(QUERY)}", lambda graph: graph.query(QUERY), _get("/sparql", query=QUERY)
    ),
    Job(
        "named query",
        "query class-enters",
        lambda graph: graph.query("class-enters"),
        _get("/query", name="class-enters"),
    ),
    Job(
        "find",
        "find --with Pedestrian:within=10 --without Bus",
        lambda graph: graph.find(with_="Pedestrian:within=10", without="Bus"),
        _get("/search", **{"with": "Pedestrian", "with_within": 10, "without": "Bus"}),
    ),
    Job(
        "stats", "stats d", lambda graph: (graph.stats("d"), graph.class_counts("d")), _get("/", dataset="d")
    ),
    Job("export", "export export", lambda graph: graph.export("export")),
    Job("dump", "dump d.nt", lambda graph: graph.dump("d.nt")),
    Job("validate", "validate", lambda graph: graph.validate()),
    Job(
        "embed train",
        "embed train export --epochs 1 --out vectors",
        lambda _: scenekg.embed.train("export", epochs=1, out="vectors"),
    ),
    Job("kep train", "kep train --dataset d --out kep", lambda _: scenekg.kep.train(datasets="d", out="kep")),
    Job(
        "kep predict, table",
        "kep predict kep --table d.parquet",
        lambda _: scenekg.kep.predict("kep", table="d.parquet"),
    ),
    Job(
        "kep predict, frame",
        "kep predict kep --labels car,pedestrian",
        lambda _: scenekg.kep.predict("kep", labels="car,pedestrian"),
        lambda: ("/predict/entities", json.dumps({"labels": ["car", "pedestrian"]})),
    ),
    Job(
        "kep predict, stored",
        "kep predict kep --dataset d --top 1",
        lambda _: scenekg.kep.predict("kep", datasets="d", top=1),
    ),
    Job("accept", "accept run-1 --min-probability 0", lambda graph: graph.accept("run-1", min_probability=0)),
    Job(
        "kep evaluate",
        "kep evaluate --dataset d --folds 2",
        lambda _: scenekg.kep.evaluate(datasets="d", folds=2),
    ),
    Job("audit", "audit d", lambda _: scenekg.kep.audit("d")),
    Job("enrich", "enrich d --osm map.osm", lambda graph: graph.enrich("d", osm="map.osm")),
    Job("rule add", "rule add close.rq", lambda graph: graph.add_rule("close.rq")),
    Job("remove", "remove d", lambda graph: graph.remove("d")),
]

ROOMS = [
    Job(
        f"scenegraph predict, {model}, {kind}",
        f"scenegraph predict {path} --scan {scan}",
        lambda _, path=path, scan=scan: scenekg.rooms.predict_scan(path, scan),
        _room_request(model) if kind == "boxes" else None,
    )
    for model, path in {"geometry": "geometry", "default": "../room-model"}.items()
    for kind, scan in {"boxes": "boxes.csv", "points": "points.ply"}.items()
]
