"""Choosing a reader, checking its options, and handing its tables to the store."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kg.load.batches import Batch, BatchReader, InProcess, Runner, report_skipped
from kg.load.cluster import OnDask, dask_runner
from kg.load.dataset import LoadOptions, append_batches, load_batches
from kg.store import record
from kg.store.local import Store
from kg.store.manifest import Graph
from scenedata import readers
from scenedata.errors import UserError, unknown
from scenedata.report import log, progress, report_once
from scenedata.tables import SceneTables
from scenekg.api.stores import writing

if TYPE_CHECKING:
    from kg.store.change import Change

FORMATS = (*readers.MODULES, "rdf")
_SINGLE_FILE_FORMATS = ("table", "detections", "rdf")
_LASTING_OPTIONS = ("of", "min_score", "min_points")


@dataclass(frozen=True)
class Handling:
    """Where a load runs, and what it does about the store's other contents."""

    replace: bool
    append: bool
    index: bool
    workers: int | None
    scheduler: str | None

    def __post_init__(self) -> None:
        if self.workers is not None and (self.workers < 1 or self.scheduler):
            raise UserError("Give --workers a number from 1, or give --scheduler; not both.")

    @property
    def is_spread(self) -> bool:
        """Whether Dask does the work."""
        return bool(self.workers or self.scheduler)


def default_name(format_name: str, path: Path | None) -> str:
    """A file's stem for the formats that are one file, else the format."""
    if format_name not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    if path is None and format_name != "nuscenes":
        raise UserError(f"Give the path of the {format_name} data: scenekg load {format_name} PATH")
    if path is None or format_name not in _SINGLE_FILE_FORMATS:
        return format_name
    return Path(path.resolve().name.removesuffix(".gz")).stem


def load(store: Store, path: Path | None, name: str, options: LoadOptions, how: Handling) -> None:
    """Read a source, and write it as the dataset ``name`` or onto its end."""
    old = _append_target(store, name, how) if how.append else None
    options = _as_before(old, options) if old else options
    held = _sequences_of(store, old) if old else set()
    reads = _reads(store, path, options, held, split=how.is_spread or how.append)
    reading = BatchReader(options.every_s, held)
    with ExitStack() as stack:
        runner: Runner = InProcess()
        if how.is_spread:
            runner = stack.enter_context(dask_runner(how.workers, how.scheduler))
        # A source that is read in one go is read before the store is made or locked.
        in_one_go = runner.is_local and len(reads) == 1
        batches = reading.batches(reads[0]()) if in_one_go else []
        change = stack.enter_context(writing(store, create=True))
        if not in_one_go:
            batches = _read_groups(change, reads, reading, runner)
        if old is None:
            if not batches:
                raise UserError(f"{path} holds no frames.")
            load_batches(change, batches, name, options, runner, replace=how.replace, indexed=how.index)
        elif change.manifest.graphs.get(name) != old:
            raise UserError(f"Another process changed {name} meanwhile; run this command again.")
        elif batches:
            append_batches(change, batches, old, options, runner)
            added = sum(len(batch.sequences) for batch in batches)
            log.info("Appended %s sequences.", f"{added:,}")
        else:
            log.warning("Nothing is appended to %s.", name)


def _reads(
    store: Store, path: Path | None, options: LoadOptions, held: set[str], *, split: bool
) -> list[Callable[[], SceneTables]]:
    """One call of the reader for each group of sequences that is not held yet, or one for all."""
    read, given = readers.reader(options.format), options.reader
    parameters = inspect.signature(read).parameters
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        refuse_options(options.format, [name for name in given if name not in parameters or name == "group"])
    if options.format == "detections":
        if "of" not in given:
            raise UserError("Detections need --of NAME: the dataset whose frames they are for.")
        with store.snapshot() as snapshot:
            annotated = snapshot.manifest.named(given["of"], "dataset", "dataset")
            given = {**given, "of": record.read_tables(snapshot, annotated)}
    # A table always goes by groups, so that its size is no limit and workers change nothing.
    groups = readers.groups(options.format, path, **given) if split or options.format == "table" else []
    if path is not None and split:
        path = path.absolute()
    if len(groups) < 2:
        return [partial(read, path, **given)]
    report_skipped(sum(len(group) for group in groups if held.issuperset(group)))
    return [partial(read, path, group, **given) for group in groups if not held.issuperset(group)]


def _read_groups(
    change: "Change", reads: list[Callable[[], SceneTables]], reading: BatchReader, runner: Runner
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


def _append_target(store: Store, name: str, how: Handling) -> Graph:
    old = store.manifest().named(name, "dataset", "dataset")
    if how.replace:
        raise UserError("Give --append or --replace, not both.")
    if old.indexed and not how.index:
        raise UserError(f"{name} is in the index, so what is appended to it is too; drop --no-index.")
    return old


def _sequences_of(store: Store, dataset: Graph) -> set[str]:
    with store.snapshot() as snapshot:
        current = snapshot.manifest.named(dataset.name, "dataset", "dataset")
        return set(record.read_table(snapshot, current, "sequences")["sequence"])


def _as_before(old: Graph, given: LoadOptions) -> LoadOptions:
    """Appended sequences are thinned, scored and labelled as the dataset's first were."""
    first = msgspec.convert(old.options, LoadOptions)
    differing = {
        "--every": given.every_s not in (None, first.every_s),
        "--no-boxes": first.boxes and not given.boxes,
        "--of": given.detections_of not in (None, first.detections_of),
        "--label-map": any(first.label_map.get(label, to) != to for label, to in given.label_map.items()),
    }
    # A table may add to any dataset of the road; its columns are its own.
    reader = dict(given.reader)
    if given.format == first.format:
        kept = {key: value for key, value in first.reader.items() if key in _LASTING_OPTIONS}
        differing |= {f"--{k.replace('_', '-')}": reader.setdefault(k, v) != v for k, v in kept.items()}
    elif given.format != "table" or first.detections_of or old.details["reader"]["indoor"]:
        raise UserError(
            f"{old.name} was loaded as {first.format}, so {given.format} cannot be appended to it."
        )
    for option in (option for option, differs in differing.items() if differs):
        raise UserError(f"{old.name} was loaded with another {option}; --append keeps that, so leave it out.")
    return replace(first, format=given.format, label_map=first.label_map | given.label_map, reader=reader)


def refuse_options(format_name: str, names: list[str]) -> None:
    """Refuse options that a format would ignore."""
    if names:
        raise UserError(f"--{names[0].replace('_', '-')} does not apply to the format {format_name}.")
