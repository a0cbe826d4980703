import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gpevidence import GP, Parameter
from gpevidence.kernels import Constant
from gpevidence.models import Linear, NormalGamma
from tests.support import numerical_gradient

rng = np.random.default_rng(0)
X = rng.normal([3, -20], [1, 5], (25, 2))
Y = 4 + X @ [2, 0.3] + rng.normal(0, 0.5, 25)
H, NEW = np.c_[np.ones(25), X], np.array([[3.0, -20], [9, 0]])
MEAN, PRECISION = np.array([1.0, 0, 0]), np.array([[0.1, 0.02, 0], [0.02, 0.5, 0], [0, 0, 2]])
PRIOR = NormalGamma(MEAN, PRECISION, shape=2, rate=1.5)


def marginal(design):
    """Under the normal-gamma prior y is multivariate t."""
    shape = 1.5 / 2 * (np.eye(len(design)) + design @ np.linalg.inv(PRECISION) @ design.T)
    return stats.multivariate_t(design @ MEAN, shape, df=4)


def test_the_conjugate_evidence_and_prediction_are_those_of_a_multivariate_t():
    result = Linear(X, Y, prior=PRIOR).evidence()
    assert (result.method, result.error, result.reliable) == ("closed form", 0, True)
    assert result.log_evidence == pytest.approx(marginal(H).logpdf(Y), abs=1e-9)
    expected = marginal(np.r_[H, [[1, *NEW[0]]]]).logpdf(np.r_[Y, 4.5]) - result.log_evidence
    assert result.predict(NEW[0]).log_density([4.5])[0] == pytest.approx(expected, abs=0.03)


def test_the_conjugate_fit_is_the_posterior_mode():
    model = Linear(X, Y, prior=PRIOR)
    fit, centre = model.fit(), np.linalg.solve(PRECISION + H.T @ H, PRECISION @ MEAN + H.T @ Y)
    values = fit.parameters
    assert_allclose(np.r_[values["intercept"], values["slope"]], centre, rtol=1e-6)
    log_prior = stats.invgamma(2, scale=1.5).logpdf(values["noise"])
    log_prior += stats.multivariate_normal(MEAN, values["noise"] * np.linalg.inv(PRECISION)).logpdf(
        centre
    )
    assert fit.energy == pytest.approx(-fit.log_likelihood - log_prior)
    away = {name: 1.2 * value for name, value in values.items()}
    gradient = model.energy(away, gradient=True)[1]
    for name, expected in numerical_gradient(model.energy, away, away).items():
        assert_allclose(gradient[name], expected, rtol=1e-6)


def test_without_priors_the_fit_is_least_squares():
    fit = Linear(X, Y).fit()
    coefficients, [squares], *_ = np.linalg.lstsq(H, Y)
    covariance, design = squares / 25 * np.linalg.inv(H.T @ H), np.c_[np.ones(2), NEW]
    assert_allclose(np.hstack(list(fit.parameters.values())), [*coefficients, squares / 25])
    errors = np.hstack(list(fit.standard_errors.values()))
    assert_allclose(errors[:3], np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert_allclose(fit.predict(NEW).mean, design @ coefficients)
    assert_allclose(fit.predict(NEW).latent_std ** 2, (design @ covariance @ design.T).diagonal())
    through_zero = Linear(X, Y, intercept=False).fit().parameters["slope"]
    assert_allclose(through_zero, np.linalg.lstsq(X, Y)[0])


def by_quadrature(inputs, widen=1):
    """The documented default priors, with the coefficients integrated out by hand."""
    Z = np.c_[np.ones(25), (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)]
    noises = stats.lognorm(3 * widen, scale=0.1 * Y.var()).ppf((np.arange(1500) + 0.5) / 1500)
    sizes, axes = np.linalg.eigh((2 * widen) ** 2 * Y.var() * Z @ Z.T)
    logs = stats.norm(0, np.sqrt(sizes.clip(min=0) + noises[:, None])).logpdf((Y - Y.mean()) @ axes)
    return special.logsumexp(logs.sum(axis=1)) - np.log(1500)


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (Linear(X, Y), X),
        (Linear(X * [1e-8, 1e4] + [0, 1e12], Y), X),
        (Linear(None, Y), X[:, :0]),
        (GP(X, Y, Constant(Parameter(1e-12, fixed=True)), mean="linear"), X),
    ],
)
def test_default_priors_are_as_stated_and_shared_with_a_gp(model, inputs):
    result = model.evidence(tolerance=0.01)
    assert result.log_evidence == pytest.approx(by_quadrature(inputs), abs=3 * result.error + 1e-3)
    shift = by_quadrature(inputs, widen=2) - by_quadrature(inputs)
    assert result.prior_sensitivity == pytest.approx(shift, abs=0.1)
    assert "noise" in result.default_priors


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Linear(X, Y, prior=NormalGamma([0, 0], 1, 1, 1)), "3 coefficients"),
        (lambda: Linear(X, Y, prior=NormalGamma(0, 0, 1, 1)), "improper"),
        (lambda: Linear(X, Y, prior=NormalGamma(0, 1, 0, 1)), "shape is 0"),
        (
            lambda: Linear(X, Y, prior=PRIOR, noise=Parameter(1, fixed=True)),
            "noise is tied, or has",
        ),
        (lambda: Linear(X, Y, prior=stats.norm()), "Give a NormalGamma"),
        (lambda: Linear(X, Y[1:]), "24 rows"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
