"""Single operations against the arithmetic floor or scikit-learn, peak memory, and import time."""

import subprocess
import sys
import tracemalloc

import numpy as np
from scipy.linalg import lapack

from benchmarks.common import race, report, sklearn_matern, uci
from gpevidence import GP, GPRegressor


def value_and_gradient(n):
    X, y = uci("kin8nm", n)
    model = GP(X, y)
    fit = model.condition()
    values = fit.parameters
    K = np.asfortranarray(fit.kernel(X) + values["noise"] * np.eye(n))
    copies = [K.copy("F") for _ in range(5)]

    def floor():
        L = lapack.dpotrf(copies.pop(), lower=1, clean=0, overwrite_a=1)[0]
        lapack.dpotri(L, lower=1, overwrite_c=1)

    (_, ours), (_, least) = race(lambda: model.energy(values, gradient=True), floor, repeats=5)
    return [
        f"value and gradient, n = {n:,}",
        f"{ours * 1e3:.1f} ms",
        f"{ours / least:.2f} x the floor",
    ]


def predictions():
    X, y = uci("kin40k", 21_000)
    estimator = GPRegressor().fit(X[:1000], y[:1000])
    peer = sklearn_matern(X.shape[1], optimizer=None).fit(X[:1000], y[:1000])
    for new, repeats in ((X[1000:], 5), (X[-1:], 500)):
        *ours, (_, theirs) = race(
            lambda new=new: estimator.fit_.predict(new),
            lambda new=new: estimator.predict(new, return_std=True),
            lambda new=new: peer.predict(new, return_std=True),
            repeats=repeats,
        )
        for name, (_, seconds) in zip(("GP", "GPRegressor"), ours, strict=True):
            what = f"mean and std of {len(new):,} at n = 1,000, {name}"
            yield [what, f"{seconds * 1e3:.3g} ms", f"{theirs / seconds:.1f} x faster than sklearn"]


def peak_memory(n):
    X, y = uci("kin40k", n)
    tracemalloc.start()
    [(_, seconds)] = race(lambda: GP(X, y).fit(), repeats=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [
        f"whole fit, n = {n:,}",
        f"{seconds:.1f} s",
        f"{peak / (8 * n * n):.2f} n x n at its peak",
    ]


def import_time():
    code = "import time; t = time.time(); from gpevidence import GP; print(time.time() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    return ["from gpevidence import GP", f"{np.median(times):.2f} s", ""]


if __name__ == "__main__":
    rows = [*map(value_and_gradient, (1000, 4000)), *predictions(), peak_memory(10_000)]
    report(["operation", "ours", "ratio"], [*rows, import_time()])
