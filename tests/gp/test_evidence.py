import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gpevidence import GP, Mean, Parameter
from gpevidence import kernels as k
from tests.support import noisy_surface, random_kernel

rng = np.random.default_rng(0)
T = rng.uniform(0, 10, 20)
Y = 50 + np.sin(T) + 0.3 * rng.normal(size=20)
NEW = np.array([4.0, 14.0])


def test_evidence_draws_and_prediction_against_a_grid():
    """One free lengthscale, and the constant mean, both under their documented default priors."""
    model = GP(T, Y, k.RBF(variance=Parameter(1.0, fixed=True)), noise=Parameter(0.09, fixed=True))
    grid = stats.lognorm(2, scale=T.std()).ppf((np.arange(600) + 0.5) / 600)
    logs, means, squares, levels = [], [], [], []
    for lengthscale in grid:
        kernel = k.RBF(lengthscale) + 4 * Y.var()
        K, cross = kernel(T) + 0.09 * np.eye(20), kernel(NEW, T)
        alpha = np.linalg.solve(K, Y - Y.mean())
        logs.append(stats.multivariate_normal(cov=K).logpdf(Y - Y.mean()))
        means.append(Y.mean() + cross @ alpha)
        squares.append(
            means[-1] ** 2 + (kernel(NEW) - cross @ np.linalg.solve(K, cross.T)).diagonal()
        )
        levels.append(Y.mean() + 4 * Y.var() * alpha.sum())
    weights, result = special.softmax(logs), model.evidence(tolerance=0.005)
    assert result.reliable
    assert result.log_evidence == pytest.approx(
        special.logsumexp(logs) - np.log(600), abs=3 * result.error
    )
    prediction = result.predict(NEW)
    assert_allclose(prediction.mean, weights @ means, atol=0.01)
    assert_allclose(prediction.latent_std**2, weights @ squares - (weights @ means) ** 2, rtol=0.03)
    assert result.draws["rbf.lengthscale"].mean() == pytest.approx(weights @ grid, rel=0.03)
    assert result.draws["mean.constant"].mean() == pytest.approx(weights @ levels, abs=0.05)


def test_a_mean_with_its_own_prior_is_sampled():
    fixed = k.RBF(Parameter(1.5, fixed=True), Parameter(1.0, fixed=True))
    noise = Parameter(0.09, fixed=True)
    result = GP(T, Y, fixed, noise=noise, mean=Parameter(prior=stats.norm(48, 3))).evidence()
    exact = GP(T, Y - 48, fixed + Parameter(9.0, fixed=True), noise=noise, mean="zero")
    closed = exact.evidence()
    assert (closed.method, closed.default_priors) == ("closed form", {})
    assert closed.log_evidence == pytest.approx(-exact.energy(), abs=1e-8)
    assert result.log_evidence == pytest.approx(closed.log_evidence, abs=3 * result.error)
    assert_allclose(result.predict(NEW).std, closed.predict(NEW).std, rtol=0.02)


def test_evidence_follows_the_units_and_ignores_starting_values():
    plain = GP(T, Y, k.Matern32(), mean="linear").evidence()
    moved = GP(1e6 * T + 1e9, 1e-3 * Y, k.Matern32(3e6), noise=1e-8, mean="linear").evidence(seed=1)
    expected = plain.log_evidence + 20 * np.log(1e3)
    assert moved.log_evidence == pytest.approx(expected, abs=3 * np.hypot(plain.error, moved.error))


def test_copies_count_once_in_the_evidence_too():
    rows = np.r_[:20, :6]
    assert GP(T[rows], Y[rows]).evidence().log_evidence == GP(T, Y).evidence().log_evidence


