"""``scenekg demo``: synthetic data, taken through the same commands as real data."""

import io
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from scenedata.errors import UserError
from scenedata.report import log
from scenedata.synthetic.nuscenes import generate

_SCENES = 40
_MARKER = "made-by-scenekg-demo.txt"
_PARTS = ("nuscenes", "store", "model", "rooms")

_LIKELIEST = """SELECT ?scene (MIN(?index) AS ?from_frame) ?missing (MAX(?p) AS ?probability) {
  ?prediction rdf:subject ?frame ; rdf:object ?class ; dso:probability ?p .
  ?frame dso:isPartOf/rdfs:label ?scene ; dso:frameIndex ?index .
  ?class rdfs:label ?missing ; rdfs:subClassOf+ dso:Object .
} GROUP BY ?scene ?missing ORDER BY DESC(?probability) LIMIT 5"""


def run(folder: Path, run_command: Callable[[list[str]], None]) -> None:
    """Fill ``folder`` with synthetic data, a store and models. ``run_command`` runs one command line."""
    _prepare(folder)
    store = folder / "store"

    def command(*arguments: object, store_option: bool = True, quiet: bool = False) -> None:
        words = [*map(str, arguments), *(["--store", str(store)] if store_option else [])]
        log.info("\n$ scenekg %s", shlex.join(words))
        with redirect_stdout(io.StringIO() if quiet else sys.stdout):
            run_command(words)
        sys.stdout.flush()

    log.info(
        "Synthetic street scenes in nuScenes' layout: workers stand near cones, children near strollers."
    )
    generate(folder / "nuscenes", scenes=_SCENES)
    command("load", "nuscenes", folder / "nuscenes", "--name", "synthetic")
    command("kep", "train", "--dataset", "synthetic", "--out", folder / "model")
    command("kep", "predict", folder / "model", "--dataset", "synthetic", quiet=True)
    command("query", _LIKELIEST)
    for seen in ("Car,Cone,Barrier", "Car,Adult,Stroller"):
        command(
            "kep", "predict", folder / "model", "--labels", seen, "--top", 2, "--explain", store_option=False
        )

    from scenekg.demo import room as demo_room

    demo_room.run(folder / "rooms", command)
    log.info(_next_steps(store))


def _prepare(folder: Path) -> None:
    """Start from an empty folder, or clear what an earlier demo wrote."""
    if (folder / _MARKER).exists():
        for part in _PARTS:
            shutil.rmtree(folder / part, ignore_errors=True)
    elif folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; name another folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text(f"Running `scenekg demo` again replaces {', '.join(_PARTS)}.\n")


def _next_steps(store: Path) -> str:
    option = f"--store {shlex.quote(str(store))}"
    return f"""
All of that data is synthetic. Try next:
  scenekg serve {option}        (then open the address that it prints)
  scenekg find --with Cyclist:within=20 --night {option}
  scenekg stats synthetic --plot classes.png {option}
  scenekg query --list
And on real data:
  scenekg load nuscenes PATH        (also pandaset, lyft, kitti, av2, 3dssg, or your own table)"""
