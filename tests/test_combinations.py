"""Kernels, means, noises, warps, solvers and kinds of input, drawn together.

Each combination gives the dense solver's answers, or is refused for a reason that is foreseen here.
GPEVIDENCE_COMBINATIONS sets how many are drawn.
"""

import os
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from gpevidence import (
    GP,
    GPRegressor,
    Inducing,
    LinearMean,
    Mean,
    Noise,
    Parameter,
    Vecchia,
    load,
    save,
)
from gpevidence import kernels as k
from tests.support import numerical_gradient, random_kernel

ROWS, NEW = 24, 4


def pick(rng, *options):
    return options[rng.integers(len(options))]


def bend(X, size):
    return size * np.sin(X["u"] if isinstance(X, dict) else X[:, 1])


def draw_inputs(rng):
    """Three columns of numbers, the last with few values. A frame may add dates and categories."""
    n = ROWS + NEW
    columns = {"t": rng.uniform(0, 4, n), "u": rng.normal(size=n), "v": np.arange(n) % 3.0}
    signal = np.sin(2 * columns["t"]) + 0.5 * columns["u"] + 0.3 * rng.normal(size=n)
    array = np.column_stack(list(columns.values()))
    if (make := pick(rng, None, pd.DataFrame, pl.DataFrame)) is None:
        X = pick(rng, array, array.tolist(), array.astype(np.float32))
        return X[:ROWS], X[ROWS:], signal
    if rng.random() < 0.4:
        columns["t"] = np.datetime64("2020-03-01", "ms") + (864e5 * columns["t"]).astype(int)
    if rng.random() < 0.4:
        columns["site"] = np.resize(["north", "south"], n)
    X = make(columns)
    return X[:ROWS], X[ROWS:], signal


def draw_kernel(rng, markov):
    if markov:
        kinds = k.Matern12, k.Matern32, k.Matern52, k.SHO, k.Brownian, k.Linear, k.Periodic
        a, b = pick(rng, *kinds)(columns=0), pick(rng, *kinds[:4])(columns=0)
        return pick(rng, a, a + b, a * b, a + k.White() + k.Constant())
    tied = Parameter(1.5, prior=pick(rng, None, stats.lognorm(1.0)))
    return pick(
        rng,
        None,
        *(random_kernel(rng, depth) for depth in (0, 0, 1, 1, 2)),
        k.Kumaraswamy(k.Matern32(), columns=1),
        k.Matern52(columns=[0, 1], metric="rotated"),
        k.Matern32(columns=[1, 2], metric="lonlat") * k.RBF(columns=0),
        k.RBF(tied, columns=0) + k.Matern32(tied, columns=1),
    )


class Combination(NamedTuple):
    X: object
    y: np.ndarray
    new: object
    new_y: np.ndarray
    options: dict
    rows: dict
    reasons: list

    def model(self, **changes):
        return GP(self.X, self.y, **self.options | self.rows | changes)


def draw(seed):
    rng = np.random.default_rng(seed)
    X, new, signal = draw_inputs(rng)
    y = 1 / (1 + np.exp(-signal))
    solver = pick(rng, "auto", "dense", "statespace", "statespace", Vecchia(40), Inducing(40))
    markov = rng.random() < (0.9 if solver == "statespace" else 0.15)
    kernel = draw_kernel(rng, markov)
    if solver == "statespace" and not markov and kernel:
        kernel += k.RBF()  # or it may be Markov by chance
    own, prior = Mean(bend, size=0.1), Parameter(0.4, prior=stats.norm(0.5, 1))
    linear = pick(rng, "linear", LinearMean(2))
    mean = pick(rng, "zero", "constant", "constant", linear, linear, 0.5, prior, own, own + linear)
    lognormal = Parameter(prior=stats.lognorm(1.0, scale=0.01))
    noise = pick(rng, None, None, 0.01, 0, Parameter(0.01, fixed=True), lognormal, Noise(by=2))
    warps = "log", "boxcox", "yeojohnson", "logit", "sinh-arcsinh", "tanh", ["log", "tanh"]
    warp = pick(rng, *warps) if rng.random() < 0.4 else None
    options = {"kernel": kernel, "mean": mean, "noise": noise, "warp": warp, "solver": solver}
    options["reml"], rows = rng.random() < 0.15, {}
    if noise == 0 or rng.random() < 0.25:
        rows["y_error"] = rng.uniform(0.03, 0.06, ROWS)
    if rng.random() < 0.25:
        rows["weights"] = rng.uniform(0.5, 2, ROWS) * (np.arange(ROWS) != 5)
    if rng.random() < 0.2:
        options["missing"], y[3] = "drop", np.nan

    reasons = {
        "which a warp changes": warp and own in getattr(mean, "terms", [mean]),
        "reml integrates the mean out": options["reml"] and mean is prior,
        "needs a kernel with a state-space form": solver == "statespace" and not markov,
    }
    reasons = [reason for reason, holds in reasons.items() if holds]
    return Combination(X, y[:ROWS], new, y[ROWS:], options, rows, reasons)


def answers(fit, case):
    prediction = fit.predict(case.new, gradient=True)
    rows = {key: 0.05 for key in case.rows if key == "y_error"}
    updated = fit.update(case.new, case.new_y, **rows)
    for each in (prediction, fit.loo(), fit.loo(groups=np.arange(ROWS) % 4)):
        yield from (each.median, *each.interval(0.9))
    yield from (prediction.mean, prediction.mean_gradient, prediction.std_gradient)
    yield from (fit.log_marginal_likelihood, fit.energy, updated.log_marginal_likelihood)


def assert_same_answers(fit, other, case, tolerance):
    for got, expected in zip(answers(fit, case), answers(other, case), strict=True):
        assert_allclose(got, expected, rtol=0, atol=tolerance * np.nanmax(np.abs(expected)) + 1e-12)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPEVIDENCE_COMBINATIONS", 40))))
def test_a_combination_works_or_says_why_not(seed, tmp_path):
    case = draw(seed)
    if case.reasons:
        with pytest.raises(ValueError, match="|".join(case.reasons)):
            case.model()
        return

    model, dense = case.model(), case.model(solver="dense")
    values = dense.condition().parameters
    _, gradient = model.energy(values, gradient=True)
    for name, slope in numerical_gradient(dense.energy, values, gradient).items():
        size = np.abs(values[name]) + 1e-3
        assert_allclose(gradient[name] * size, slope * size, rtol=1e-4, atol=1e-4, err_msg=name)
    assert_same_answers(model.condition(values), dense.condition(values), case, 1e-6)

    estimator = clone(GPRegressor(**case.options, starts=1))
    fit = estimator.fit(case.X, case.y, case.rows.get("weights"), case.rows.get("y_error")).fit_
    assert fit.energy == model.fit(starts=1).energy < model.energy(values)
    assert np.isfinite(fit.sample(case.new, 2)).all()

    save(fit, tmp_path / "fit.gpe")
    code = {"bend": bend} if "bend.size" in values else {}
    for restored in (load(tmp_path / "fit.gpe", **code), pickle.loads(pickle.dumps(fit))):
        assert str(restored) == str(fit)
        assert_same_answers(restored, fit, case, 1e-6)
