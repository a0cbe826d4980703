"""Kernel search with no hints: its time, what it finds, and its forecasts against the default's.

A forecast is of the last 20% of a series, from a search on the rest.
"""

import argparse
import re
import time

import numpy as np
import pandas as pd

from benchmarks.common import report, table
from gpevidence import GP, search

SECONDS_ALLOWED = {"co2_1958_2003": 30, "airline": 10, "sunspots_monthly": None}
NOISE_ROWS = (30, 100, 300)


def timed(*data):
    start = time.perf_counter()
    return search(*data), time.perf_counter() - start


def found(result):
    text = " ".join(result.description)
    periods = re.findall(r"cycle of ([\d.]+)", text)
    return ", ".join(["trend"] * ("trend" in text) + [f"cycle of {each}" for each in periods])


def series(name, allowed):
    years, y = table(name).T
    X, cut = pd.DataFrame({"year": years}), int(0.8 * len(y))
    result, seconds = timed(X, y)
    row = [name, f"{len(y):,}", f"{seconds:.1f}", f"< {allowed}" if allowed else "", found(result)]
    if not allowed:
        return [*row, "", "", ""]
    fits = search(X[:cut], y[:cut]).best, GP(X[:cut], y[:cut]).fit()
    ours, default = (np.sqrt(np.mean((f.predict_mean(X[cut:]) - y[cut:]) ** 2)) for f in fits)
    return [*row, f"{ours:.3g}", f"{default:.3g}", f"{ours / default:.2f}"]


def noise(rows, seeds):
    draws = (np.random.default_rng(seed).normal(size=rows) for seed in range(seeds))
    runs = [timed(np.arange(rows), y) for y in draws]
    nothing = sum(result.comparison.best == "no structure" for result, _ in runs)
    seconds = np.median([seconds for _, seconds in runs])
    return [
        "noise",
        f"{rows:,}",
        f"{seconds:.1f}",
        "",
        f"nothing in {nothing} of {seeds}",
        *[""] * 3,
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="of noise, at each size")
    seeds = parser.parse_args().seeds
    report(
        ["data", "rows", "seconds", "target", "found", "RMSE", "default's", "ratio (< 0.5)"],
        [series(*each) for each in SECONDS_ALLOWED.items()] + [noise(n, seeds) for n in NOISE_ROWS],
    )