def test_an_unknown_period_is_integrated_over_all_its_peaks():
    t = np.random.default_rng(1).uniform(0, 60, 30)
    y = np.sin(t / 0.4) + 0.3 * np.random.default_rng(2).normal(size=30)
    one, prior = Parameter(1.0, fixed=True), stats.loguniform(1, 30)
    kernel = k.Periodic(Parameter(prior=prior), one, Parameter(1.0, fixed=True))
    model = GP(t, y, kernel, noise=Parameter(0.09, fixed=True), mean="zero")
    periods = np.geomspace(1, 30, 6000)
    logs = np.array([model.condition({"periodic.period": p}).log_likelihood for p in periods])
    result = model.evidence()
    truth = special.logsumexp(logs) - np.log(6000)
    assert result.log_evidence == pytest.approx(truth, abs=3 * result.error + 1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_every_kernel_has_default_priors(seed):
    kernel = random_kernel(np.random.default_rng(seed), depth=1)
    model = GP(*noisy_surface(seed, 15, 3), kernel)
    result = model.evidence("importance", max_calls=1000)
    assert set(result.default_priors) == set(result.draws) == set(model.energy(gradient=True)[1])
    assert np.isfinite(result.log_evidence)


def test_an_evidence_that_rests_on_jitter_is_not_reliable():
    x = np.linspace(0, 1, 12)
    assert "jitter" in GP(x, np.sin(3 * x), k.RBF(), noise=0).evidence().reason
    assert GP(x, np.sin(3 * x), k.RBF(), noise=Parameter(1e-8, fixed=True)).evidence().reliable


def test_like_terms_of_equal_size_keep_all_their_mass():
    """Priors that keep each bump to its own half hold a quarter of the prior, and one order."""

    def bump(t, place, height):
        return height * np.exp(-2 * (t - place) ** 2)

    def evidence(*ranges):
        places, height = (stats.uniform(*each) for each in ranges), stats.uniform(0, 10)
        mean = sum(
            Mean(bump, place=Parameter(prior=p), height=Parameter(prior=height)) for p in places
        )
        kernel = k.RBF(Parameter(1.0, fixed=True), Parameter(0.01, fixed=True))
        return GP(t, y, kernel, mean=mean, noise=Parameter(0.09, fixed=True)).evidence()

    t = np.linspace(0, 10, 30)
    y = bump(t, 2.5, 4) + bump(t, 7.5, 4)
    alike, apart = evidence((0, 10), (0, 10)), evidence((0, 5), (5, 5))
    slack = 3 * np.hypot(alike.error, apart.error)
    assert alike.log_evidence == pytest.approx(apart.log_evidence + np.log(2 / 4), abs=slack)
    assert np.mean(alike.draws["bump_1.place"] < 5) == pytest.approx(0.5, abs=0.06)


def test_like_terms_that_nothing_tells_apart_are_counted_once():
    """Each is zero at every row, so the evidence is that of no mean at all."""
    kernel, noise = (
        k.RBF(Parameter(1.0, fixed=True), Parameter(1.0, fixed=True)),
        Parameter(0.09, fixed=True),
    )

    def late(t, start):
        return 1.0 * (t > start)

    mean = sum(Mean(late, start=Parameter(prior=stats.uniform(20, 5))) for _ in range(3))
    result = GP(T, Y - 50, kernel, mean=mean, noise=noise).evidence()
    truth = -GP(T, Y - 50, kernel, mean="zero", noise=noise).energy()
    assert result.log_evidence == pytest.approx(truth, abs=3 * result.error)


@pytest.mark.parametrize("y", [Y, Y[np.argsort(T)] - np.sin(np.sort(T))], ids=["signal", "noise"])
def test_prior_sensitivity_against_a_grid(y):
    def log_evidence(widening):
        grid = stats.lognorm(2.5 * widening, scale=y.var()).ppf((np.arange(200) + 0.5) / 200)
        rest = 0.09 * np.eye(20) + (2 * widening) ** 2 * y.var()
        each = (stats.multivariate_normal(cov=v * k.RBF(1.5, 1.0)(T) + rest) for v in grid)
        return special.logsumexp([normal.logpdf(y - y.mean()) for normal in each])

    model = GP(T, y, k.RBF(Parameter(1.5, fixed=True)), noise=Parameter(0.09, fixed=True))
    shift = log_evidence(2) - log_evidence(1)
    assert model.evidence().prior_sensitivity == pytest.approx(shift, abs=0.1)


def test_a_wave_that_is_not_there_against_a_grid():
    """Only the noise is free beside it, and its phase is measured far from the data."""

    def wave(t, period, phase):
        return 0.5 * np.sin(2 * np.pi * t / period + phase)

    rng = np.random.default_rng(1)
    t, y = 1e4 + rng.uniform(0, 100, 30), rng.normal(size=30)
    mean = Mean(
        wave, period=Parameter(prior=stats.loguniform(1, 100)), phase=Parameter(circular=True)
    )
    noise, nothing = Parameter(prior=stats.invgamma(3, scale=2)), Parameter(1e-12, fixed=True)
    result = GP(t, y, k.Constant(nothing), mean=mean, noise=noise).evidence()
    periods, phases = np.geomspace(1, 100, 8000)[:, None, None], np.arange(16)[:, None] * np.pi / 8
    logs = stats.multivariate_t(shape=np.eye(30) * 2 / 3, df=6).logpdf(y - wave(t, periods, phases))
    truth = special.logsumexp(logs) - np.log(logs.size)
    assert result.reliable and result._outcome.apart
    assert result.log_evidence == pytest.approx(truth, abs=3 * result.error)
