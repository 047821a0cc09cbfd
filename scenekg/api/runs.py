"""Storing a learner's predictions as a run. Every result carries its run's name in ``attrs["run"]``."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from scenedata.export import Export
from scenedata.options import option
from scenedata.report import gathering
from scenedata.runs import Run
from scenedata.tables import SceneTables
from scenekg.api.stores import StoreLike, open_store, writing


class Result(Protocol):
    """What a prediction returns: a DataFrame, or an object with ``attrs`` like a DataFrame's."""

    @property
    def attrs(self) -> dict[Any, Any]: ...


R = TypeVar("R", bound=Result)


def check_storable(store: StoreLike) -> None:
    """Refuse a read-only store before predicting, which may take long."""
    open_store(store).check_writable(f"To predict without storing a run, add {option('keep', False)}.")


def stored(result: R, run: Run, store: StoreLike, made_on: object = None) -> R:
    """Store ``run``, which is about datasets in the store, and return ``result`` with the run's name.

    ``made_on`` is the export that the learner read. The run is refused if its datasets have changed since.
    """
    from kg.runs.predictions import store_run

    if isinstance(made_on, Export):
        checksums = {name: dataset.checksum for name, dataset in made_on.info.datasets.items()}
        run = dataclasses.replace(run, dataset_checksums=checksums)
    with writing(open_store(store)) as change:
        result.attrs["run"] = store_run(change, run).name
    return result


def stored_with_dataset(
    result: R,
    run_for: Callable[[SceneTables], Run],
    store: StoreLike,
    *,
    tables: SceneTables,
    name: str,
    format: str,
    label_map: Mapping[str, str] | None = None,
    reader_options: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> R:
    """As :func:`stored`, for ``tables`` that are not in the store yet: one change loads them as ``name``.

    ``run_for`` is given the loaded tables, whose frames and entities now have an ``iri``.
    """
    from kg.load.names import check_name
    from kg.load.options import LoadOptions, for_reload
    from kg.replace.reload import load_dataset
    from kg.runs.predictions import store_run
    from kg.store import record

    check_name(name)
    options = LoadOptions(format, dict(label_map or {}), reader=dict(reader_options or {}))
    with writing(open_store(store), create=True) as change:
        with gathering():  # `kep predict` has said which options are kept
            options = for_reload(change.manifest.graphs.get(name), options)
        dataset = load_dataset(change, tables, name, options, replace=replace)
        result.attrs["run"] = store_run(change, run_for(record.read_tables(change.state, dataset))).name
    return result
