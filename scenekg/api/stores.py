"""Opening a store and writing to it, for every part of the front door."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar, cast

if TYPE_CHECKING:
    from kg.store.change import Change
    from kg.store.local import Store
    from kg.store.manifest import Graph

F = TypeVar("F", bound=Callable[..., Any])


class HasStore(Protocol):
    """What ``scenekg.open`` returns, as the learners' functions see it."""

    @property
    def store(self) -> "Store": ...


StoreLike: TypeAlias = "HasStore | Path | str | None"
"""An opened store, a store's folder, or None for the default folder."""


def open_store(store: StoreLike) -> "Store":
    """The store that a ``store=`` argument names. pyoxigraph is imported only now."""
    from kg.store.local import Store

    return Store(store) if store is None or isinstance(store, Path | str) else store.store


def stored_graph(store: "Store", name: str) -> "Graph | None":
    """The published graph of this name; None if there is none, or no store yet."""
    from kg.store.manifest import read_manifest

    manifest = read_manifest(store.path)
    return manifest.graphs.get(name) if manifest else None


@contextmanager
def writing(store: "Store", *, create: bool = False) -> Iterator["Change"]:
    """One atomic change, after which derived motion and the output of the user's rules are up to date."""
    from kg.enrich import user_rules
    from kg.motion import graph as motion
    from kg.replace import afterwards

    if not create:
        store.manifest()  # refuses a folder that holds no store
    with store.write() as change:
        yield change
        afterwards.keep_used_classes(change)
        motion.refresh(change)
        user_rules.refresh(change)
        afterwards.keep_export_checksums(change)


class OnStore:
    """A learner's functions with their ``store`` argument filled in, such as ``graph.kep``."""

    def __init__(self, store: "Store") -> None:
        self.store = store


class with_store(Generic[F]):
    """Makes a function that takes ``store=`` a method of an :class:`OnStore`."""

    def __init__(self, function: F) -> None:
        self._function = function

    def __get__(self, owner: OnStore | None, _: type) -> F:
        return cast(F, update_wrapper(partial(self._function, store=owner), self._function))
