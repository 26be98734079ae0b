"""Time a command, and print Markdown tables."""

import subprocess
import sys
from typing import NamedTuple

# A process's peak memory counts its parent's at the fork, so a small parent stands between.
_METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("\\n", time.perf_counter() - start, sum(usage[:2]), usage.ru_maxrss / 976.6)
sys.exit(bool(status))
"""


class Taken(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def command(*words, **options):
    """What `echocrete` takes with these arguments."""
    line = [sys.executable, "-S", "-c", _METER, sys.executable, "-m", "echocrete", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return Taken(*map(float, done.stdout.split()[-3:]))


def table(*rows):
    """The first row is the heading."""
    print()
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
