"""A copy of a store with a synthetic map, detections and predictions, so that every search has work."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import scenekg
from scenedata.names import DSO, INCLUDES_TYPE
from scenedata.runs import Run
from scenedata.tables import SceneTables
from scenekg.api.runs import stored

_DETECTED_SHARE = 150 / 850  # nuScenes' validation scenes
_RECALL = 0.8
_CROSSING_EVERY = 20
_WAY_NODES = 200  # OpenStreetMap allows 2,000


def add_extras(store: Path, copy: Path) -> None:
    """Make ``copy`` from the dataset ``nuscenes`` of ``store``, whose files are shared and never change."""
    shutil.copytree(store, copy, copy_function=os.link, ignore=shutil.ignore_patterns("write.lock"))
    graph = scenekg.open(copy)
    tables = graph.export(datasets="nuscenes", triples=False).tables["nuscenes"]
    chance = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "map.osm").write_text(synthetic_map(tables.frames), encoding="utf-8")
        graph.enrich("nuscenes", osm=Path(scratch, "map.osm"))
        _detections(tables, chance).to_parquet(Path(scratch, "detector.parquet"))
        graph.load("detections", Path(scratch, "detector.parquet"), of="nuscenes")
    run = pd.DataFrame(
        {"subject": tables.frames["iri"], "predicate": INCLUDES_TYPE, "object": DSO + "Animal"}
    )
    run["probability"] = chance.random(len(run)) ** 20
    stored(
        pd.DataFrame(), Run(run, datasets=["nuscenes"], model="synthetic", data_checksum="", seed=0), graph
    ).attrs["run"]


def synthetic_map(frames: pd.DataFrame) -> str:
    """A street along each drive, with crossings on it."""
    crossing = '<tag k="highway" v="crossing"/>'
    nodes = [
        f'<node id="{row + 1}" lat="{lat}" lon="{lon}">{"" if row % _CROSSING_EVERY else crossing}</node>'
        for row, lat, lon in frames[["lat", "lon"]].itertuples()
    ]
    drives = frames.groupby("sequence").indices.values()
    streets = [
        rows[start : start + _WAY_NODES + 1] for rows in drives for start in range(0, len(rows), _WAY_NODES)
    ]
    ways = [
        f'<way id="{number}">'
        + "".join(f'<nd ref="{row + 1}"/>' for row in rows)
        + f'<tag k="highway" v="{("residential", "primary")[number % 2]}"/>'
        + f'<tag k="name" v="Street {number % 100}"/></way>'
        for number, rows in enumerate(streets, start=1)
    ]
    return "\n".join(['<osm version="0.6">', *nodes, *ways, "</osm>"])


def _detections(tables: SceneTables, chance: np.random.Generator) -> pd.DataFrame:
    covered = tables.sequences["sequence"].head(round(len(tables.sequences) * _DETECTED_SHARE) + 1)
    boxes = tables.observations[tables.observations["sequence"].isin(covered)].merge(tables.entities)
    boxes = boxes[boxes["is_box"] & (chance.random(len(boxes)) < _RECALL)]
    return boxes[["sequence", "frame", "label"]].assign(
        x=boxes["x_m"] + chance.normal(0, 0.3, len(boxes)),
        y=boxes["y_m"],
        score=chance.uniform(0.5, 1, len(boxes)),
    )
