"""Running a command in a process of its own, for its wall time and peak memory."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SCENEKG = [sys.executable, "-m", "scenekg"]
# A process inherits its parent's peak memory, so a small one stands in between.
_LAUNCHER = """
import os, subprocess, sys, time
start_s = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.wall_s:7.2f} s  {self.cpu_s:7.2f} CPU s  {self.peak_gb:5.2f} GB"


def real_data() -> Path:
    return Path(os.environ.get("SCENEKG_DATA", "../shared/data")).resolve()


def measure(*command: object) -> Cost:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))
