"""Choosing a reader, checking its options, and handing its tables to the store."""

import inspect
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from kg.load.batches import Batch, BatchReader, InProcess, Runner
from kg.load.cluster import OnDask, dask_runner
from kg.load.dataset import append_batches
from kg.load.names import check_name
from kg.load.options import ALL_OPTIONS, LoadOptions, as_given, for_append, for_reload
from kg.load.rdf_graphs import load_rdf
from kg.load.respelled import without_respelled
from kg.load.stored import StoredDataset
from kg.motion.graph import set_thresholds
from kg.replace.reload import load_batches
from kg.replace.removal import make_room
from kg.store import record
from kg.store.change import Change
from kg.store.local import Store
from kg.store.manifest import Graph
from scenedata import readers
from scenedata.errors import UserError, unknown
from scenedata.files import user_path
from scenedata.motion.thresholds import Thresholds
from scenedata.options import option
from scenedata.report import log, progress, report_once
from scenedata.tables import FRAME_KEY, SceneTables
from scenedata.userfiles import UserTable
from scenekg.api.stores import stored_graph, writing

Source: TypeAlias = Path | pd.DataFrame | None

FORMATS = (*readers.MODULES, "rdf")
_TABLE_FORMATS = ("table", "detections")


@dataclass(frozen=True)
class LoadMode:
    """What a load may do to the dataset of its name, where the work runs, and what is made beside it."""

    replace: bool = False
    append: bool = False
    index: bool | None = None
    """None keeps a dataset's earlier setting; a new one is indexed."""
    workers: int | None = None
    scheduler: str | None = None
    forget: Collection[str] = ()
    """The options of the earlier load that a reload drops."""
    thresholds: Thresholds | None = None
    """Of derived motion; None keeps the dataset's."""

    def __post_init__(self) -> None:
        if self.workers is not None and (self.workers < 1 or self.scheduler):
            raise UserError(
                f"Give {option('workers')} a number from 1, or give {option('scheduler')}; not both."
            )
        if self.append and self.replace:
            raise UserError(f"Give {option('append', True)} or {option('replace', True)}, not both.")
        if self.append and self.forget:
            raise UserError(f"Appending keeps the dataset's options, so it takes no {option('forget')}.")

    @property
    def on_dask(self) -> bool:
        """Whether Dask's workers read and write the batches."""
        return bool(self.workers or self.scheduler)


def load(
    store: Store, given: UserTable | None, name: str | None, options: LoadOptions, mode: LoadMode
) -> str:
    """Load a file, a folder or a DataFrame, and return the name that it got."""
    source = given if given is None or isinstance(given, pd.DataFrame) else user_path(given)
    _check_source(options.format, source)
    name = _default_name(options.format, source) if name is None else name
    check_name(name)
    if options.detections_of == name:
        raise UserError(f"The detections need a name other than {name!r}; give {option('name')}.")
    if options.format in ("detections", "rdf"):
        _refuse(options.format, [each for each in ("workers", "scheduler") if getattr(mode, each)])
    store.check_writable()
    if options.format == "rdf":
        assert isinstance(source, Path)
        others = {"label_map": options.label_map, "every_s": options.every_s, **options.reader}
        others |= {"append": mode.append, "thresholds": mode.thresholds, "forget": mode.forget}
        others |= {"boxes": not options.with_boxes, "index": mode.index is False}
        _refuse("rdf", [each for each, value in others.items() if value])
        with writing(store, create=True) as change:
            load_rdf(change, source, name, partial(make_room, change, replace=mode.replace))
    else:
        _load_tables(store, source, name, options, mode)
    return name


def _check_source(format_name: str, source: Source) -> None:
    if format_name not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    if source is None and format_name != "nuscenes":
        raise UserError(f"Give the path of the {format_name} data.")
    if isinstance(source, pd.DataFrame) and format_name not in _TABLE_FORMATS:
        raise UserError(f"A DataFrame loads as {' or '.join(_TABLE_FORMATS)}, not as {format_name}.")


def _default_name(format_name: str, source: Source) -> str:
    """A file's stem for the formats that are one file, else the format."""
    if isinstance(source, pd.DataFrame):
        raise UserError(f"A DataFrame has no file name to go by; give {option('name')}.")
    if source is None or format_name not in (*_TABLE_FORMATS, "rdf"):
        return format_name
    return Path(source.resolve().name.removesuffix(".gz")).stem


