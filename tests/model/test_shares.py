"""Parameters on a simplex, against the Dirichlet-multinomial's closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from gpevidence import GP, Model, Parameter
from tests.support import numerical_gradient

COUNTS = np.array([[30.0, 12, 5], [2, 9, 40]])


def multinomial(parameter, counts=COUNTS, analytic=False):
    def log_likelihood(p):
        np.testing.assert_allclose(p.sum(axis=-1), 1, atol=1e-9)
        return np.sum(counts * np.log(p))

    gradient = (lambda p: {"p": counts / p}) if analytic else None
    return Model.from_function(log_likelihood, {"p": parameter}, gradient=gradient)


def log_beta(alpha):
    return np.sum(gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1)))


@pytest.mark.parametrize("analytic", [False, True])
def test_the_fit_gives_the_observed_shares_and_their_errors(analytic):
    fit = multinomial(Parameter(np.full((2, 3), 0.333), simplex=True), analytic=analytic).fit()
    totals = COUNTS.sum(axis=1, keepdims=True)
    p = COUNTS / totals
    assert fit.converged
    np.testing.assert_allclose(fit.parameters["p"], p, atol=1e-5)
    np.testing.assert_allclose(fit.standard_errors["p"], np.sqrt(p * (1 - p) / totals), rtol=1e-3)


@pytest.mark.parametrize("analytic", [False, True])
def test_a_dirichlet_for_each_row_gives_the_mode_the_evidence_and_the_draws(analytic):
    alpha = np.array([[2, 3, 1.5], [4, 1, 1]])
    model = multinomial(Parameter(prior=list(map(stats.dirichlet, alpha))), analytic=analytic)
    after, fit, z = COUNTS + alpha, model.fit(), model.evidence(tolerance=0.01)
    mode = (after - 1) / (after - 1).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit.parameters["p"], mode, atol=1e-5)
    log_prior = sum(map(stats.dirichlet.logpdf, mode, alpha))
    assert fit.energy == pytest.approx(-np.sum(COUNTS * np.log(mode)) - log_prior)
    exact = log_beta(after) - log_beta(alpha)
    assert z.reliable and z.log_evidence == pytest.approx(exact, abs=0.03)
    mean = after / after.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(z.draws["p"][0].mean(axis=0), mean, atol=0.01)
    rng = np.random.default_rng(0)
    draws = {"p": np.stack([rng.dirichlet(row, 1500) for row in after], axis=1)}
    assert model.evidence("bridge", draws=draws).log_evidence == pytest.approx(exact, abs=0.05)
    at = {"p": np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])}
    measured = numerical_gradient(model.energy, at, ["p"])["p"]
    np.testing.assert_allclose(model.energy(at, gradient=True)[1]["p"], measured, rtol=1e-5)


def test_a_share_can_reach_zero_and_be_profiled():
    counts = np.array([6.0, 0, 14])
    fit = multinomial(Parameter([0.3, 0.4, 0.3], simplex=True), counts).fit()
    np.testing.assert_allclose(fit.parameters["p"], counts / 20, atol=1e-5)
    assert "would take it to 0" in str(fit)
    profile = fit.profile("p[0]", values=[0.1, 0.5])
    expected = [-6 * np.log(p) - 14 * np.log(1 - p) for p in (0.1, 0.5)]
    np.testing.assert_allclose(profile.energy, expected, atol=1e-4)


def test_bad_shares_are_refused():
    with pytest.raises(ValueError, match="sum to 1"):
        multinomial(Parameter([0.5, 0.2, 0.1], simplex=True))
    with pytest.raises(ValueError, match=r"only a stats\.dirichlet"):
        multinomial(Parameter([0.5, 0.4, 0.1], prior=stats.uniform(), simplex=True))
    with pytest.raises(ValueError, match="starting shares"):
        multinomial(Parameter(simplex=True))
    with pytest.raises(ValueError, match="not a set of shares"):
        GP([1, 2, 3], [1, 3, 2], noise=Parameter(prior=stats.dirichlet([1, 1])))


def test_a_mask_is_not_taken_to_fix_every_share():
    with pytest.raises(ValueError, match="all of a Parameter's entries"):
        Parameter([0.5, 0.5, 0], simplex=True, fixed=[False, False, True])
