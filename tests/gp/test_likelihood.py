import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peer

from gpevidence import GP, Parameter
from gpevidence import kernels as k
from tests.support import noisy_surface, numerical_gradient, random_kernel


def assert_gradient(model, values):
    gradient = model.energy(values, gradient=True)[1]
    expected = numerical_gradient(model.energy, values, gradient)
    for name in gradient:
        size = np.abs(values[name])
        assert_allclose(gradient[name] * size, expected[name] * size, 1e-5, 1e-6, err_msg=name)


@pytest.mark.parametrize("rows", [40, 400])
def test_agrees_with_scikit_learn(rows):
    X, y = noisy_surface(rows=rows, columns=3)
    new, scales = noisy_surface(1, 20, 3)[0], [0.4, 0.9, 2.0]
    theirs = 1.5 * peer.Matern(scales, nu=2.5) + 0.3 * peer.RationalQuadratic(0.7, 1.2)
    theirs = GaussianProcessRegressor(theirs + peer.WhiteKernel(0.02), alpha=0, optimizer=None)
    theirs.fit(X, y)
    kernel = k.Matern52(scales, 1.5) + k.RationalQuadratic(0.7, 0.3, alpha=1.2, name="q")
    model = GP(X, y, kernel, noise=0.02, mean="zero")
    fit = model.condition()

    value, log_gradient = theirs.log_marginal_likelihood(theirs.kernel_.theta, eval_gradient=True)
    energy, gradient = model.energy(gradient=True)
    order = ["matern52.variance", "matern52.lengthscale", "q.variance", "q.alpha", "q.lengthscale"]
    ours = np.hstack([-gradient[name] * fit.parameters[name] for name in [*order, "noise"]])
    assert fit.log_marginal_likelihood == -energy == pytest.approx(value, abs=1e-8)
    assert_allclose(ours, log_gradient, atol=1e-8, rtol=0)
    mean, covariance = theirs.predict(new, return_cov=True)
    prediction = fit.predict(new, covariance=True)
    assert_allclose(prediction.mean, mean, atol=1e-8, rtol=0)
    assert_allclose(prediction.covariance, covariance, atol=1e-8, rtol=0)


@pytest.mark.parametrize("seed", range(30))
def test_random_compositions_have_the_right_value_and_gradient(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_surface(seed, 25, 3)
    y_error, weights = rng.uniform(0, 0.2, 25), rng.uniform(0.5, 2, 25)
    mean = ["zero", "constant", "linear"][seed % 3]
    model = GP(X, y, random_kernel(rng), y_error=y_error, weights=weights, mean=mean)
    start = model.condition().parameters
    values = {name: value * rng.uniform(0.7, 1.4, np.shape(value)) for name, value in start.items()}
    K = model.condition(values).kernel(X) + np.diag(values["noise"] / weights + y_error**2)
    level = values.get("mean.constant", 0) + X @ values.get("mean.slope", np.zeros(3))
    assert model.energy(values) == pytest.approx(-stats.multivariate_normal(level, K).logpdf(y))
    assert_gradient(model, values)


def test_priors_are_in_natural_units_and_ties_sum_their_gradients():
    X, y = noisy_surface()
    priors = stats.gamma(3, scale=0.2), stats.lognorm(1.0, scale=0.1), stats.norm(1, 2)
    shared, noise, mean = (
        Parameter(v, prior=p) for v, p in zip(([0.5, 0.7], 0.03, -0.4), priors, strict=True)
    )
    model = GP(X, y, k.RBF(shared, 1.0) + k.Matern32(shared, 0.2), noise=noise, mean=mean)
    plain = GP(X, y, k.RBF([0.5, 0.7], 1.0) + k.Matern32([0.5, 0.7], 0.2), noise=0.03, mean=-0.4)
    log_prior = sum(p.prior.logpdf(p.value).sum() for p in (shared, noise, mean))
    fit = model.condition()
    assert "matern32.lengthscale" not in fit.parameters
    assert fit.energy == model.energy() == pytest.approx(plain.energy() - log_prior)
    assert_gradient(model, fit.parameters)


def test_an_open_mean_is_the_generalised_least_squares_one():
    X, y = noisy_surface()
    fit = GP(X, y, k.RBF(0.3, 1.0), noise=0.1, mean="linear").condition()
    H, inverse = np.c_[np.ones(50), X], np.linalg.inv(k.RBF(0.3)(X) + 0.1 * np.eye(50))
    expected = np.linalg.solve(H.T @ inverse @ H, H.T @ inverse @ y)
    assert_allclose(np.r_[fit.parameters["mean.constant"], fit.parameters["mean.slope"]], expected)


def test_jitter_is_only_what_is_needed_and_is_shown():
    x = np.linspace(0, 1, 60)
    assert GP(x, np.sin(x), k.Matern12(0.5), noise=0).condition().jitter == 0
    fit = GP(x, np.sin(x), k.RBF(0.5), noise=0).condition()
    assert 0 < fit.jitter <= 1e-13
    assert "jitter" in str(fit)
    assert_allclose(fit.predict(x).mean, np.sin(x), atol=1e-6)
