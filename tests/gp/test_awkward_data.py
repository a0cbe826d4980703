"""Data on which Gaussian process libraries commonly fail, all at default settings."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpevidence import GP
from gpevidence import kernels as k
from tests.support import noisy_surface, rms, surface

pytestmark = pytest.mark.parametrize("seed", range(3))


def moments(X, y, new, **options):
    prediction = GP(X, y, **options).fit().predict(new)
    return np.array([prediction.mean, prediction.std])


def assert_calibrated(fit, new, truth, noise, error):
    p = fit.predict(new)
    assert rms(p.mean - truth) < error
    assert rms(p.std) == pytest.approx(np.hypot(noise, rms(p.mean - truth)), rel=0.25)


def test_offsets_units_order_and_types(seed):
    X, y = noisy_surface(seed)
    X, y = np.round(X * 64), np.round(y * 100)
    new, rows = X[:20] + 1, np.random.default_rng(seed).permutation(50)
    expected = moments(X, y, new)
    assert_array_equal(moments(X[rows], y[rows], new), expected)
    assert_array_equal(moments(X.astype(int).tolist(), y.astype(np.float32), new), expected)
    assert_allclose(moments(X + 1e14, y, new + 1e14), expected, atol=1e-4)
    assert_allclose(moments(X * [1e-40, 1e40], y, new * [1e-40, 1e40]), expected, atol=1e-4)
    assert_allclose(moments(X, y + 1e10, new) - [[1e10], [0]], expected, atol=1e-4)


@pytest.mark.parametrize("level", [0.0, 0.3, -7e8])
def test_constant_y(seed, level):
    X, _ = noisy_surface(seed, 25)
    mean, std = moments(X, np.full(25, level), X + 0.5)
    assert_array_equal(mean, level)
    assert std.max() < 1e-4 * max(1, abs(level))


def test_one_row_is_predicted_back_without_false_certainty(seed):
    X, _ = noisy_surface(seed, 2)
    mean, std = moments(X[:1], [5.0], X)
    assert_allclose(mean, 5.0)
    assert std[1] > 1


def test_constant_and_collinear_columns(seed):
    X, y = noisy_surface(seed)
    expected = moments(X, y, X + 0.01, mean="linear")
    padded = np.c_[X, np.full(50, 3.0)]
    assert_allclose(moments(padded, y, padded + 0.01, mean="linear"), expected, atol=1e-3)
    doubled = np.c_[X, 2 * X[:, 0]]
    assert rms(moments(doubled, y, doubled, mean="linear")[0] - surface(X)) < 0.08


@pytest.mark.parametrize("noise", [0, 0.1])
def test_inputs_a_hair_apart(seed, noise):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.random((45, 3)), 2, axis=0) + 1e-11 * rng.normal(size=(90, 3))
    new = rng.random((100, 3))
    mean, _ = moments(X, surface(X) + noise * rng.normal(size=90), new)
    if noise:
        assert rms(mean - surface(new)) < noise
    else:
        assert_allclose(mean, moments(X[::2], surface(X[::2]), new)[0], atol=1e-4)


def test_copies_that_went_through_single_precision_count_once(seed):
    X, y = noisy_surface(seed, 150, 8, 0.4)
    fit = GP(np.r_[X, X[:25].astype(np.float32)], np.r_[y, y[:25].astype(np.float32)]).fit()
    assert fit.energy == pytest.approx(GP(X, y).fit().energy, abs=0.01)


def test_small_values_on_a_wide_range_are_not_copies(seed):
    x = np.logspace(-12, 0, 40 + seed)
    assert f"on {40 + seed} rows" in str(GP(x, x**2).condition())


@pytest.mark.parametrize("options", [{}, {"noise": 0}, {"kernel": k.RBF(), "noise": 0}])
@pytest.mark.parametrize("function", [np.cos, lambda x: 2 * x + 1])
def test_noise_free_curves(seed, function, options):
    x, new = np.linspace(0, 5, 70 + seed), np.random.default_rng(seed).uniform(0, 5, 500)
    mean, std = moments(x, function(x), new, **options)
    assert_allclose(mean, function(new), atol=1e-4)
    assert 0 <= std.min() <= std.max() < 2e-3


def test_a_chirp_is_signal(seed):
    rng = np.random.default_rng(seed)
    x, new = np.linspace(0, 1, 350), rng.random(500)
    fit = GP(x, np.sin(110 * x**2) + 0.1 * rng.normal(size=350)).fit()
    assert_calibrated(fit, new, np.sin(110 * new**2), 0.1, 0.1)


@pytest.mark.parametrize("columns", [2, 12])
def test_intervals_are_honest_with_or_without_useless_columns(seed, columns):
    new = noisy_surface(99, 500, columns)[0]
    fit = GP(*noisy_surface(seed, 220, columns, 0.15)).fit()
    assert_calibrated(fit, new, surface(new), 0.15, 0.08)


def test_replicates_reveal_the_noise(seed):
    rng = np.random.default_rng(seed)
    X = np.tile(rng.random((25, 2)), (8, 1))
    assert_calibrated(GP(X, surface(X) + rng.normal(0, 0.3, 200)).fit(), X, surface(X), 0.3, 0.15)


@pytest.mark.parametrize("decimals", [15, 2, 1])
def test_copies_count_once(seed, decimals):
    X, y = noisy_surface(seed, 150, 8, 0.4)
    y, rows = y.round(decimals), np.r_[:150, :25]
    fit, clean = GP(X[rows], y[rows]).fit(), GP(X, y).fit()
    assert fit.log_marginal_likelihood == clean.log_marginal_likelihood
    assert_array_equal(fit.loo().mean, clean.loo().mean[rows])
    assert "25 rows repeat another. Such copies count once" in str(fit)
    assert "on 175 rows" in str(GP(X[rows], y[rows], copies="keep").condition())


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.random(len(x)) < np.array([0.03, 0.97])[x % 2],
        lambda rng, x: rng.poisson(30 + 10 * x),
        lambda rng, x: np.log1p(rng.poisson(1 + x)),
        lambda rng, x: np.round(x + rng.normal(size=len(x)), 1),
        lambda rng, x: np.maximum(0, rng.normal(0.2 * x - 0.5)),
    ],
    ids=["binary", "counts", "log counts", "rounded", "zero-inflated"],
)
def test_ties_in_coarse_data_all_count(seed, draw):
    x = np.repeat(np.arange(6), 30)
    y = draw(np.random.default_rng(seed), x)
    fit = GP(x, y).fit()
    assert fit.log_marginal_likelihood == GP(x, y, copies="keep").fit().log_marginal_likelihood
    assert "All rows count" in str(fit)


def test_a_table_appended_twice_with_one_value_corrected(seed):
    X, y = noisy_surface(seed, 80, noise=0.2)
    y = y.round(2)
    fit = GP(np.r_[X, X, X[:1]], np.r_[y, y, y[0] + 0.02]).fit()
    assert fit.parameters["noise"] == pytest.approx(0.04, rel=0.5)


def test_a_few_ties_in_coarse_data_make_no_spike(seed):
    X, y = noisy_surface(seed, 100, 8, 0.4)
    rows = np.r_[:100, :4]
    fit = GP(X[rows], y[rows] > 0).fit()
    assert "on 104 rows" in str(fit)
    assert fit.parameters["noise"] >= 1 / 12


def test_many_queries_take_little_memory(seed):
    fit, new = GP(*noisy_surface(seed, 200)).fit(), noisy_surface(9, 150_000)[0]
    tracemalloc.start()
    prediction = fit.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the whole cross-covariance is 240 MB
    assert_allclose(prediction.std[-5:], fit.predict(new[-5:]).std)
