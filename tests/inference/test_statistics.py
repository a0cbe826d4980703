import numpy as np
import pytest
from scipy import signal, stats

from gpevidence.inference.estimate import effective_length, error_of_mean, pareto_k
from gpevidence.inference.mixture import Mixture
from gpevidence.inference.skew import Skew


@pytest.mark.parametrize("shape", [0.2, 0.5, 0.9])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = stats.genpareto(shape).rvs(200_000, random_state=0)
    assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=0.1)


def test_errors_allow_for_autocorrelation():
    """For an AR(1) series with coefficient 0.9, nineteen steps are worth one draw."""
    series = signal.lfilter(
        [0.19**0.5], [1, -0.9], np.random.default_rng(0).normal(size=(40, 20_000))
    )
    assert np.mean([effective_length(row) for row in series]) == pytest.approx(20_000 / 19, rel=0.1)
    assert 1 < np.mean([error_of_mean(row) for row in series]) / np.sqrt(19 / 20_000) < 1.3


def test_a_mixture_is_of_multivariate_t_distributions():
    rng = np.random.default_rng(0)
    centres, roots = rng.normal(size=(2, 3)), np.tril(rng.uniform(0.5, 1, (2, 3, 3)))
    mixture = Mixture(np.array([1.0, 3.0]), centres, roots)
    parts = [
        stats.multivariate_t(c, r @ r.T, df=mixture.freedom)
        for c, r in zip(centres, roots, strict=True)
    ]
    for points in (mixture.draw(50_000, rng), mixture.from_uniform(rng.random((50_000, 5)))):
        density = 0.25 * parts[0].pdf(points) + 0.75 * parts[1].pdf(points)
        np.testing.assert_allclose(mixture.log_density(points), np.log(density))
        assert np.mean(parts[0].pdf(points) / density) == pytest.approx(1, abs=0.03)


def test_a_skew_is_inverted_exactly_and_evens_out_a_long_tail():
    points = stats.skewnorm([8, 0, -8]).rvs((2000, 3), random_state=0)
    skew = Skew.fitted(points)
    even, slopes = skew.even(points)
    np.testing.assert_allclose(skew.uneven(even), points, atol=1e-12)
    measured = (skew.even(points + 1e-6)[0] - skew.even(points - 1e-6)[0]) / 2e-6
    np.testing.assert_allclose(slopes, measured, rtol=1e-6)
    assert np.abs(stats.skew(even)).max() < np.abs(stats.skew(points)).max() / 3
