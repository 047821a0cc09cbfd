"""Choosing a reader, checking its options, and handing its tables to the store."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from kg.load.batches import Batch, BatchReader, InProcess, Runner, report_skipped
from kg.load.cluster import OnDask, dask_runner
from kg.load.dataset import append_batches, load_batches
from kg.load.options import LoadOptions, as_given, for_append
from kg.load.rdf_graphs import load_rdf
from kg.load.replacing import check_name
from kg.store import record
from kg.store.change import Change
from kg.store.local import Store
from kg.store.manifest import Graph
from scenedata import readers
from scenedata.errors import UserError, unknown
from scenedata.files import user_path
from scenedata.options import option
from scenedata.report import log, progress, report_once
from scenedata.tables import SceneTables
from scenedata.userfiles import UserTable
from scenekg.api.stores import writing

Source: TypeAlias = Path | pd.DataFrame | None

FORMATS = (*readers.MODULES, "rdf")
_TABLE_FORMATS = ("table", "detections")


@dataclass(frozen=True)
class LoadMode:
    """What a load may do to the dataset of its name, whether it is indexed, and where the work runs."""

    replace: bool = False
    append: bool = False
    index: bool = True
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and (self.workers < 1 or self.scheduler):
            raise UserError(
                f"Give {option('workers')} a number from 1, or give {option('scheduler')}; not both."
            )
        if self.append and self.replace:
            raise UserError(f"Give {option('append', True)} or {option('replace', True)}, not both.")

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
        others = {"label_map": options.label_map, "every_s": options.every_s, "append": mode.append}
        others |= {"boxes": not options.with_boxes, "index": not mode.index, **options.reader}
        _refuse("rdf", [each for each, value in others.items() if value])
        with writing(store, create=True) as change:
            load_rdf(change, source, name, replace=mode.replace)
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
    old = _append_target(store, name, mode) if mode.append else None
    options = for_append(old, options) if old else options
    held = _sequences_of(store, old) if old else set()
    reads = _reads(store, path, options, held, split=mode.on_dask or mode.append)
    reading = BatchReader(options.every_s, held)
    with ExitStack() as stack:
        runner: Runner = InProcess()
        if mode.on_dask:
            runner = stack.enter_context(dask_runner(mode.workers, mode.scheduler))
        # A source that is read in one go is read before the store is made or locked.
        in_one_go = runner.is_local and len(reads) == 1
        batches = reading.batches(reads[0]()) if in_one_go else []
        change = stack.enter_context(writing(store, create=True))
        if not in_one_go:
            batches = _read_groups(change, reads, reading, runner)
        if old is None:
            if not batches:
                raise UserError(
                    f"{'The DataFrame' if isinstance(path, pd.DataFrame) else path} holds no frames."
                )
            load_batches(change, batches, name, options, runner, replace=mode.replace, indexed=mode.index)
        elif change.manifest.graphs.get(name) != old:
            raise UserError(f"Another process changed {name} meanwhile; try again.")
        elif batches:
            append_batches(change, batches, old, options, runner)
            added = sum(len(batch.sequences) for batch in batches)
            log.info("Appended %s sequences.", f"{added:,}")
        else:
            log.warning("Nothing is appended to %s.", name)


def _reads(
    store: Store, path: Source, options: LoadOptions, held: set[str], *, split: bool
) -> list[Callable[[], SceneTables]]:
    """One call of the reader for each group of sequences that is not held yet, or one for all."""
    read, given = readers.reader(options.format), options.reader
    parameters = inspect.signature(read).parameters
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        _refuse(options.format, [name for name in given if name not in parameters or name == "group"])
    if options.format == "detections":
        if "of" not in given:
            raise UserError(f"Detections need {option('of', 'NAME')}: the dataset whose frames they are for.")
        with store.snapshot() as snapshot:
            annotated = snapshot.manifest.named(given["of"], "dataset", "dataset")
            given = {**given, "of": record.read_tables(snapshot, annotated)}
    # A table always goes by groups, so that its size is no limit and workers change nothing.
    groups = readers.groups(options.format, path, **given) if split or options.format == "table" else []
    if isinstance(path, Path) and split:
        path = path.absolute()
    if len(groups) < 2:
        return [partial(read, path, **given)]
    report_skipped(sum(len(group) for group in groups if held.issuperset(group)))
    return [partial(read, path, group, **given) for group in groups if not held.issuperset(group)]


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


def _append_target(store: Store, name: str, mode: LoadMode) -> Graph:
    old = store.manifest().named(name, "dataset", "dataset")
    if old.indexed and not mode.index:
        raise UserError(
            f"{name} is in the index, so what is appended to it is too; drop {option('index', False)}."
        )
    return old


def _sequences_of(store: Store, dataset: Graph) -> set[str]:
    with store.snapshot() as snapshot:
        current = snapshot.manifest.named(dataset.name, "dataset", "dataset")
        return set(record.read_table(snapshot, current, "sequences")["sequence"])


def _refuse(format_name: str, options: list[str]) -> None:
    """Refuse options that a format would ignore."""
    if options:
        raise UserError(f"{as_given(options[0])} does not apply to the format {format_name}.")
