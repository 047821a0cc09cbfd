"""Knowledge-based entity prediction: which classes does a frame probably hold, though nobody reported them?

``data`` is an export or its folder; ``datasets`` are names in ``store``.
"""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

import ontology
from kep import model as models
from kep.audit import audit_corpus
from kep.corpus import read_corpus
from kep.evidence import FRAME_KEY
from kep.inputs import read_dataset, read_table
from kep.methods.registry import BASELINES, check_method
from kep.model import FOLDS, Model, ModelInfo, train_model
from kep.predicting import DEFAULT_TOP, Request, predict_frames
from kep.stream import Prediction, Predictor
from kep.unseen import cross_validate, evaluate_model
from scenedata.errors import UserError, unknown
from scenedata.export import Export, ExportOptions
from scenedata.folders import check_writable, folder_kind
from scenedata.names import INCLUDES_TYPE
from scenedata.pictures import check_picture_name
from scenedata.readers import table as table_reader
from scenedata.runs import Run
from scenedata.tables import SceneTables, row_of
from scenekg.api.data import resolve
from scenekg.api.runs import stored
from scenekg.api.stores import open_store
from scenekg.pictures.images import MediaRoots, with_images

if TYPE_CHECKING:
    from scenekg.graph import SceneKG

__all__ = ["Model", "Prediction", "Predictor", "audit", "evaluate", "predict", "train"]

Data = Export | Path | str | None
Names = Sequence[str] | str | None
Labels = str | Sequence[str] | Mapping[str, float | None]
Preset = Literal["default", "paper"]

_EMBEDDING = "embedding model"
_FOR_THE_STORE = ["iri", "class", "predicate"]
_LABELS_FRAME = {"sequence": "labels", "frame": "0"}


def train(
    data: Data = None,
    *,
    datasets: Names = None,
    store: "Path | str | SceneKG | None" = None,
    out: Path | str | None = None,
    method: str | None = None,
    truth: str | None = None,
    preset: Preset = "default",
    with_accepted: bool = False,
    seed: int = 0,
) -> Model:
    """Train a model, and write it to ``out`` if that is given.

    ``method`` is ``best`` by default. With ``truth``, the name of annotations for the same frames, the
    model learns the detector's real misses. The preset ``paper`` means HolE, with map features as candidates.
    """
    method = check_method(method or ("hole" if preset == "paper" else "best"))
    if out is not None:
        check_writable(Path(out), models.KIND)
    export = _export(data, datasets, store, truth, ExportOptions(with_osm=True, with_accepted=with_accepted))
    indoor = any(info.source.indoor for info in export.info.datasets.values())
    corpus = read_corpus(
        export, truth=truth, with_map=preset == "paper", aliases=ontology.known_labels(indoor)
    )
    if with_accepted:
        corpus = replace(corpus, frames=corpus.frames.with_accepted())
    model = train_model(corpus, ModelInfo(method, seed, export.info.checksum, truth))
    if out is not None:
        model.save(Path(out))
    return model


def predict(
    model: Model | Path | str,
    data: Data = None,
    *,
    datasets: Names = None,
    store: "Path | str | SceneKG | None" = None,
    table: pd.DataFrame | Path | str | None = None,
    labels: Labels | None = None,
    top: int | None = None,
    limit: int | None = None,
    min_probability: float = 0.0,
    explain: bool = False,
    images: bool = False,
    media_root: MediaRoots = None,
    name: str | None = None,
    overwrite: bool = False,
    **table_options: Any,
) -> pd.DataFrame:
    """Rank the classes that each frame does not show: ``sequence``, ``frame``, ``label``, ``probability``.

    The frames are ``data``, ``datasets``, a ``table`` (read with ``table_options``, as ``load`` reads
    it), or one frame's ``labels``. ``top`` is for each frame: 3 by default, 0 for all. ``limit`` ranks
    across frames, and gives one row for each run of frames. Predictions for ``datasets`` are stored, as
    are those for a table or labels that are given a ``name``; the run's name is in ``attrs["run"]``.
    """
    if sum(given is not None for given in (data, datasets or None, table, labels)) != 1:
        raise UserError(
            "Name the frames in one way: --dataset NAME, an export folder, --table FILE or --labels A,B."
        )
    if name is not None and table is None and labels is None:
        raise UserError("--name goes with --table or --labels; a run for --dataset names itself.")
    if table_options and table is None:
        raise UserError(f"--{next(iter(table_options)).replace('_', '-')} goes with --table.")
    keeps = bool(datasets) or name is not None
    request = Request(top, limit, min_probability, explain or keeps)
    if not isinstance(model, Model) and folder_kind(Path(model)) == _EMBEDDING:
        if table is not None or labels is not None or explain or limit:
            raise UserError(
                f"{model} is a whole-graph embedding, which only ranks classes for its own frames. "
                "For --table, --labels, --limit and --explain, train with: scenekg kep train --method hole"
            )
        export = _export(data, datasets, store, None, ExportOptions(with_osm=True, with_accepted=True))
        (found, info), tables = _from_embedding(Path(model), export, request), export.tables
    else:
        model = model if isinstance(model, Model) else Model.load(Path(model))
        info = model.info
        if labels is not None:
            found, tables = _for_labels(model, _counts(labels), request), {}
        elif table is not None:
            tables = {"table": _read(table, table_options)}
            given = read_table(model, tables["table"])
            found = predict_frames(model, given.domain, given.frames, given.labels, request)
        else:
            export = _export(data, datasets, store, None, ExportOptions(with_osm=True, with_accepted=True))
            found, tables = _for_export(model, export, request), export.tables
    if images and not any(len(each.images) for each in tables.values()):
        raise UserError("--images needs frames with images, and these have none.")
    shown = found.drop(columns=_FOR_THE_STORE + ["reason"] * (not explain), errors="ignore")
    shown = with_images(shown, tables, media_root) if images else shown
    if name is not None:
        rows = table if labels is None else _labels_table(_counts(labels))
        found = _load_frames(
            import_module("scenekg").open(open_store(store).path), rows, found, name, overwrite, table_options
        )
    if keeps:
        shown.attrs["run"] = _store(store, found, [name] if name else list(tables), info)
    return shown


