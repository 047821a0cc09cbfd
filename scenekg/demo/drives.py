"""``scenekg demo``: synthetic data, taken through the same commands as real data."""

import io
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from scenedata.report import log
from scenedata.synthetic.nuscenes import generate
from scenekg.demo.folder import demo_folder

_SCENES = 40

_LIKELIEST = """SELECT ?scene (MIN(?index) AS ?from_frame) ?missing (MAX(?p) AS ?probability) {
  ?prediction rdf:subject ?frame ; rdf:object ?class ; dso:probability ?p .
  ?frame dso:isPartOf/rdfs:label ?scene ; dso:frameIndex ?index .
  ?class rdfs:label ?missing ; rdfs:subClassOf+ dso:Object .
} GROUP BY ?scene ?missing ORDER BY DESC(?probability) LIMIT 5"""


def run(folder: Path, run_command: Callable[[list[str]], None], *, replace: bool = False) -> None:
    """Fill ``folder`` with synthetic data, a store and models. ``run_command`` runs one command line."""
    with demo_folder(folder, replace=replace):
        _fill(folder, run_command)


def _fill(folder: Path, run_command: Callable[[list[str]], None]) -> None:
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
