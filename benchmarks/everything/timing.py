"""Running one job through one interface."""

import asyncio
import logging
import multiprocessing
import os
import shlex
import sys
import time
from contextlib import chdir
from multiprocessing.connection import Connection
from pathlib import Path

import scenekg
from benchmarks.everything.jobs import DRIVING, ROOMS, Job
from benchmarks.load_speed import BARE_LOAD
from benchmarks.measure import SCENEKG, Cost, measure
from benchmarks.server_speed import Client, serving

_JOBS = {job.name: job for job in (*DRIVING, *ROOMS)}
# Python's figures leave out imports: each job is forked from a process that has made them.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        *(
            f"scenekg.{name}"
            for name in ("graph", "embed", "api.enrich", "kep", "api.loading", "rooms", "scenegraph")
        ),
        *(
            "kg.validate",
            "kg.export.build",
            "kg.enrich.user_rules",
            "sklearn.linear_model",
            "matplotlib.figure",
            __name__,
        ),
    ]
)


def by_command(job: Job, folder: Path) -> Cost | None:
    """None if the input is refused, as one sequence is by whatever must hold one out."""
    with chdir(folder):
        try:
            return measure(*SCENEKG, *shlex.split(job.command))
        except RuntimeError as error:
            if "Traceback" in str(error):
                raise
            print(f"  {job.name}: {str(error).splitlines()[-1][:150]}", file=sys.stderr)
            return None


def in_python(job: Job, folder: Path) -> float:
    """Seconds."""
    ours, theirs = _processes.Pipe()
    process = _processes.Process(target=_run, args=(job.name, folder, theirs))
    process.start()
    theirs.close()
    seconds = ours.recv()
    process.join()
    return seconds


def _run(name: str, folder: Path, results: Connection) -> None:
    os.chdir(folder)
    logging.getLogger("scenekg").setLevel(logging.ERROR)
    start_s = time.perf_counter()
    _JOBS[name].python(scenekg.open())
    results.send(time.perf_counter() - start_s)


def over_http(jobs: list[Job], folder: Path, store: Path, *options: object) -> dict[str, float]:
    """The seconds of each job's first request to a new server."""

    async def ask(port: int) -> dict[str, float]:
        client = Client(port)
        return {
            job.name: await client.timed_ms(*job.http(), "application/json") / 1000
            for job in jobs
            if job.http
        }

    with chdir(folder), serving(store, "--timeout", 120, *options) as (port, _):
        return asyncio.run(ask(port))


def bare_load_s(folder: Path) -> float:
    """The floor of a load: Oxigraph alone, given the triples that ``dump`` wrote."""
    return measure(sys.executable, "-c", BARE_LOAD, folder / "d.nt", folder / "bare").wall_s
