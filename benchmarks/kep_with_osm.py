"""The driving paper's section 6.2, on the three real sequences that have maps: KEP with and without OSM."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import scenekg
from benchmarks.measure import real_data
from kep import paper
from kep.paper.task import map_as_context
from kg.load.options import LoadOptions
from kg.replace.reload import load_dataset
from scenedata import readers
from scenedata.export import Export, ExportOptions
from scenedata.names import INCLUDES_TYPE

_MAPPED = {
    "kitti": ("kitti/training", ["0000"], "karlsruhe-kitti-0000.osm"),
    "nuscenes": ("nuscenes", ["scene-0655", "scene-0757"], "boston-seaport-roads.osm.pbf"),
}


def graphs(store: Path) -> dict[str, Export]:
    """The mapped sequences alone, with their maps as context, and with map classes to predict too."""
    graph = scenekg.open(store)
    for name, (folder, sequences, extract) in _MAPPED.items():
        tables = readers.reader(name)(real_data() / folder)
        tables = tables.with_frames(tables.frames["sequence"].isin(sequences).to_numpy())
        with graph.store.write() as change:
            load_dataset(change, tables, name, LoadOptions(name, boxes=False), replace=False)
        graph.enrich(name, osm=real_data() / "osm" / extract)
    mapped = graph.export(options=ExportOptions(with_osm=True))
    return {"no map": graph.export(), "map as context": map_as_context(mapped), "map as candidates": mapped}


def _states_class(export: Export) -> np.ndarray:
    return (export.relations["iri"] == INCLUDES_TYPE).to_numpy()[export.triples[:, 1]]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", action="append", help="Default: transe, hole and convkb.")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--epochs", type=int, help="Default: stop early on the validation triples.")
    options = parser.parse_args(arguments)
    with TemporaryDirectory() as folder:
        exports = graphs(Path(folder) / "store")
    sizes = pd.DataFrame(
        [
            (name, len(set(export.triples[_states_class(export), 2])), len(export.triples))
            for name, export in exports.items()
        ],
        columns=["graph", "classes", "triples"],
    ).set_index("graph")
    print(sizes.join((100 * (sizes / sizes.iloc[0] - 1)).round(1).add_suffix("_growth_%")), flush=True)
    for name, export in exports.items():
        table = paper.evaluate(
            export,
            methods=options.method or ["transe", "hole", "convkb"],
            runs=options.runs,
            epochs=options.epochs,
        )
        shown = table.filter(regex="^(method|hits@1|hits@1_sd|mrr|accuracy)$").round(3)
        print(f"\n{name}\n{shown.to_string(index=False)}", flush=True)


if __name__ == "__main__":
    main()
