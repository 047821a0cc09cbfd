"""The statements that pages mark as accepted predictions, read once for each state of the store."""

import threading

from cachetools import LRUCache, cached
from starlette.concurrency import run_in_threadpool

from kg.runs.accepted import Statement, only_accepted
from kg.store.state import State
from scenekg.server.site import Site


def _folders(state: State) -> tuple[str, ...]:
    return tuple(graph.folder for graph in state.manifest.graphs.values() if graph.kind != "run")


accepted_in = cached(LRUCache(maxsize=2), key=_folders, lock=threading.Lock())(only_accepted)
""":func:`kg.runs.accepted.only_accepted`, remembered by the graphs' folders, which never change."""


async def accepted_statements(site: Site) -> set[Statement]:
    """The statements that the server's store holds only because they were accepted."""
    return await run_in_threadpool(site.store.read, accepted_in)
