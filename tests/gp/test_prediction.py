import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpevidence import GP, NumericalError, Parameter
from gpevidence import kernels as k
from tests.support import noisy_surface

X, y = noisy_surface(rows=30)
NEW = 2 * noisy_surface(1, 7)[0]
KERNEL = k.Matern32([0.4, 0.8], 1.3)
FIT = GP(X, y, KERNEL, noise=0.05, mean="linear").condition()


@pytest.mark.parametrize(
    ("mean", "vague"), [("constant", k.Constant(1e7)), ("linear", k.Constant(1e7) + k.Linear(1e7))]
)
def test_a_fitted_mean_is_as_uncertain_as_under_a_vague_prior(mean, vague):
    ours = GP(X, y, KERNEL, noise=0.05, mean=mean).condition().predict(NEW, covariance=True)
    limit = GP(X, y, KERNEL + vague, noise=0.05, mean="zero").condition()
    expected = limit.predict(NEW, covariance=True)
    assert_allclose(ours.mean, expected.mean, atol=1e-5)
    assert_allclose(ours.latent_covariance, expected.latent_covariance, atol=1e-5)


def test_a_normal_prior_on_the_mean_equals_a_constant_kernel():
    fixed = k.RBF(Parameter(0.4, fixed=True), Parameter(1.0, fixed=True))
    noise, mean = Parameter(0.05, fixed=True), Parameter(prior=stats.norm(0, 0.3))
    ours = GP(X, y, fixed, noise=noise, mean=mean).fit().predict(NEW)
    expected = GP(X, y, fixed + 0.09, noise=noise, mean="zero").condition().predict(NEW)
    assert_allclose([ours.mean, ours.std], [expected.mean, expected.std], atol=1e-5)


@pytest.mark.parametrize("mean", [Parameter(2.0, fixed=True), Parameter(2.0, bounds=(2, 9))])
def test_a_mean_that_is_held_adds_no_uncertainty(mean):
    ours = GP(X, y, KERNEL, noise=0.05, mean=mean).condition().predict(NEW)
    expected = GP(X, y - 2, KERNEL, noise=0.05, mean="zero").condition().predict(NEW)
    assert_allclose([ours.mean - 2, ours.std], [expected.mean, expected.std])


def test_intervals_quantiles_and_density_are_the_normal_ones():
    p = FIT.predict(NEW)
    observed, latent = stats.norm(p.mean, p.std), stats.norm(p.mean, p.latent_std)
    assert_allclose(p.std**2 - p.latent_std**2, 0.05)
    assert_allclose(p.interval(0.9), observed.interval(0.9))
    assert_allclose(p.interval(latent=True), latent.interval(0.95))
    assert_allclose(p.quantile([0.1, 0.7]), observed.ppf([[0.1], [0.7]]))
    assert_allclose(p.log_density(y[:7]), observed.logpdf(y[:7]))
    assert_allclose(FIT.predict_mean(NEW), p.mean)
    with pytest.raises(ValueError, match="between 0 and 1"):
        p.interval(95)
    with pytest.raises(AttributeError, match="covariance=True"):
        _ = p.covariance


def test_new_observations_can_have_weights_and_error_bars():
    p = FIT.predict(NEW, weights=2.0, y_error=np.arange(7))
    assert_allclose(p.std**2 - p.latent_std**2, 0.025 + np.arange(7) ** 2)


@pytest.mark.parametrize("latent", [True, False])
def test_sample_paths_have_the_predicted_moments(latent):
    new = np.vstack([NEW, NEW[:1]])
    p, paths = FIT.predict(new, covariance=True), FIT.sample(new, 40_000, seed=1, latent=latent)
    covariance = p.latent_covariance if latent else p.covariance
    assert_allclose((paths.mean(axis=0) - p.mean) / p.std, 0, atol=0.02)
    assert_allclose((np.cov(paths.T) - covariance) / np.outer(p.std, p.std), 0, atol=0.03)
    assert np.allclose(paths[:, 0], paths[:, -1]) == latent
    assert_array_equal(FIT.sample(new, 3, seed=2), FIT.sample(new, 3, seed=2))


