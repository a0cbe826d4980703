"""A surrogate's loop against scikit-learn, the cost of adding a row, and of a frame."""

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.common import race, report, sklearn_matern, uci
from gpevidence import GP
from tests.problems import minimise_by_improvement


def ours(seed):
    fits = [None]

    def refit(X, y):
        fits.append(fit := GP(X, y, noise=0).fit(start=fits[-1]))

        def predict(X, gradient):
            p = fit.predict(X, gradient=gradient)
            return p.mean, p.std, *((p.mean_gradient, p.std_gradient) if gradient else ())

        return predict

    return minimise_by_improvement(refit, True, seed)[1].min()


def theirs(seed):
    """The same kernel with no noise, and one descent from its last values. It has no gradients."""
    kernels = [sklearn_matern(2).kernel.k1]

    def refit(X, y):
        fit = sklearn_matern(2, normalize_y=True).set_params(kernel=kernels[-1]).fit(X, y)
        kernels.append(fit.kernel_)
        return lambda X, gradient: fit.predict(X, return_std=True)

    return minimise_by_improvement(refit, False, seed)[1].min()


def loop(seed):
    (least, seconds), (other, peer) = race(lambda: ours(seed), lambda: theirs(seed))
    return [
        str(seed),
        f"{least:.5f}",
        f"{seconds:.2f}",
        f"{other:.5f}",
        f"{peer:.2f}",
        f"{peer / seconds:.1f}",
    ]


def added_row(rows):
    X, y = uci("kin8nm", rows + 1)
    fit = GP(X[:-1], y[:-1]).condition()
    (_, update), (_, afresh) = race(
        lambda: fit.update(X[-1], y[-1]), lambda: GP(X, y).condition(fit.parameters), repeats=5
    )
    return [f"{rows:,}", f"{1e3 * update:.1f}", f"{1e3 * afresh:.1f}"]


if __name__ == "__main__":
    header = ["seed", "least", "seconds", "scikit-learn's", "seconds", "x faster"]
    report(header, [loop(seed) for seed in range(4)])
    report(["rows", "update, ms", "afresh, ms"], [added_row(rows) for rows in (500, 2000, 4000)])
    X, y = uci("kin8nm", 1000)
    columns = {f"x{index}": column for index, column in enumerate(X.T)}
    forms = {"array": X, "pandas": pd.DataFrame(columns), "Polars": pl.DataFrame(columns)}
    times = np.array(
        [t for _, t in race(*(lambda X=X: GP(X, y).fit() for X in forms.values()), repeats=25)]
    )
    rows = [[name, f"{t:.4f}", f"{t / times[0]:.2f}"] for name, t in zip(forms, times, strict=True)]
    report(["X, 1,000 x 8", "seconds", "x the array's"], rows)
