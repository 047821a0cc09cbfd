"""Loading beside the store's own limit and the usual rdflib route, on synthetic nuScenes.

python -m benchmarks.load_speed WORK_FOLDER [--scenes 850]
    [--parts main-job usual floor motion writes no-boxes]
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import scenekg
from benchmarks.measure import SCENEKG, Cost, measure, real_data
from scenedata.synthetic.nuscenes import TRAINVAL, generate

PARTS = ("main-job", "usual", "floor", "motion", "writes", "no-boxes")
BARE_LOAD = """
import sys, pyoxigraph
store = pyoxigraph.Store(sys.argv[2])
store.bulk_load(path=sys.argv[1], lenient=True)
store.optimize()
"""
WITHOUT_MOTION = """
import kg.motion.graph, scenekg.cli
kg.motion.graph.refresh = lambda change: None
scenekg.cli.main()
"""
PREDICTIONS = "SELECT * { ?p a dso:Prediction ; rdf:subject ?frame ; rdf:object ?class ; dso:probability ?v }"


def show(name: str, cost: Cost) -> Cost:
    print(f"{name:58}{cost}", flush=True)
    return cost


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def dataset(work: Path, name: str, scenes: int) -> Path:
    if not (work / name).exists():
        generate(work / name, scenes=scenes, size=TRAINVAL)
    return work / name


def load(data: Path, store: Path, *options: str) -> Cost:
    return measure(*SCENEKG, "load", "nuscenes", data, "--store", fresh(store), *options)


def main_job(work: Path) -> None:
    store, model = ["--store", work / "store-mini"], fresh(work / "model-mini")
    costs = [
        show("load nuScenes mini", load(real_data() / "nuscenes", work / "store-mini")),
        show("kep train", measure(*SCENEKG, "kep", "train", "--dataset", "nuscenes", "--out", model, *store)),
        show("kep predict", measure(*SCENEKG, "kep", "predict", model, "--dataset", "nuscenes", *store)),
        show("query", measure(*SCENEKG, "query", PREDICTIONS, *store)),
    ]
    print(f"  together {sum(cost.wall_s for cost in costs):.1f} s")
    show("scenekg --help", measure(*SCENEKG, "--help"))


def usual(work: Path, scenes: int) -> None:
    data, store = dataset(work, "tenth", max(scenes // 10, 1)), work / "store-tenth"
    ours = show("a tenth: scenekg load", load(data, store))
    route = [sys.executable, "-m", "benchmarks.rdflib_route", data, store, fresh(work / "store-rdflib")]
    peer_s, triples = subprocess.check_output(route, text=True).split()
    assert int(triples) == scenekg.open(store).stats()["triples"].sum()
    print(f"{'a tenth: json.load, rdflib, N-Triples, bulk_load':58}{float(peer_s):7.2f} s")
    print(f"  {float(peer_s) / ours.wall_s:.1f}x faster than the usual route, for {int(triples):,} triples")


def floor(work: Path, scenes: int) -> None:
    store, triples = work / "store-trainval", work / "trainval.nt"
    ours = show("scenekg load", load(dataset(work, "trainval", scenes), store))
    show("dump to N-Triples", measure(*SCENEKG, "dump", triples, "--store", store))
    bare = show(
        "bare bulk_load and optimize", measure(sys.executable, "-c", BARE_LOAD, triples, fresh(work / "bare"))
    )
    print(f"  {ours.wall_s / bare.wall_s:.2f}x the bare load's time")
    triples.unlink()
    fresh(work / "bare")


def motion(work: Path, scenes: int) -> None:
    data, plain = dataset(work, "trainval", scenes), work / "store-without-motion"
    command = [sys.executable, "-c", WITHOUT_MOTION, "load", "nuscenes", data, "--store", fresh(plain)]
    without = show("scenekg load, with motion switched off", measure(*command))
    fresh(plain)
    ours = show("scenekg load", load(data, work / "store-trainval"))
    print(f"  motion and events add {ours.wall_s / without.wall_s - 1:.0%}")


def writes(work: Path) -> None:
    """Needs the store that `floor` leaves."""
    store, small = ["--store", work / "store-trainval"], work / "small.nt"
    for action in ("add", "replace"):
        lines = (f'<urn:thing:{n // 5}> <urn:property:{n % 5}> "{action} {n}" .\n' for n in range(50_000))
        small.write_text("".join(lines))
        show(f"{action} 50,000 triples", measure(*SCENEKG, "load", "rdf", small, *store))
    show("remove 50,000 triples", measure(*SCENEKG, "remove", "small", *store))
    show("export", measure(*SCENEKG, "export", fresh(work / "export"), *store))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scenes", type=int, default=850)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    work, scenes = arguments.work, arguments.scenes
    work.mkdir(parents=True, exist_ok=True)
    if "main-job" in arguments.parts:
        main_job(work)
    if "usual" in arguments.parts:
        usual(work, scenes)
    if "floor" in arguments.parts:
        floor(work, scenes)
    if "motion" in arguments.parts:
        motion(work, scenes)
    if "writes" in arguments.parts:
        writes(work)
    if "no-boxes" in arguments.parts:
        show(
            "scenekg load --no-boxes",
            load(dataset(work, "trainval", scenes), work / "store-no-boxes", "--no-boxes"),
        )


if __name__ == "__main__":
    main()