def _load_tables(store: Store, path: Source, name: str, options: LoadOptions, mode: LoadMode) -> None:
    """Read a source, and write it as the dataset ``name`` or onto its end."""
    old, held = _append_target(store, name, mode) if mode.append else (stored_graph(store, name), None)
    if old and mode.append:
        options = for_append(old, options)
    else:
        forget = [each for each in mode.forget if each != "thresholds"]
        options = for_reload(old, options, path if isinstance(path, Path) else None, forget)
    annotated, given = _with_annotated(store, options)
    reads = _reads(path, options.format, given, split=mode.on_dask or mode.append)
    reading = BatchReader(options.every_s, held)
    with ExitStack() as stack:
        runner: Runner = InProcess()
        if mode.on_dask:
            runner = stack.enter_context(dask_runner(mode.workers, mode.scheduler))
        # A source that is read in one go is read before the store is made or locked.
        in_one_go = runner.is_local and len(reads) == 1
        batches = reading.batches(reads[0]()) if in_one_go else []
        change = stack.enter_context(writing(store, create=True))
        now = change.manifest.graphs.get(name)
        # The source was read for the dataset as it was: for its sequences, or at least with its options.
        if now != old and (
            mode.append or (now and now.options not in (old and old.options, options.described()))
        ):
            raise UserError(f"Another process changed {name} meanwhile; try again.")
        if annotated:
            change.manifest.check_holds(annotated.name, annotated.checksum)
        if mode.thresholds is not None:
            set_thresholds(change, name, mode.thresholds)
        elif {"thresholds", ALL_OPTIONS}.intersection(mode.forget):
            set_thresholds(change, name, Thresholds.read(None))
        if not in_one_go:
            batches = _read_groups(change, reads, reading, runner)
        if old and mode.append:
            _append(change, batches, old, options, runner)
        elif not batches:
            raise UserError(f"{'The DataFrame' if isinstance(path, pd.DataFrame) else path} holds no frames.")
        else:
            load_batches(change, batches, name, options, runner, replace=mode.replace, indexed=mode.index)


def _append(change: Change, batches: list[Batch], old: Graph, options: LoadOptions, runner: Runner) -> None:
    if batches := without_respelled(batches, StoredDataset(change.state, old)):
        append_batches(change, batches, old, options, runner)
        log.info("Appended %s sequences.", f"{sum(len(batch.sequences) for batch in batches):,}")
    else:
        log.warning("Nothing is appended to %s.", old.name)


def _with_annotated(store: Store, options: LoadOptions) -> tuple[Graph | None, dict[str, Any]]:
    """The dataset that detections are of, and the reader's options with its tables in place of its name."""
    given = options.reader
    if options.format != "detections":
        return None, given
    if "of" not in given:
        raise UserError(f"Detections need {option('of', 'NAME')}: the dataset whose frames they are for.")
    with store.snapshot() as snapshot:
        annotated = snapshot.manifest.named(given["of"], "dataset", "dataset")
        return annotated, given | {"of": record.read_tables(snapshot, annotated)}


def _reads(
    path: Source, format_name: str, given: dict[str, Any], *, split: bool
) -> list[Callable[[], SceneTables]]:
    """One call of the reader for each group of sequences, or one for all."""
    read = readers.reader(format_name)
    parameters = inspect.signature(read).parameters
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        _refuse(format_name, [name for name in given if name not in parameters or name == "group"])
    # A table always goes by groups, so that its size is no limit and workers change nothing.
    groups = readers.groups(format_name, path, **given) if split or format_name == "table" else []
    if isinstance(path, Path) and split:
        path = path.absolute()
    if len(groups) < 2:
        return [partial(read, path, **given)]
    return [partial(read, path, group, **given) for group in groups]


def _read_groups(
    change: Change, reads: list[Callable[[], SceneTables]], reading: BatchReader, runner: Runner
) -> list[Batch]:
    scratch = change.new_graph().folder
    if isinstance(runner, OnDask):
        runner.check_shared(scratch)
    batches, messages = [], []
    with progress("Reading", len(reads)) as advance:
        for own, said in runner.map(replace(reading, scratch=scratch).read, reads):
            batches += own
            messages += said
            advance(1)
    report_once(messages)
    return batches


def _append_target(store: Store, name: str, mode: LoadMode) -> tuple[Graph, pd.DataFrame]:
    """The dataset to append to, and the ids of its frames."""
    with store.snapshot() as snapshot:
        old = snapshot.manifest.named(name, "dataset", "dataset")
        if mode.index not in (None, old.indexed):
            raise UserError(
                f"{name} is {'in' if old.indexed else 'not in'} the index, and what is appended to it goes "
                f"with it; drop {option('index', mode.index)}."
            )
        return old, record.read_table(snapshot, old, "frames")[FRAME_KEY]


def _refuse(format_name: str, options: list[str]) -> None:
    """Refuse options that a format would ignore."""
    if options:
        raise UserError(f"{as_given(options[0])} does not apply to the format {format_name}.")
