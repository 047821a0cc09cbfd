"""Running Oxigraph where a query cannot take the process down with it.

Oxigraph recurses once for each operator of a chain, and cannot be cancelled. So it runs on a thread whose
stack is sized for the query, while the calling thread stays free for Ctrl-C and to watch memory.
"""

import os
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import TypeVar

from scenedata.errors import UserError

T = TypeVar("T")
MEMORY_VARIABLE = "SCENEKG_QUERY_MEMORY_GB"

# A large stack is cheap: only the pages that a query touches are backed by memory.
_LEAST_STACK_BYTES = 8 << 20
_MOST_STACK_BYTES = 1 << 30
_STACK_BYTES_PER_CHARACTER = 8192
_WATCH_INTERVAL_S = 0.05
_stack_size_lock = threading.Lock()
_may_end_process = ContextVar("may_end_process", default=False)


@contextmanager
def as_command() -> Iterator[None]:
    """Inside this block, Ctrl-C and the memory limit end the process, the only way to stop a query."""
    token = _may_end_process.set(True)
    try:
        yield
    finally:
        _may_end_process.reset(token)


def guarded(work: Callable[[], T], query_characters: int = 0, *, in_write: bool = False) -> T:
    """Call ``work``, which runs a query of this length, on a thread with a large enough stack.

    ``work`` must return plain data, since Oxigraph's results cannot leave their thread.
    ``in_write`` keeps Ctrl-C a KeyboardInterrupt, so that the write can clear up after itself.
    """
    answers: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            answers.append(work())
        except BaseException as error:
            # Oxigraph's results must be dropped by the thread that made them.
            traceback.clear_frames(error.__traceback__)
            panicked = type(error).__name__ == "PanicException"
            errors.append(UserError(f"Oxigraph cannot run this query: {error}") if panicked else error)

    stack_bytes = _LEAST_STACK_BYTES + _STACK_BYTES_PER_CHARACTER * query_characters
    thread = threading.Thread(target=copy_context().run, args=[run], daemon=True)
    is_command = _may_end_process.get() and threading.current_thread() is threading.main_thread()
    with _ending_at_interrupt() if is_command and not in_write else nullcontext():
        with _stack_size_lock:
            usual = threading.stack_size(min(stack_bytes, _MOST_STACK_BYTES))
            try:
                thread.start()
            finally:
                threading.stack_size(usual)
        if is_command:
            _watch_memory(thread)
        thread.join()
    if errors:
        raise errors.pop()
    return answers[0]


@contextmanager
def _ending_at_interrupt() -> Iterator[None]:
    """Let Ctrl-C kill the process. Python's own handler would wait for the GIL, which the parser holds."""
    usual = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _watch_memory(thread: threading.Thread) -> None:
    start_gb = _peak_gb()
    limit_gb = _memory_limit_gb()
    while thread.is_alive():
        if _peak_gb() - start_gb > limit_gb:
            advice = f"Narrow it, or raise {MEMORY_VARIABLE}."
            print(f"Error: The query needs over {limit_gb:g} GB of memory. {advice}", file=sys.stderr)
            sys.stderr.flush()
            os._exit(2)
        thread.join(_WATCH_INTERVAL_S)


def _memory_limit_gb() -> float:
    machine_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    try:
        return float(os.environ.get(MEMORY_VARIABLE) or min(8, round(machine_gb / 2, 1)))
    except ValueError:
        raise UserError(f"{MEMORY_VARIABLE} must be a number of gigabytes.") from None


def _peak_gb() -> float:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e9
