"""Time ``scenekg enrich --osm`` as a whole command, on synthetic drives along Helsinki's real roads.

The last rows enrich a few frames from the extract alone, and from the extract with millions of synthetic
nodes added far away, to show that memory does not follow the file.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import osmium
import pandas as pd
import shapely

from benchmarks.measure import SCENEKG, measure, real_data

_STREETS = ("primary", "secondary", "tertiary", "residential", "unclassified")
_FRAMES_PER_SEQUENCE = 40


def drives(extract: Path, frames: int) -> pd.DataFrame:
    """Sequences that each run along one street, with a metre or two of noise."""
    ways = osmium.FileProcessor(extract).with_locations()
    ways = ways.with_filter(osmium.filter.TagFilter(*(("highway", kind) for kind in _STREETS)))
    lines = [
        shapely.LineString([(node.lon, node.lat) for node in way.nodes])
        for way in ways
        if way.is_way() and all(node.location.valid() for node in way.nodes)
    ]
    random = np.random.default_rng(0)
    sequence, frame = np.divmod(np.arange(frames), _FRAMES_PER_SEQUENCE)
    lengths = shapely.length(lines)
    chosen = random.choice(lines, sequence[-1] + 1, p=lengths / lengths.sum())[sequence]
    points = shapely.line_interpolate_point(chosen, frame / _FRAMES_PER_SEQUENCE, normalized=True)
    lon, lat = (shapely.get_coordinates(points) + random.normal(0, 1e-5, (frames, 2))).T
    return pd.DataFrame({"sequence": sequence, "frame": frame, "label": "car", "lat": lat, "lon": lon})


def padded(extract: Path, folder: Path, nodes: int) -> Path:
    """The extract, plus streets of ten nodes each in Lapland."""
    text, target = folder / "padded.opl", folder / "padded.osm.pbf"
    with osmium.SimpleWriter(osmium.io.File(str(text), "opl,add_metadata=false")) as writer:
        osmium.apply(extract, writer)
    ids = range(10**11, 10**11 + nodes)
    with text.open("a", encoding="utf-8") as lines:
        lines.writelines(f"n{n} x{25 + n % 3000 / 3000:.7f} y{67 + n % 10**8 / 10**8:.7f}\n" for n in ids)
        lines.writelines(
            f"w{n} Thighway=residential N{','.join(f'n{n + step}' for step in range(10))}\n"
            for n in ids[::10]
        )
    with osmium.SimpleWriter(target) as writer:
        osmium.apply(text, writer)
    return target


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=35_000)
    parser.add_argument("--far-nodes", type=int, default=10_000_000)
    options = parser.parse_args(arguments)
    helsinki = real_data() / "osm" / "helsinki.osm.pbf"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        few = min(400, options.frames)
        cases = [
            (f"{options.frames:,} frames", options.frames, helsinki),
            (f"{few} frames", few, helsinki),
            (
                f"{few} frames, {options.far_nodes:,} more nodes",
                few,
                padded(helsinki, folder, options.far_nodes),
            ),
        ]
        for number, (title, frames, extract) in enumerate(cases):
            store = ["--store", folder / f"store-{number}"]
            drives(helsinki, frames).to_parquet(folder / "drives.parquet")
            measure(*SCENEKG, "load", "table", folder / "drives.parquet", *store)
            print(f"{title:40}{measure(*SCENEKG, 'enrich', 'drives', '--osm', extract, *store)}", flush=True)


if __name__ == "__main__":
    main()
