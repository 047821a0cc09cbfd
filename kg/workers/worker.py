"""One worker process: ``python -m kg.workers.worker STORE MAX_BYTES LIFETIME_S``.

It reads jobs from standard input and writes replies to standard output, each after its length.
"""

import logging
import select
import signal
import sys
from contextlib import ExitStack

import msgspec

from kg.sparql.query import ServiceRefusedError
from kg.store.local import Store
from kg.store.manifest import FILE_NAME
from kg.store.state import Snapshot, is_corruption
from kg.workers.jobs import LENGTH, Job, Refusal, Reply, too_large
from scenedata.errors import UserError
from scenedata.options import as_flag, spelling
from scenedata.report import log

_IDLE_CHECK_S = 2.0
_NO_SERVICE = "SERVICE is refused here. Send the federated query to your own engine, and name this endpoint."


class LatestSnapshot:
    """Keeps a snapshot open between jobs, for as long as it is the published one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._held = ExitStack()
        self._snapshot: Snapshot | None = None
        self._stamp: tuple[int, int] | None = None

    def get(self) -> Snapshot:
        """The present state."""
        self.release_if_old()
        if self._snapshot is None:
            self._stamp = self._published()
            self._snapshot = self._held.enter_context(self.store.snapshot())
        return self._snapshot

    def release_if_old(self) -> None:
        """Let go of a generation that a write has replaced, so that the next write can delete it."""
        if self._published() != self._stamp:
            self.release()

    def release(self) -> None:
        """Close the index, and unlock its generation."""
        self._snapshot = None
        self._held.close()

    def _published(self) -> tuple[int, int] | None:
        try:
            status = (self.store.path / FILE_NAME).stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns


def answer(job: Job, latest: LatestSnapshot, max_bytes: int) -> object:
    """Run a job. Damage in the index goes to ``Store.read``, which rebuilds it."""
    try:
        return job.run(latest.get(), max_bytes)
    except (OSError, RuntimeError) as error:
        if not is_corruption(error):
            raise
    latest.release()
    return latest.store.read(lambda snapshot: job.run(snapshot, max_bytes))


def reply(job: Job, latest: LatestSnapshot, max_bytes: int) -> bytes:
    """A job's encoded answer or refusal."""
    try:
        encoded = msgspec.msgpack.encode(Reply(answer(job, latest, max_bytes)))
        if len(encoded) > max_bytes + 1024:
            raise too_large(max_bytes)
        return encoded
    except Refusal as refusal:
        return msgspec.msgpack.encode(Reply(refusal=(refusal.reason, str(refusal))))
    except (UserError, RuntimeError) as error:  # Oxigraph has no class for errors of evaluation
        message = _NO_SERVICE if isinstance(error, ServiceRefusedError) else str(error)
        return msgspec.msgpack.encode(Reply(refusal=("invalid", message)))


def main(store: str, max_bytes: int, lifetime_s: float) -> None:
    """Serve jobs until standard input closes."""
    log.setLevel(logging.INFO)
    spelling.set(as_flag)
    latest, decoder = LatestSnapshot(Store(store)), msgspec.msgpack.Decoder(Job)
    jobs, replies = sys.stdin.buffer, sys.stdout.buffer
    while True:
        # The next job is sent only after this one's reply, so none can be waiting in the buffer.
        while not select.select([jobs], [], [], _IDLE_CHECK_S)[0]:
            latest.release_if_old()
        if not (length := jobs.read(LENGTH.size)):
            return
        # Should the server be killed, this alarm still ends a runaway query.
        signal.setitimer(signal.ITIMER_REAL, lifetime_s)
        encoded = reply(decoder.decode(jobs.read(*LENGTH.unpack(length))), latest, max_bytes)
        signal.setitimer(signal.ITIMER_REAL, 0)
        replies.write(LENGTH.pack(len(encoded)) + encoded)
        replies.flush()
        del encoded


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
