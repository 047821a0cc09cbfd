"""Running a load's batches on a Dask cluster."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from scenedata.errors import UserError
from scenedata.extras import needing
from scenedata.options import Spelling, spelled, spelling
from scenedata.report import log

T = TypeVar("T")
_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 120


class OnDask:
    """The runner that uses Dask's workers. If one dies, Dask gives its batch to another."""

    is_local = False

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(self, work: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        from distributed import KilledWorker

        # Earlier items go first, since their results are needed first.
        waiting = deque(
            self._client.submit(_attempt, work, item, spelling.get(), pure=False, priority=-number)
            for number, item in enumerate(items)
        )
        while waiting:
            try:
                result = waiting.popleft().result()
            except KilledWorker:
                raise UserError("Several workers died on one batch; they may be short of memory.") from None
            if isinstance(result, UserError):
                raise result
            yield result

    def check_shared(self, folder: Path) -> None:
        """Refuse workers that cannot see a folder which has just been made."""
        if blind := [address for address, sees in self._client.run(folder.is_dir).items() if not sees]:
            raise UserError(
                f"The worker {blind[0]} does not see {folder.parents[1]}. "
                "The store and the data must be on storage that every worker mounts at the same path."
            )


@contextmanager
def dask_runner(workers: int | None, scheduler: str | None) -> Iterator[OnDask]:
    """Start this many local processes, or join the cluster at ``scheduler``."""
    with needing("dask"):
        from distributed import Client, LocalCluster
    with ExitStack() as stack:
        if scheduler is None:
            log.info("Starting %d workers...", workers)
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                memory_limit=0,
                silence_logs=logging.ERROR,
            )
            scheduler = stack.enter_context(local).scheduler_address
        try:
            client = stack.enter_context(Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        try:
            client.wait_for_workers(1, _WORKER_TIMEOUT_S)
        except TimeoutError:
            raise UserError(f"The scheduler at {scheduler} has no workers.") from None
        yield OnDask(client)


def _attempt(work: Callable[[Any], T], item: Any, how: Spelling) -> T | UserError:
    """Run ``work`` on a worker, whose messages spell options ``how`` the caller does.

    A UserError is returned, since Dask would log a raised one with its traceback.
    """
    log.setLevel(logging.INFO)
    try:
        with spelled(how):
            return work(item)
    except UserError as error:
        return error
