"""One row of the sweep, and how it is measured."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from benchmarks.common import report

HEADER = ["feature", "through", "beside", "sizes", "seconds", "× faster", "MB", "growth", "needs"]
# Rivals take turns until each has had this many seconds, or this many turns.
ENOUGH_SECONDS, MOST_TURNS = 0.3, 200


@dataclass(frozen=True)
class Case:
    """`jobs(size)` gives our job and the peer's, to be called with no arguments.

    The peer's may be None where it would take minutes. `needs` holds the powers of the size by
    which the job's time and memory must grow.
    """

    feature: str
    through: str  # script, estimator or command
    beside: str  # a peer, or "floor: ..."
    sizes: tuple[int, ...]
    jobs: Callable
    needs: tuple[float, float] = (1, 1)


def process(*arguments, **environment):
    """A job that starts a new Python, so that imports and compilation are timed too."""
    command = [sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout may keep its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    return lambda: subprocess.run(command, check=True, capture_output=True, env=environment)


def cpu_seconds():
    """Of this process and its children: steadier than the wall's on a busy machine."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def seconds_of(job, clock):
    """The median over one turn, which repeats a quick job."""
    times = []
    while sum(times) < ENOUGH_SECONDS / 3 and len(times) < MOST_TURNS:
        start = clock()
        job()
        times.append(clock() - start)
    return float(np.median(times))


def take_turns(jobs, clock):
    """Each job's median of three turns, or one turn if it takes over a second."""
    turns = [[] for _ in jobs]
    for _ in range(3):
        for job, times in zip(jobs, turns, strict=True):
            if not times or times[-1] < 1:
                time.sleep(0.05)  # the last job's BLAS threads stop spinning
                times.append(seconds_of(job, clock))
    return [float(np.median(times)) for times in turns]


def measure(case, clock):
    """The case's row of the table, and its worst ratio."""
    seconds, ratios, peaks = [], [], []
    in_process = case.through != "command" and "cold" not in case.feature
    for size in case.sizes:
        jobs = [job for job in case.jobs(size) if job is not None]
        if not seconds:  # imports and compiled code load here
            for job in jobs:
                job()
        peaks.append(peak_bytes(jobs[0]) if in_process else np.nan)
        ours, *theirs = take_turns(jobs, clock)
        seconds.append(ours)
        ratios.append(theirs[0] / ours if theirs else np.nan)

    def growth(values):
        return np.log(values[-1] / values[-2]) / np.log(case.sizes[-1] / case.sizes[-2])

    growths = [growth(seconds), growth(peaks) if in_process else np.nan] if seconds[1:] else []
    row = [
        case.feature,
        case.through,
        case.beside,
        " / ".join(f"{size:,}" for size in case.sizes),
        listed(seconds, " / "),
        listed(ratios, " / "),
        f"{peaks[-1] / 1e6:.0f}" if in_process else "",
        ", ".join("–" if np.isnan(power) else f"{power:.1f}" for power in growths),
        ", ".join(f"{power:g}" for power in case.needs) if growths else "",
    ]
    return row, min((ratio for ratio in ratios if not np.isnan(ratio)), default=np.inf)


def report_area(area, text, cpu):
    """Print its table, and return the rows that lose to a peer, each after its worst ratio."""
    rows, losses = [], []
    for case in import_module(f"benchmarks.sweep.{area}").cases():
        if text in case.feature:
            row, worst = measure(case, cpu_seconds if cpu else time.perf_counter)
            rows.append(row)
            if worst < 1 and not case.beside.startswith("floor"):
                losses.append((worst, row))
    report([area, *HEADER[1:]], rows)
    return losses


def listed(values, between):
    return between.join(
        "–" if np.isnan(value) else np.format_float_positional(value, 2, False, False, "-")
        for value in values
    )
