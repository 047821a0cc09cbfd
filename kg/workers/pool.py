"""A pool of worker processes under limits of time, memory and size, with a bounded queue."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import psutil

from kg.workers.jobs import LENGTH, Document, Find, Hits, Job, Refusal, Reply, Serialise, Table, Tabulate

IsAbandoned = Callable[[], Awaitable[bool]] | None

_WATCH_INTERVAL_S = 0.05
_ALARM_MARGIN_S = 5
_DECODERS: dict[type, msgspec.msgpack.Decoder[Any]] = {
    Serialise: msgspec.msgpack.Decoder(Reply[Document]),
    Tabulate: msgspec.msgpack.Decoder(Reply[list[Table]]),
    Find: msgspec.msgpack.Decoder(Reply[Hits]),
}


@dataclass(frozen=True)
class Limits:
    """What queries may take. A query waits for a worker for up to ``timeout_s``, and then runs as long."""

    workers: int = 4
    queue: int = 64
    timeout_s: float = 30
    memory_mb: int = 2000
    """For each worker."""
    result_mb: float = 100


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    @classmethod
    async def start(cls, store: Path, limits: Limits) -> Self:
        arguments = store, int(limits.result_mb * 1e6), limits.timeout_s + _ALARM_MARGIN_S
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "kg.workers.worker", *map(str, arguments)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,  # a terminal's Ctrl-C is for the server, which then stops its workers
        )
        return cls(process)

    async def exchange(self, message: bytes) -> bytes | None:
        """The reply to a job; None if the process ended first."""
        assert self.process.stdin is not None and self.process.stdout is not None
        if self.process.stdin.is_closing():
            return None
        self.process.stdin.write(LENGTH.pack(len(message)) + message)
        try:
            (length,) = LENGTH.unpack(await self.process.stdout.readexactly(LENGTH.size))
            return await self.process.stdout.readexactly(length)
        except asyncio.IncompleteReadError:
            return None

    def memory_mb(self) -> float:
        try:
            return psutil.Process(self.process.pid).memory_info().rss / 1e6
        except psutil.NoSuchProcess:
            return 0

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()


class Pool:
    """Runs jobs on a store. A worker that breaks a limit is killed, and replaced when next needed."""

    def __init__(self, store: Path, limits: Limits) -> None:
        self.limits = limits
        self._store = store
        self._idle: list[_Worker] = []
        self._started: list[_Worker] = []
        self._turns = asyncio.Semaphore(limits.workers)
        self._admitted = 0
        self._is_stopping = False

    async def __aenter__(self) -> Self:
        self._idle.append(await self._start())
        return self

    async def __aexit__(self, *_: object) -> None:
        for worker in self._started:
            worker.kill()
            await worker.process.communicate()

    def stop(self) -> None:
        """Refuse the queries that are running or waiting, so that a shutdown need not wait for them."""
        self._is_stopping = True

    async def serialise(self, job: Serialise, is_abandoned: IsAbandoned = None) -> Document:
        """A query's whole result. Like the other methods, it raises :class:`Refusal` if there is none."""
        return await self._run(job, is_abandoned)

    async def tabulate(self, job: Tabulate, is_abandoned: IsAbandoned = None) -> list[Table]:
        """The first rows of each of some queries."""
        return await self._run(job, is_abandoned)

    async def find(self, job: Find, is_abandoned: IsAbandoned = None) -> Hits:
        """A search's hits."""
        return await self._run(job, is_abandoned)

    async def _run(self, job: Job, is_abandoned: IsAbandoned) -> Any:
        message = msgspec.msgpack.encode(job)
        async with self._turn():
            # The worker that was used last goes first, since its caches are warm.
            encoded = await self._attempt(
                self._idle.pop() if self._idle else await self._start(), message, is_abandoned
            )
            if encoded is None:
                encoded = await self._attempt(await self._start(), message, is_abandoned)
        if encoded is None:
            raise Refusal("invalid", "The query stopped its worker twice; the server's log may say why.")
        reply = _DECODERS[type(job)].decode(encoded)
        if reply.refusal:
            raise Refusal(*reply.refusal)
        return reply.answer

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        busy = Refusal("busy", "All query workers are busy; try again shortly.")
        if self._admitted >= self.limits.workers + self.limits.queue:
            raise busy
        self._admitted += 1
        try:
            try:
                async with asyncio.timeout(self.limits.timeout_s):
                    await self._turns.acquire()
            except TimeoutError:
                raise busy from None
            try:
                yield
            finally:
                self._turns.release()
        finally:
            self._admitted -= 1

    async def _start(self) -> _Worker:
        worker = await _Worker.start(self._store, self.limits)
        self._started = [*(each for each in self._started if each.process.returncode is None), worker]
        return worker

    async def _attempt(self, worker: _Worker, message: bytes, is_abandoned: IsAbandoned) -> bytes | None:
        """A worker's reply; None if something other than the query ended it."""
        exchange = asyncio.create_task(worker.exchange(message))
        deadline_s, reusable = time.monotonic() + self.limits.timeout_s, False
        try:
            while not (await asyncio.wait([exchange], timeout=_WATCH_INTERVAL_S))[0]:
                await self._enforce(worker, deadline_s, is_abandoned)
            encoded = exchange.result()
            if encoded is None and -await worker.process.wait() in (signal.SIGSEGV, signal.SIGABRT):
                raise Refusal("invalid", "The query is too complex for Oxigraph.")
            # What a large query took is seldom handed back, and must not count against the next one.
            reusable = encoded is not None and worker.memory_mb() < self.limits.memory_mb / 2
            return encoded
        finally:
            if reusable:
                self._idle.append(worker)
            else:
                worker.kill()  # the exchange then meets the end of the pipe

    async def _enforce(self, worker: _Worker, deadline_s: float, is_abandoned: IsAbandoned) -> None:
        if self._is_stopping:
            raise Refusal("busy", "The server is stopping.")
        if time.monotonic() > deadline_s:
            raise Refusal("too slow", f"The query was stopped at the limit of {self.limits.timeout_s:g} s.")
        if worker.memory_mb() > self.limits.memory_mb:
            limit = f"{self.limits.memory_mb:,} MB"
            raise Refusal("too large", f"The query was stopped at the memory limit of {limit}.")
        if is_abandoned is not None and await is_abandoned():
            raise Refusal("abandoned", "The client went away.")