def evaluate(
    data: Data = None,
    *,
    datasets: Names = None,
    store: "Path | str | SceneKG | None" = None,
    protocol: Literal["unseen", "paper"] = "unseen",
    methods: Names = None,
    truth: str | None = None,
    model: Model | Path | str | None = None,
    folds: int = FOLDS,
    plot: Path | str | None = None,
    preset: Preset = "default",
    options: ExportOptions | None = None,
    seed: int = 0,
    **paper_options: Any,
) -> pd.DataFrame:
    """Score ``methods`` beside the baselines, by cross-validation; or a trained ``model`` on other data.

    The protocol ``unseen`` holds out whole sequences, and can ``plot`` calibration. ``paper`` is the driving
    paper's split of triples, which leaks; ``paper_options`` are those of :func:`kep.paper.evaluate`.
    """
    names = [methods] if isinstance(methods, str) else list(methods or ())
    if protocol not in ("unseen", "paper"):
        raise unknown("protocol", protocol, ("unseen", "paper"))
    if model is not None and names:
        raise UserError("Give --model or --method, not both.")
    options = options or ExportOptions()
    if protocol == "paper":
        from kep import paper
        from kep.paper.task import map_as_context

        if truth is not None or plot is not None or folds != FOLDS or isinstance(model, Model):
            raise UserError("--truth, --plot, --folds and models of `kep train` go with --protocol unseen.")
        export = resolve(data, datasets, store, options=options)
        if model is not None:
            return paper.evaluate_model(Path(model), export)
        export = export if preset == "paper" else map_as_context(export)
        return paper.evaluate(export, methods=names or ["hole"], preset=preset, seed=seed, **paper_options)
    if paper_options or (options.shape, options.scenes, options.ids) != ("complete", "frames", "track"):
        option = next(iter(paper_options), "shape, --scenes or --ids").replace("_", "-")
        raise UserError(f"--{option} goes with --protocol paper.")
    chosen = [check_method(name) for name in names or ["best"]]
    if plot is not None:
        check_picture_name(Path(plot))
    export = _export(data, datasets, store, truth, replace(options, with_osm=True))
    if model is not None:
        result = evaluate_model(
            model if isinstance(model, Model) else Model.load(Path(model)), export, truth, seed
        )
    else:
        corpus = read_corpus(export, truth=truth, with_map=preset == "paper")
        # Baselines that are named replace the full set, which a model is otherwise shown beside.
        beside = [] if set(chosen) & set(BASELINES) else BASELINES
        every = list(dict.fromkeys([*beside, *chosen]))
        result = cross_validate(corpus, every, folds=folds, seed=seed, with_accepted=options.with_accepted)
    if plot is not None:
        result.plot(plot)
    return result.table


