"""Time every feature as a command, in Python and over HTTP, and print Markdown tables.

    python -m benchmarks.everything [--rows 10000] [--shapes NAME...] [--jobs NAME...] [--seed N]

The seed is fresh unless it is given. The jobs that others need (load, export, kep train) always run.
"""

import argparse
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.everything import inputs, timing
from benchmarks.everything.jobs import DRIVING, ROOMS, Job
from benchmarks.shapes import SHAPES

ROOM = "a large room"
_NEEDED = ("load", "export", "kep train")
_SERVED_AFTER = "kep predict, frame"


def time_input(
    jobs: list[Job], write: Callable[[Path], None], scratch: Path, *, is_room: bool
) -> pd.DataFrame:
    """A row a job. The command line and Python each get a folder, and so a store, of their own."""
    command, python = scratch / "command", scratch / "python"
    command.mkdir()
    write(command)
    shutil.copytree(command, python)
    rows, served, floor_s = {}, {}, None
    for job in jobs:
        if cost := timing.by_command(job, command):
            rows[job.name] = {
                "command": cost.wall_s,
                "python": timing.in_python(job, python),
                "gb": cost.peak_gb,
            }
            print(
                f"  {job.name:40}{cost}  Python {rows[job.name]['python']:6.2f} s",
                file=sys.stderr,
                flush=True,
            )
        if job.name == "dump":
            floor_s = timing.bare_load_s(command)
        if job.name == _SERVED_AFTER:
            answered = [each for each in jobs if each.name in rows]
            served = timing.over_http(
                answered, command, command / "scenekg-store", *["--model", "kep"] * bool(cost)
            )
    if is_room:
        models = ["--model", "geometry", "--model", "default=../room-model"]
        served = timing.over_http(jobs, command, scratch / "rooms" / "store", *models)
    shutil.rmtree(command)
    shutil.rmtree(python)
    table = pd.DataFrame(rows).T.assign(http=pd.Series(served, dtype=float))
    return table.assign(floor=pd.Series({"load": floor_s}, dtype=float))


def markdown(title: str, tables: dict[str, pd.DataFrame]) -> str:
    """Each input's cell is command / Python / HTTP. Growth is Python's, between the last two."""
    first, last = (2 * [*tables.values()])[-2:]
    header = [title, *tables, "GB", *["Growth"] * (len(tables) > 1)]
    lines = [header, ["---"] * len(header)]
    for name in last.index.intersection(first.index):
        cells = []
        for row in (table.loc[name] for table in tables.values()):
            cells.append(
                " / ".join(f"{seconds:.2f}" for seconds in row[["command", "python", "http"]].dropna())
            )
            cells[-1] += "" if pd.isna(row["floor"]) else f" ({row['command'] / row['floor']:.1f}x the floor)"
        growth = [f"{last['python'][name] / first['python'][name]:.0f}x"] * (len(tables) > 1)
        lines.append([name, *cells, f"{last['gb'][name]:.1f}", *growth])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000, help="of a large table")
    parser.add_argument(
        "--shapes", nargs="+", choices=["real", *SHAPES, ROOM], default=["real", *SHAPES, ROOM]
    )
    parser.add_argument("--jobs", nargs="+", choices=[job.name for job in DRIVING], metavar="NAME")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    os.environ.pop("SCENEKG_STORE", None)
    driving = [job for job in DRIVING if not options.jobs or job.name in (*options.jobs, *_NEEDED)]
    print(f"Seed {options.seed}.\n")
    with tempfile.TemporaryDirectory() as scratch:
        for shape in options.shapes:
            writers: dict[str, Callable[[Path], None]] = {}
            if shape == ROOM:
                inputs.train_room_model(Path(scratch))
                for title, objects in {"a real room": 0, "100 objects": 100, "1,000 objects": 1000}.items():
                    writers[title] = partial(inputs.write_room, objects=objects, seed=options.seed)
            elif shape == "real":
                writers["nuScenes mini"] = partial(inputs.write_drives, table=inputs.real_table())
            else:
                for rows in (options.rows, 10 * options.rows):
                    writers[f"{rows:,} rows"] = partial(
                        inputs.write_drives, table=SHAPES[shape](rows, options.seed)
                    )
            tables = {}
            for title, write in writers.items():
                print(f"{shape}, {title}", file=sys.stderr)
                tables[title] = time_input(
                    ROOMS if shape == ROOM else driving, write, Path(scratch), is_room=shape == ROOM
                )
            print(markdown(shape, tables), flush=True)


if __name__ == "__main__":
    main()
