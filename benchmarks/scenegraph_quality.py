"""The 3D paper's comparisons: on 3DSSG with labels only, or on synthetic rooms with points.

    python -m benchmarks.scenegraph_quality real|synthetic --work FOLDER [--seeds 3]

Finished models stay in the work folder, so an interrupted run goes on. The pictures are written there too.
"""

import argparse
import logging
from pathlib import Path

import pandas as pd

import scenekg
from benchmarks.measure import real_data
from scenedata.export import Export
from scenedata.synthetic.rooms import write_rooms
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.scenes import Scenes
from scenegraph.models.registry import trained_class
from scenegraph.recall import score
from scenekg import scenegraph

RULES = ("paper", "strict", "vlsat")
ROWS = {
    "knowledge": {},
    "co-occurrence": {"method": "co-occurrence"},
    "label-pairs": {"method": "label-pairs"},
    "no-prior": {"method": "no-prior"},
    "sgpn": {"method": "sgpn"},
    "50-percent": {"fraction": 0.5},
    "25-percent": {"fraction": 0.25},
    "0-percent": {"input": "labels"},
}


def export_of(kind: str, work: Path, rooms: int) -> Export:
    if not (work / "export").exists():
        graph = scenekg.open(work / "store")
        if kind == "real":
            graph.load("3dssg", real_data() / "3dssg")
        else:
            write_rooms(work / "rooms", rooms)
            graph.load("3dssg", work / "rooms", scans=work / "rooms" / "scans")
        graph.export(work / "export", datasets="3dssg")
    return Export.load(work / "export")


def measured(
    export: Export, work: Path, name: str, options: dict, seed: int, epochs: int | None
) -> pd.DataFrame:
    """One model's recalls, trained unless it is there already."""
    prior, out = work / f"prior-{seed}", work / f"{name}-{seed}"
    if trained_class(options["method"]).takes_prior:
        options = options | {"prior": prior}
        if not prior.exists():
            scenegraph.prior(export, out=prior, seed=seed, epochs=epochs)
    if not out.exists():
        scenegraph.train(export, out=out, seed=seed, epochs=epochs, **options)
    model = scenegraph.load_model(out)
    tasks = ["predcls"] if model.info.input == "labels" else ["predcls", "sgcls"]
    table = scenegraph.evaluate(model, export, task=tasks, rule=RULES)
    return table.assign(row=name, seed=seed, epochs=len(model.info.curves.loss), trained_on=model.info.scenes)


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Mean and sample deviation over the seeds."""
    groups = results.groupby(["rule", "task", "constraint", "row", "input"], sort=False)
    table = groups.agg(seeds=("seed", "size"), epochs=("epochs", "max"), trained_on=("trained_on", "median"))
    for column in results.filter(like="@"):
        spread = groups[column].std().map(lambda std: "" if pd.isna(std) else f" ± {std:.1f}")
        table[column] = groups[column].mean().map("{:.1f}".format) + spread
    return table.sort_index(level=[0, 1, 2], sort_remaining=False)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", choices=["real", "synthetic"])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--rooms", type=int, default=80, help="synthetic rooms")
    parser.add_argument("--epochs", type=int, help="default: the preset's")
    parser.add_argument("--pictures", action="store_true", help="t-SNE and the gain by predicate, for seed 0")
    options = parser.parse_args(arguments)
    work = options.work / options.data
    export = export_of(options.data, work, options.rooms)
    base = {"method": "knowledge", "input": "labels" if options.data == "real" else "points"}

    tables = []
    for name in options.rows:
        row = base | ROWS[name]
        if name == "0-percent" and options.data == "real":
            continue  # with labels only, that is the first row
        counted = row["input"] == "labels" and name in ("co-occurrence", "label-pairs")
        for seed in range(1 if counted else options.seeds):
            tables.append(measured(export, work, name, row, seed, options.epochs))
    print(summary(pd.concat(tables)).to_string())
    validation = Scenes.from_export(export).in_split("validation")
    ceiling = score(validation, ModelOutput(validation.truth.astype(float)), "strict").recall
    print(
        "A perfect model, strict, with the graph constraint:", " / ".join(f"{100 * r:.1f}" for r in ceiling)
    )

    if options.pictures:
        scenegraph.tsne(work / "prior-0", export, out=work / "tsne-prior.png")
        scenegraph.tsne(work / "knowledge-0", export, out=work / "tsne-model.png")
        gains = scenegraph.gain(work / "knowledge-0", work / "no-prior-0", export, plot=work / "gain.png")
        print(gains.iloc[:, -5:].to_string(index=False))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main()