def audit(
    dataset: str,
    *,
    data: Data = None,
    store: "Path | str | SceneKG | None" = None,
    limit: int | None = None,
    keep: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """List a dataset's likeliest annotation faults, with their ``probability``, ``reason`` and ``kind``.

    The dataset is read from ``data`` if that is given. Otherwise, with ``keep``, the list is stored as a
    run, whose name is in ``attrs["run"]``.
    """
    export = _export(data, None if data else dataset, store, None, ExportOptions(with_osm=True))
    if dataset not in export.tables:
        raise unknown("dataset", dataset, export.tables)
    corpus = read_corpus(export, datasets=[dataset])
    found = audit_corpus(corpus, export.tables[dataset], seed, limit)
    if keep and data is None and len(found):
        from scenekg.audit_run import store_audit

        classes = dict(zip(corpus.vocabulary.labels, corpus.vocabulary.iris, strict=True))
        found.attrs["run"] = store_audit(store, export, found, classes, seed)
    return found


def _export(
    data: Data,
    datasets: Names,
    store: "Path | str | SceneKG | None",
    truth: str | None,
    options: ExportOptions,
) -> Export:
    names = [datasets] if isinstance(datasets, str) else list(datasets or ())
    if names and truth is not None:
        names.append(truth)
    return resolve(data, list(dict.fromkeys(names)), store, options=options, triples=False)


def _for_export(model: Model, export: Export, request: Request) -> pd.DataFrame:
    names = [name for name in export.tables if name != model.info.truth] or list(export.tables)
    parts = {}
    for name in names:
        given = read_dataset(model, export, name)
        parts[name] = predict_frames(model, given.domain, given.frames, given.labels, request)
    if len(parts) == 1:
        return parts[names[0]]
    found = pd.concat([part.assign(dataset=name) for name, part in parts.items()], ignore_index=True)
    if request.limit:
        found = found.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    return found.head(request.limit or len(found))


def _for_labels(model: Model, counts: Mapping[str, float | None], request: Request) -> pd.DataFrame:
    top = request.limit or (DEFAULT_TOP if request.top is None else request.top)
    predictions = Predictor(model).step(counts, top=top, explain=request.explain)
    found = pd.DataFrame(predictions, columns=Prediction._fields).rename(columns={"iri": "class"})
    found = found[found["probability"] >= request.min_probability]
    return pd.DataFrame(_LABELS_FRAME, index=found.index).join(found)


def _from_embedding(path: Path, export: Export, request: Request) -> tuple[pd.DataFrame, ModelInfo]:
    from embeddings.trained import TrainedModel
    from kep import paper

    trained = TrainedModel.load(path)
    found = paper.predict(trained, export, DEFAULT_TOP if request.top is None else request.top)
    columns = [*FRAME_KEY, "label", "probability", *["dataset"] * (len(export.tables) > 1), *_FOR_THE_STORE]
    info = ModelInfo(trained.info.settings.model, trained.info.seed, trained.info.data_checksum, None)
    return found.loc[found["probability"] >= request.min_probability, columns].reset_index(drop=True), info


def _counts(labels: Labels) -> Mapping[str, float | None]:
    """Counts by label, from ``Car=12,Cone``, a list or a mapping. A label that is repeated is counted."""
    if isinstance(labels, Mapping):
        return labels
    counts: dict[str, float | None] = {}
    items = next(csv.reader([labels], skipinitialspace=True), []) if isinstance(labels, str) else labels
    for item in filter(None, map(str.strip, items)):
        label, equals, count = (part.strip() for part in item.rpartition("="))
        if equals and count.isdecimal():
            counts[label] = int(count)
        else:
            counts[item] = (counts[item] or 1) + 1 if item in counts else None
    if not counts:
        raise UserError("--labels names no label; write them as Car,Cone or Car=12,Cone=3.")
    return counts


def _labels_table(counts: Mapping[str, float | None]) -> pd.DataFrame:
    sizes = [1 if count is None else count for count in counts.values()]
    return pd.DataFrame(_LABELS_FRAME | {"label": list(counts), "count": sizes})


def _read(table: pd.DataFrame | Path | str, options: Mapping[str, Any]) -> SceneTables:
    if isinstance(table, pd.DataFrame):
        return table_reader.read_dataframe(table, **options)
    return table_reader.read(Path(table), **options)


def _load_frames(
    graph: "SceneKG", table: Any, found: pd.DataFrame, name: str, overwrite: bool, options: Mapping[str, Any]
) -> pd.DataFrame:
    """Load the table that was predicted for, and give each prediction its frame's IRI."""
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(table, pd.DataFrame):
            table.to_csv(Path(scratch, "frames.csv"), index=False)
            table = Path(scratch, "frames.csv")
        graph.load("table", table, name=name, replace=overwrite, **options)
    frames = graph.export(datasets=name, triples=False).tables[name].frames
    return found.assign(iri=frames["iri"].array.take(row_of(found, frames, FRAME_KEY)))


def _store(graph: Any, found: pd.DataFrame, datasets: list[str], info: ModelInfo) -> str:
    statements = found.rename(columns={"iri": "subject", "class": "object"})
    return stored(
        pd.DataFrame(),
        Run(
            statements.assign(predicate=found.get("predicate", INCLUDES_TYPE)),
            datasets=datasets,
            model=f"kep {info.method}" + (f", truth {info.truth}" if info.truth else ""),
            data_checksum=info.data_checksum,
            seed=info.seed,
        ),
        graph,
    ).attrs["run"]
