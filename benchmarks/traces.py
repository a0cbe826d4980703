"""A long log from file to table, and how often the test of stationarity refuses a chain.

python -m benchmarks.traces
"""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
from scipy.signal import lfilter

from benchmarks.common import race, report
from gpevidence import compare_traces
from gpevidence.inference.stationarity import find_drift

ROWS, COLUMNS, CHAINS = 1_000_000, 30, 500
SPREAD = 3  # of the log likelihood, as in a posterior of 18 parameters
rng = np.random.default_rng(0)


def autoregression(size, memory):
    shocks = rng.normal(size=size)
    shocks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks)


def write_log(path, rows=ROWS):
    """With all of a double's digits, as BEAST writes them."""
    others = ["\t".join(map(str, row)) for row in rng.normal(size=(1000, COLUMNS - 2)).tolist()]
    with path.open("w") as file:
        print("state", "likelihood", *(f"x{i}" for i in range(COLUMNS - 2)), sep="\t", file=file)
        for row, value in enumerate((SPREAD * autoregression(rows, 0.9) - 5000).tolist()):
            file.write(f"{1000 * row}\t{value}\t{others[row % 1000]}\n")


def speed():
    with tempfile.TemporaryDirectory() as folder:
        write_log(path := Path(folder) / "long.log")
        jobs = {
            "compare_traces: read, check, estimate, bootstrap": lambda: compare_traces(path),
            "pandas.read_csv: read one column": lambda: pandas.read_csv(
                path, sep="\t", usecols=["likelihood"]
            ),
        }
        times = [seconds for _, seconds in race(*jobs.values(), repeats=2)]
        tracemalloc.start()
        compare_traces(path)
        peak = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"
        tracemalloc.stop()
        title = f"{ROWS:,} rows, {COLUMNS} columns, {path.stat().st_size / 1e6:.0f} MB"
    rows = [
        [name, f"{seconds:.1f}", f"{seconds / times[1]:.2f}", memory]
        for name, seconds, memory in zip(jobs, times, [peak, ""], strict=True)
    ]
    report([title, "seconds", "ratio", "peak MB"], rows)


def refusals():
    sizes = (10, 100, 1000, 5000)
    kinds = {
        f"stationary, lag-one correlation {memory}": lambda n, m=memory: autoregression(n, m)
        for memory in (0, 0.9, 0.99, 0.999)
    } | {
        "drift of 3 SD": lambda n: autoregression(n, 0) + np.linspace(0, 3, n),
        "drift of 10 SD, correlation 0.9": lambda n: autoregression(n, 0.9) + np.linspace(0, 10, n),
        "jump of 5 SD": lambda n: autoregression(n, 0.5) + 5 * (np.arange(n) > n / 2),
    }
    rows = [
        [
            name,
            *(
                f"{np.mean([find_drift(SPREAD * draw(n)).plain for _ in range(CHAINS)]):.1%}"
                for n in sizes
            ),
        ]
        for name, draw in kinds.items()
    ]
    report([f"refused, of {CHAINS} chains", *(f"{n:,} samples" for n in sizes)], rows)


if __name__ == "__main__":
    speed()
    refusals()