@pytest.mark.parametrize("mean", ["zero", "constant", "linear"])
def test_leave_one_out_equals_leaving_each_out(mean):
    weights, y_error = np.linspace(0, 2, 30), np.linspace(0.2, 0, 30)

    def fit(rows):
        extras = {"weights": weights[rows], "y_error": y_error[rows], "mean": mean}
        return GP(X[rows], y[rows], KERNEL, noise=0.05, **extras).condition()

    loo = fit(slice(None)).loo()
    for i in range(30):
        p = fit(np.arange(30) != i).predict(X[i], weights=weights[i] or 1, y_error=y_error[i])
        got = [loo.mean[i], loo.std[i], loo.latent_std[i]]
        assert_allclose(got, np.ravel([p.mean, p.std, p.latent_std]), rtol=1e-8)


def test_a_frame_is_matched_by_name():
    fit = GP(pd.DataFrame(X, columns=["a", "b"]), pd.Series(y), KERNEL).condition()
    shuffled = pd.DataFrame({"note": "text", "b": NEW[:, 1], "a": NEW[:, 0]})
    assert_array_equal(fit.predict(shuffled).mean, fit.predict(NEW).mean)
    assert_allclose(fit.predict(shuffled.iloc[0]).mean, fit.predict(NEW[0]).mean)
    assert "matern32.lengthscale[b]" in str(fit)
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        fit.predict(shuffled[["b"]])


def test_far_queries_get_the_prior_or_an_error():
    X3, y3 = noisy_surface(columns=3)
    for rows in (1, 2):
        far = np.full((rows, 3), 1e99)
        p = GP(X3 * 1e-90, y3, k.Matern52(variance=4.0), mean="zero").condition().predict(far)
        assert_allclose([p.mean, p.latent_std], [[0] * rows, [2] * rows])
    with pytest.raises(NumericalError, match="overflows at row 0"):
        GP(X3, y3, k.Polynomial(5)).condition().predict(far)


def test_no_queries_give_empty_predictions():
    none = np.zeros((0, 2))
    assert FIT.predict(none).std.shape == (0,)
    assert FIT.predict(none, covariance=True).covariance.shape == (0, 0)
    assert FIT.sample(none, 3).shape == (3, 0)


def test_a_pickled_fit_predicts_and_prints_the_same():
    fit = GP(X, y, k.RBF() * k.Periodic(columns=0) + k.Linear()).fit(starts=1)
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(copy.predict(NEW).std, fit.predict(NEW).std)
    assert str(copy) == str(fit)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_a_row_of_no_weight_is_left_out_with_its_group(solver):
    t, groups, weights = np.linspace(0, 6, 24), np.arange(24) // 6, np.ones(24)
    weights[[3, 8, 9, *range(18, 24)]] = 0
    kernel, options = k.Matern32(1.0, 1.0), {"noise": 0.01, "mean": "linear"}
    left_out = (
        GP(t, np.sin(t), kernel, weights=weights, solver=solver, **options).condition().loo(groups)
    )
    for group in range(4):
        own = groups == group
        rest = GP(t, np.sin(t), kernel, weights=weights * ~own, **options).condition()
        expected = rest.predict(t[own])
        assert_allclose([left_out.mean[own], left_out.std[own]], [expected.mean, expected.std])


def test_groups_are_left_out_of_noise_free_data():
    t, groups = np.linspace(0, 6, 60), np.arange(60) // 6
    kernel, options = k.RBF(1.0, 1.0), {"noise": 0, "y_error": 1e-6, "mean": "zero"}
    left_out = GP(t, np.sin(t), kernel, **options).condition().loo(groups=groups)
    for group in range(10):
        own = groups == group
        rest = GP(t[~own], np.sin(t[~own]), kernel, **options).condition()
        expected = rest.predict(t[own], y_error=1e-6)
        assert_allclose(left_out.std[own], expected.std, rtol=0.01)
        assert (abs(left_out.mean[own] - expected.mean) < 0.01 * expected.std).all()
