"""Data, peers and timing for the benchmarks."""

import os
import platform
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peer_kernels
from threadpoolctl import threadpool_info

from gpevidence.model.table import format_table

DATA = Path(os.environ.get("GPEVIDENCE_DATA", Path(__file__).parents[2] / "shared" / "data"))
UCI = ("yacht", "energy", "concrete", "power", "kin8nm", "elevators", "kin40k", "protein")

# scikit-learn warns whenever a lengthscale reaches its bound.
warnings.filterwarnings("ignore", module="sklearn")


def table(name):
    path = next(DATA.glob(f"{name}.csv*"), None)
    if path is None:
        raise SystemExit(f"{name} is not in {DATA}. Set GPEVIDENCE_DATA to the reference data.")
    return np.loadtxt(path, delimiter=",", skiprows=1)


def uci(name, rows=2000, seed=0):
    """A random part of a set, without exact copies or constant columns, standardised."""
    data = np.unique(table(f"uci_{name}"), axis=0)
    data = np.random.default_rng(seed).permutation(data)[:rows]
    data = data[:, np.ptp(data, axis=0) > 0]
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    return np.ascontiguousarray(data[:, :-1]), data[:, -1].copy()


def sklearn_matern(columns, **options):
    matern = peer_kernels.Matern(np.ones(columns), nu=2.5)
    kernel = peer_kernels.ConstantKernel() * matern + peer_kernels.WhiteKernel()
    return GaussianProcessRegressor(kernel, **options)


def race(*jobs, repeats=3):
    """Each job's last result and median seconds. They take turns, as the machine's speed drifts."""
    results, times = [None] * len(jobs), [[] for _ in jobs]
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            if repeats < 20:
                time.sleep(0.2)  # let the last job's BLAS threads stop spinning
            start = time.perf_counter()
            results[index] = job()
            times[index].append(time.perf_counter() - start)
    return list(zip(results, map(np.median, times), strict=True))


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def report(header, rows):
    cores = {info.get("architecture") for info in threadpool_info()} - {None}
    print(
        f"\n{platform.machine()}, {os.cpu_count()} cores, BLAS kernels: {', '.join(sorted(cores))}"
    )
    print(format_table(header, rows, "<" + ">" * (len(header) - 1)), flush=True)
