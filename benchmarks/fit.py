"""Whole default fits against gpflash and scikit-learn, and the likelihood that each reaches."""

import argparse

import gpflash
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor

from benchmarks.common import (
    UCI,
    geometric_mean,
    peer_kernels,
    race,
    report,
    sklearn_matern,
    table,
    uci,
)
from gpevidence import GP, Parameter
from gpevidence.kernels import RBF, Periodic, RationalQuadratic


def gpflash_fit(X, y):
    try:
        return gpflash.GaussianProcess().fit(X, y, sig2_f_val=-1.0).mll()
    except gpflash._core.NumericalFailureError:
        return np.nan


def compare_on(X, y, with_sklearn):
    (ours, our_time), (flash, flash_time) = race(
        lambda: GP(X, y).fit().log_marginal_likelihood, lambda: gpflash_fit(X, y)
    )
    slow = slow_time = np.nan
    if with_sklearn:
        peer = sklearn_matern(X.shape[1])
        [(slow, slow_time)] = race(
            lambda: peer.fit(X, y).log_marginal_likelihood_value_, repeats=1 if len(y) > 400 else 3
        )
    return our_time, flash_time / our_time, slow_time / our_time, ours, flash, slow


def uci_table(rows, seed, with_sklearn):
    lines, ratios = [], []
    for name in UCI:
        X, y = uci(name, rows, seed)
        seconds, *figures = compare_on(X, y, with_sklearn)
        ratios.append(figures[:2])
        shown = [f"{ratio:.1f}" for ratio in figures[:2]] + [f"{each:.2f}" for each in figures[2:]]
        lines.append([name, f"{len(y)} x {X.shape[1]}", f"{seconds:.3f}", *shown])
    means = [f"{geometric_mean(column):.1f}" for column in np.transpose(ratios)]
    header = ["set", "shape", "seconds", "x gpflash", "x sklearn", "LML", "gpflash", "sklearn"]
    report(header, [*lines, ["geometric mean", "", "", *means, "", "", ""]])


def co2_table():
    """We get the structure alone. scikit-learn is also given the published values to start from."""
    year, co2 = table("co2_1958_2003").T
    X, y, k = year[:, None], co2 - co2.mean(), peer_kernels
    ours = RBF() + RBF() * Periodic(Parameter(1.0, fixed=True)) + RationalQuadratic() + RBF()

    def theirs(v):
        cycle = k.ExpSineSquared(v[4], 1.0, periodicity_bounds="fixed")
        kernel = v[0] ** 2 * k.RBF(v[1]) + v[2] ** 2 * k.RBF(v[3]) * cycle
        kernel += v[5] ** 2 * k.RationalQuadratic(v[6], v[7]) + v[8] ** 2 * k.RBF(v[9])
        peer = GaussianProcessRegressor(kernel + k.WhiteKernel(v[10] ** 2))
        return peer.fit(X, y).log_marginal_likelihood_value_

    published = (66, 67, 2.4, 90, 1.3, 0.66, 1.2, 0.78, 0.18, 1.6 / 12, 0.19)
    jobs = {
        "ours, from the structure": lambda: (
            GP(X, y, ours, mean="zero").fit().log_marginal_likelihood
        ),
        "scikit-learn, from its defaults": lambda: theirs(np.ones(11)),
        "scikit-learn, from the published values": lambda: theirs(published),
    }
    results = zip(jobs, race(*jobs.values()), strict=True)
    report(["co2", "seconds", "LML"], [[name, f"{t:.2f}", f"{v:.3f}"] for name, (v, t) in results])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="which rows are drawn")
    parser.add_argument("--quick", action="store_true", help="only the large sets and gpflash")
    options = parser.parse_args()
    uci_table(2000, options.seed, not options.quick)
    if not options.quick:
        uci_table(30, options.seed, with_sklearn=True)
        co2_table()
