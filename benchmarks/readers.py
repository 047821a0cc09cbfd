"""Reading nuScenes' tables: our reader beside a bare ``json.load`` of the same files.

    python -m benchmarks.readers [ROOT] [--scenes N]

Without ROOT it generates N synthetic scenes of trainval's density; 850 are the whole of trainval.
The peer only parses and holds the tables, which is the least that the devkit does.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from scenedata.readers.driving.token_tables import find_tables
from scenedata.synthetic.nuscenes import TRAINVAL, generate

PROGRAMS = {
    "json.load": "import json; tables = [json.loads(file.read_bytes()) for file in folder.glob('*.json')]",
    "scenekg": "from scenedata.readers import nuscenes; nuscenes.read(folder)",
}


def main(arguments: list[str] | None = None) -> None:
    """Print each program's time and peak memory, imports included."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", nargs="?", type=Path)
    parser.add_argument("--scenes", type=int, default=850)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        root = options.root or generate(Path(scratch), scenes=options.scenes, size=TRAINVAL)
        folder = find_tables(root, None, "nuScenes")
        print(f"{sum(file.stat().st_size for file in folder.glob('*.json')) / 1e9:.2f} GB of JSON")
        for name, program in PROGRAMS.items():
            code = f"import pathlib, sys; folder = pathlib.Path(sys.argv[1]); {program}"
            print(f"{name:10}{measure(sys.executable, '-c', code, folder)}")


if __name__ == "__main__":
    main()
