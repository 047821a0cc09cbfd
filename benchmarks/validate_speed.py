"""``scenekg validate`` against pySHACL on a dump of the same synthetic store, with the same shapes."""

import argparse
import sys
import tempfile
from pathlib import Path

import ontology
import scenekg
from benchmarks.measure import SCENEKG, measure
from scenedata.synthetic.nuscenes import generate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=4)
    scenes = parser.parse_args().scenes
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generate(folder / "data", scenes=scenes)
        graph = scenekg.open(folder / "store")
        graph.load("nuscenes", folder / "data")
        triples = graph.dump(folder / "all.nt")
        (folder / "shapes.ttl").write_bytes(b"".join(path.read_bytes() for path in ontology.shape_files()))
        # Each exits with an error unless it finds that the data conforms.
        ours = measure(*SCENEKG, "validate", "--all", "--store", graph.path)
        peer = measure(sys.executable, "-m", "pyshacl", "-s", folder / "shapes.ttl", folder / "all.nt")
    print(f"{scenes} synthetic scenes, {triples:,} triples")
    print(f"scenekg validate  {ours}\npySHACL alone     {peer}\n{peer.wall_s / ours.wall_s:.1f}x")


if __name__ == "__main__":
    main()
