"""Time KEP: training on the PandaSet counts, a table, one streamed frame, and growth with frames and classes.

scikit-learn's logistic regressions, one a class on presence alone, are timed beside it as the plain way.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import scenekg
from benchmarks.measure import SCENEKG, measure, real_data
from kep.model.ranking import Selection, rank
from scenedata.readers import reader
from scenedata.tables import SceneTables
from scenekg import kep


def seconds(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


def repeated(table: pd.DataFrame, times: int) -> pd.DataFrame:
    return pd.concat([table.assign(sequence=table["sequence"] + f"-{copy}") for copy in range(times)])


def synthetic(classes: int, sequences: int, frames: int = 20) -> pd.DataFrame:
    """Each sequence draws 20 classes, mostly from one of ten themes, and shows most of them in each frame."""
    random = np.random.default_rng(0)
    themes = random.dirichlet(np.full(classes, 0.2), 10) + 1e-9
    drawn = np.array(
        [random.choice(classes, 20, False, theme / theme.sum()) for theme in random.choice(themes, sequences)]
    )
    sequence, frame, slot = np.nonzero(random.random((sequences, frames, 20)) < 0.9)
    label = np.char.add("thing", drawn[sequence, slot].astype(str))
    return pd.DataFrame({"sequence": sequence.astype(str), "frame": frame, "label": label})


def streamed_ms(model: kep.Model, table: pd.DataFrame, frames: int = 2000) -> np.ndarray:
    predictor = kep.Predictor(model)
    rows = (
        table.assign(count=table.get("count", 1)).head(30 * frames).groupby(["sequence", "frame"], sort=False)
    )
    seen = [dict(zip(frame["label"], frame["count"], strict=True)) for _, frame in rows][:frames]
    return 1000 * np.array([seconds(lambda counts=counts: predictor.step(counts)) for counts in seen])


def predict_when_read(model: kep.Model, tables: SceneTables) -> pd.DataFrame:
    return rank(model, tables, Selection())


def time_predictions(
    title: str, model: kep.Model, table: pd.DataFrame, folder: Path, copies: list[int]
) -> None:
    frames = len(table[["sequence", "frame"]].drop_duplicates())
    for times in copies:
        repeated(table, times).to_csv(path := folder / "frames.csv", index=False)
        tables = reader("table")(path)
        rates = [
            frames * times / seconds(work)
            for work in (partial(kep.predict, model, table=path), partial(predict_when_read, model, tables))
        ]
        print(f"{title}: {frames * times:,} frames  {rates[0]:,.0f}/s from CSV, {rates[1]:,.0f}/s once read")
    median_ms, slow_ms = np.percentile(streamed_ms(model, table), [50, 99])
    print(f"{title}: one streamed frame  median {median_ms:.3f} ms, 99th percentile {slow_ms:.3f} ms")


def time_plain_way(table: pd.DataFrame) -> None:
    present = (table.pivot_table(index=["sequence", "frame"], columns="label", values="count") > 0).to_numpy()
    varied = np.flatnonzero(~present.all(axis=0))
    models = [(c, LogisticRegression().fit(np.delete(present, c, 1), present[:, c])) for c in varied]
    took_ms = [
        1000 * seconds(lambda row=row: [model.predict_proba(np.delete(row, c)[None]) for c, model in models])
        for row in present[:100]
    ]
    print(f"scikit-learn, a regression a class: one frame  median {np.median(took_ms):.3f} ms")


def run(counts: Path, copies: list[int], classes: int, sequences: int) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        store = scenekg.open(folder / "store")
        train = [*SCENEKG, "kep", "train", "--store", store.path, "--out", folder / "model", "--dataset"]
        print(f"kep train, {counts.name}:", measure(*train, store.load("table", counts)))
        table = pd.read_csv(counts, dtype={"sequence": str})
        time_predictions(counts.name, kep.Model.load(folder / "model"), table, folder, copies)
        time_plain_way(table)
        table = synthetic(classes, sequences)
        table.to_csv(folder / "synthetic.csv", index=False)
        title = f"synthetic, {table['label'].nunique():,} classes"
        print(
            f"kep train, {title}, {sequences} sequences:",
            measure(*train, store.load("table", folder / "synthetic.csv")),
        )
        time_predictions(title, kep.Model.load(folder / "model"), table, folder, [1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=Path, default=real_data() / "tables/pandaset-counts.csv")
    parser.add_argument(
        "--copies", type=int, nargs="+", default=[8, 32], help="Sizes of the table to predict for."
    )
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--sequences", type=int, default=1000)
    run(**vars(parser.parse_args()))
