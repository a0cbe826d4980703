"""Inputs and signals that mislead a layout or a sample, against the dense solver and the truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpevidence import GP, Inducing, Vecchia
from gpevidence import kernels as k
from tests.support import noisy_surface, rms, surface


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr("gpevidence.solvers.MOST_ROWS_EXACT", 200)
    monkeypatch.setattr("gpevidence.solvers.automatic._MOST_ROWS_FACTORISED", 200)
    monkeypatch.setattr("gpevidence.solvers.automatic._MOST_POINTS", 200)
    monkeypatch.setattr("gpevidence.gp.plan._MOST_ROWS_PILOTED", 200)


def pair(X, y, kernel, solver, **options):
    return (GP(X, y, kernel, solver=s, **options).condition() for s in ("dense", solver))


def test_neighbours_among_replicates_are_not_the_lowest_or_highest():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (3000, 2)).astype(float)
    y = surface(X) + rng.normal(size=3000)
    fit = GP(X, y, k.RBF(1.0, 1.0), noise=1.0, solver="vecchia").condition()
    p = fit.predict(X[:20])
    assert np.abs((p.mean - surface(X[:20])) / p.latent_std).max() < 3
    assert fit.log_likelihood / 3000 == pytest.approx(-0.5 * np.log(2 * np.pi * np.e), abs=0.04)


def test_a_far_row_does_not_hide_the_other_columns():
    X, y = noisy_surface(rows=500, noise=0.01)
    X[0, 0] = 1e6
    exact, ours = pair(X, y, k.Matern32([0.3, 0.3], 1.0), "vecchia", noise=1e-4)
    assert ours.log_likelihood == pytest.approx(exact.log_likelihood, abs=3)


@pytest.mark.parametrize("solver", ["auto", "vecchia", Inducing(150)], ids=str)
def test_categories_that_are_much_alike_are_still_told_apart(solver):
    rng = np.random.default_rng(0)
    x, site = rng.random(600), rng.integers(12, size=600)
    X = pd.DataFrame({"x": x, "site": pd.Categorical(site)})
    y = np.sin(4 * x) + 0.2 * np.sin(3 * x + site**2) + 0.02 * rng.normal(size=600)
    kernel = k.Matern52(1.0, 1.0, columns="x") * k.Categorical(0.97, columns="site")
    exact, ours = pair(X, y, kernel, solver, noise=4e-4)
    assert ours.log_likelihood == pytest.approx(exact.log_likelihood, abs=50)


def test_neighbours_come_from_any_of_many_like_categories():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((800, 2)), rng.integers(200, size=800) - 3.5]
    kernel = k.Matern32(0.2, 1.0, columns=[0, 1]) * k.Categorical(0.8, columns=2)
    y = np.linalg.cholesky(kernel(X) + 0.01 * np.eye(800)) @ rng.normal(size=800)
    exact, ours = pair(X, y, kernel, "vecchia", noise=0.01)
    assert ours.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.1 * 800)


def test_a_sum_of_terms_on_different_columns_is_not_left_to_neighbours():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 4))
    y = np.sin(15 * X).sum(axis=1) + 0.1 * rng.normal(size=1000)
    kernel = sum(k.RBF(0.1, 1.0, columns=column) for column in range(4))
    exact, ours = pair(X, y, kernel, "auto", noise=0.01)
    assert ours.log_likelihood == pytest.approx(exact.log_likelihood, abs=10)


def test_points_reach_the_few_rows_outside_a_town():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(0.5, 0.01, (20_000, 2)), rng.random((40, 2))]
    y = surface(X) + 0.05 * rng.normal(size=len(X))
    fit = GP(X, y, k.Matern52(0.2, 1.0), noise=0.05**2, solver=Inducing(100)).condition()
    assert fit.predict(X[-40:]).latent_std.max() < 0.051


def test_one_exact_row_rules_out_inducing_points():
    X, y = noisy_surface(rows=2500, noise=0.5)
    errors = np.where(np.arange(2500) == np.argsort(X[:, 0])[1], 0, 0.5)
    assert GP(X, y, noise=0, y_error=errors).condition().solver == "vecchia"


@pytest.mark.parametrize(
    "detail",
    [lambda x, z: 0.2 * np.sin(60 * x) * np.sin(50 * z), lambda x, z: 0.1 * np.sin(700 * x)],
    ids=["across the columns", "along one"],
)
def test_the_search_finds_detail_that_its_pilot_calls_noise(detail):
    X, y = noisy_surface(rows=3000, noise=0.015)
    assert GP(X, y + detail(*X.T)).fit().parameters["noise"] < 0.03**2


def test_a_warm_start_tries_a_faded_column_again():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    y = np.sin(3 * X[:, 0]) + 0.5 * np.cos(4 * np.pi * X[:, 1]) + 0.1 * rng.normal(size=2000)
    fit = GP(X, y).fit({"matern52.lengthscale": [1.0, 1000.0]})
    assert fit.parameters["noise"] == pytest.approx(0.01, rel=0.1)


def test_the_search_finds_a_signal_too_faint_for_its_pilot():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2))
    f = 0.25 * np.sin(12 * X[:, 0]) * np.cos(9 * X[:, 1])
    fit = GP(X, f + rng.normal(size=6000)).fit()
    assert rms(fit.predict_mean(X) - f) < 0.7 * rms(f)


@pytest.mark.parametrize("solver", [Vecchia(8), Inducing(5)], ids=repr)
def test_leaving_out_a_row_is_as_unsure_as_predicting_it(solver):
    X, y = noisy_surface(rows=500, noise=0.5)
    fit = GP(X, y, k.Matern52(0.5, 1.0), noise=0.25, solver=solver).condition()
    ratios = fit.loo().latent_std / fit.predict(X).latent_std
    assert ratios.min() > 0.98 and ratios.mean() < 1.1


@pytest.mark.parametrize("solver", ["vecchia", "inducing"])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_few_rows_and_no_queries(solver, rows):
    X, y = noisy_surface(rows=rows)
    exact, ours = pair(X, y, None, solver)
    assert_allclose(ours.predict(X + 0.1).std, exact.predict(X + 0.1).std, rtol=1e-6)
    assert ours.predict(X[:0], covariance=True).covariance.shape == (0, 0)
    assert ours.sample(X[:0], 3).shape == (3, 0) and solver in str(ours)


def test_a_search_in_huge_units_warns_of_nothing():
    X, y = noisy_surface(rows=500)
    plain, huge = (GP(X, unit * y, solver="dense").fit() for unit in (1, 1e40))
    assert huge.parameters["noise"] == pytest.approx(1e80 * plain.parameters["noise"], rel=0.01)
