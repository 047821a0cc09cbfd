"""``scenekg scenegraph``: relations between the objects of indoor scans."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from scenedata.report import log
from scenegraph.settings import Input, Method, Rule, Task
from scenekg.cli.common import (
    APP_SETTINGS,
    DatasetsOption,
    DeviceOption,
    ExportArgument,
    FormatOption,
    SeedOption,
    StoreOption,
    print_table,
)

app = typer.Typer(name="scenegraph", help="Predict the scene graphs of indoor scans.", **APP_SETTINGS)

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A folder written by `scenegraph train`.")
]
PresetOption = Annotated[
    Literal["default", "paper"], typer.Option(help="Small and quick, or the paper's sizes and schedule.")
]
EpochsOption = Annotated[int | None, typer.Option(min=1, help="Epochs of each stage. Default: the preset's.")]
BatchSizeOption = Annotated[
    int | None, typer.Option(min=1, help="Sub-scenes in a step. Default: the preset's.")
]
ResumeOption = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoints beside --out.")]
SplitOption = Annotated[Literal["train", "validation", "all"], typer.Option(help="Which sub-scenes.")]
TaskOption = Annotated[
    Task, typer.Option(help="predcls is given the objects' classes; sgcls predicts them too.")
]


@app.command()
def prior(
    out: Annotated[Path, typer.Option(help="The prior's folder, to write.")],
    data: ExportArgument = None,
    datasets: DatasetsOption = None,
    query: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.rq", help="Learn only from the ?subject ?predicate ?object that it selects."
        ),
    ] = None,
    preset: PresetOption = "default",
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    resume: ResumeOption = False,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    store: StoreOption = None,
) -> None:
    """Learn class and predicate prototypes from the training triplets."""
    from scenekg import scenegraph

    text = None
    if query is not None:
        from kg.sparql import read_file

        text = read_file(query)
    scenegraph.prior(
        data,
        datasets=datasets,
        store=store,
        out=out,
        query=text,
        preset=preset,
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
        device=device,
        resume=resume,
    )
    log.info("Wrote %s.", out)


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="The model's folder, to write.")],
    data: ExportArgument = None,
    datasets: DatasetsOption = None,
    prior: Annotated[
        Path | None, typer.Option(help="From `scenegraph prior`. Default: learn one first.")
    ] = None,
    input: Annotated[
        Input | None, typer.Option(help="What the model sees. Default: the richest that most objects have.")
    ] = None,
    method: Annotated[Method, typer.Option(help="The paper's model, or a baseline.")] = "knowledge",
    split: Annotated[Literal["train", "all"], typer.Option(help="all adds the validation rooms.")] = "train",
    fraction: Annotated[
        float, typer.Option(help="The share of the rooms to train on; the prior sees all.")
    ] = 1.0,
    preset: PresetOption = "default",
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    resume: ResumeOption = False,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    store: StoreOption = None,
) -> None:
    """Train a scene graph model."""
    from scenekg import scenegraph

    info = scenegraph.train(
        data,
        datasets=datasets,
        store=store,
        out=out,
        prior=prior,
        method=method,
        input=input,
        split=split,
        fraction=fraction,
        preset=preset,
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
        device=device,
        resume=resume,
    ).info
    log.info("Wrote %s%s.", out, f" with the weights of epoch {info.epoch}" if info.epoch else "")


@app.command()
def predict(
    model: ModelArgument,
    data: ExportArgument = None,
    datasets: DatasetsOption = None,
    split: SplitOption = "all",
    scene: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sub-scene.")] = None,
    task: TaskOption = "predcls",
    top: Annotated[int, typer.Option(min=0, help="Relations for each sub-scene; 0 is every candidate.")] = 20,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph of --scene, or of the first.")
    ] = None,
    device: DeviceOption = "auto",
    table_format: FormatOption = "table",
    store: StoreOption = None,
) -> None:
    """Predict relations. With --dataset, also store them as a run."""
    from scenekg import scenegraph

    found = scenegraph.predict(
        model,
        data,
        datasets=datasets,
        store=store,
        split=split,
        scene=scene,
        task=task,
        top=top,
        draw=draw,
        device=device,
    )
    if found.run:
        log.info("Stored the predictions as %s.", found.run)
    print_table(found.relations, table_format)


@app.command()
def evaluate(
    model: ModelArgument,
    data: ExportArgument = None,
    datasets: DatasetsOption = None,
    split: SplitOption = "validation",
    task: Annotated[
        list[str] | None, typer.Option(metavar="predcls|sgcls", help="Repeatable. Default: predcls.")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="paper|strict|vlsat", help="Repeatable. Default: paper.")
    ] = None,
    per_predicate: Annotated[bool, typer.Option("--per-predicate", help="A row for each predicate.")] = False,
    device: DeviceOption = "auto",
    table_format: FormatOption = "table",
    store: StoreOption = None,
) -> None:
    """Print R@K and mR@K, in percent, on rooms that the model has not seen."""
    from scenekg import scenegraph

    choices: dict[str, Any] = {"task": task or "predcls", "rule": rule or "paper"}
    table = scenegraph.evaluate(
        model,
        data,
        datasets=datasets,
        store=store,
        split=split,
        per_predicate=per_predicate,
        device=device,
        **choices,
    )
    print_table(table, table_format)


@app.command()
def gain(
    model: ModelArgument,
    baseline: Annotated[Path, typer.Argument(metavar="BASELINE", help="The model to compare it with.")],
    data: ExportArgument = None,
    datasets: DatasetsOption = None,
    split: SplitOption = "validation",
    task: TaskOption = "predcls",
    rule: Annotated[Rule, typer.Option(help="How hits are counted.")] = "paper",
    k: Annotated[int, typer.Option("--top", min=1, help="The K of R@K.")] = 5,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw the gains.")] = None,
    device: DeviceOption = "auto",
    table_format: FormatOption = "table",
    store: StoreOption = None,
) -> None:
    """Compare two models, predicate by predicate."""
    from scenekg import scenegraph

    table = scenegraph.gain(
        model,
        baseline,
        data,
        datasets=datasets,
        store=store,
        split=split,
        task=task,
        rule=rule,
        k=k,
        plot=plot,
        device=device,
    )
    print_table(table, table_format)


@app.command()
def tsne(
    trained: Annotated[Path, typer.Argument(metavar="PRIOR|MODEL", help="A prior's or a model's folder.")],
    out: Annotated[Path, typer.Option(help="The picture to write.")],
    data: ExportArgument = None,
    datasets: DatasetsOption = None,
    split: SplitOption = "validation",
    seed: SeedOption = 0,
    store: StoreOption = None,
) -> None:
    """Draw the latent space of a prior or a model."""
    from scenekg import scenegraph

    scenegraph.tsne(trained, data, out=out, datasets=datasets, store=store, split=split, seed=seed)
    log.info("Wrote %s.", out)


@app.command()
def synthetic(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    rooms: Annotated[int, typer.Option(min=1, help="A quarter of them are validation.")] = 80,
    seed: SeedOption = 0,
) -> None:
    """Write synthetic rooms, with point clouds, in 3DSSG's layout."""
    from scenedata.synthetic.rooms import write_rooms

    write_rooms(folder, rooms, seed=seed)
    log.info(
        "Wrote %d synthetic rooms. Next: scenekg load 3dssg %s --scans %s", rooms, folder, folder / "scans"
    )
