"""Every solver against plain NumPy on the whole matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpevidence import GP
from gpevidence import kernels as k
from gpevidence.solvers.clusters import Clusters
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.statespace import Kalman


def problem(rows):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 4))
    X[-1] = X[0]
    kernel = k.Matern12() * k.Periodic(2.0, columns=0) + k.Linear() + k.White(0.1)
    kernel = GP(X, rng.normal(size=rows), kernel).condition().kernel
    return X, kernel, rng.uniform(0.1, 0.3, rows), rng.normal(size=(rows, 2))


def assert_linearises(factor, X, kernel, K, R, mask=1.0, tolerance=1e-9):
    inverse, block = np.linalg.inv(K), kernel.block(k.Pairs(X, X, same=True))
    alpha = inverse @ R
    W = 0.5 * (alpha @ alpha.T - inverse)
    assert factor.logdet == pytest.approx(np.linalg.slogdet(K)[1], rel=tolerance)
    gradient = factor.pullback(R, np.eye(2), directions=True)
    for got, expected in [
        (factor.solve(R), alpha),
        (factor.gram(R), R.T @ alpha),
        (gradient.alpha, alpha[:, 0]),
        (gradient.kernel, block.pullback(W * mask)),
        (gradient.noise, W.diagonal()),
    ]:
        assert_allclose(got, expected, atol=tolerance * np.abs(expected).max())
    return gradient.directions, block, alpha[:, 0]


@pytest.mark.parametrize("rows", [2, 60, 333, 700, 1500])
def test_dense(rows):
    X, kernel, noise, R = problem(rows)
    K, factor = kernel(X) + np.diag(noise), Dense().prepare(X, kernel).factor(kernel, noise)
    directions, block, alpha = assert_linearises(factor, X, kernel, K, R)
    assert_allclose(directions, block.pushforward(alpha), atol=1e-8)

    inverse, new = np.linalg.inv(K), np.random.default_rng(0).normal(size=(300, 4))
    assert_allclose(factor.inverse_diagonal(), inverse.diagonal())
    predictor, cross = factor.predict(R, np.eye(2)), kernel(new, X)
    covariance = kernel(new) - cross @ inverse @ cross.T
    assert_allclose(predictor.covariance(new), covariance, atol=1e-9)
    for some in (slice(None), slice(1)):
        means, variances = predictor.moments(new[some])
        assert_allclose(means, cross[some] @ inverse @ R, atol=1e-9)
        assert_allclose(predictor.means(new[some]), means)
        assert_allclose(variances, covariance.diagonal()[some])


def test_a_rough_factor_is_right_to_single_precision():
    X, kernel, noise, R = problem(400)
    factor = Dense().prepare(X, kernel).trial(kernel, noise, rough=True)
    assert factor.rough
    assert_linearises(factor, X, kernel, kernel(X) + np.diag(noise), R, tolerance=1e-3)


def test_clusters_are_the_block_diagonal_of_the_whole():
    X, kernel, noise, R = problem(90)
    factor = Clusters(X, kernel, 3).trial(kernel, noise)
    mask = factor.solve(np.eye(90)) != 0
    assert (mask.sum(axis=1) == 30).all()
    assert_linearises(factor, X, kernel, kernel(X) * mask + np.diag(noise), R, mask)


def given(kernel, t):
    return GP(t, np.arange(len(t)), kernel).condition().kernel


def assert_conforms(kernel, t, new, noise=1e-4, rows=1):
    """To a relative 1e-8 of the dense solver, with noise of this share of the variance."""
    rng, X, new = np.random.default_rng(0), t[:, None], new[:, None]
    kernel = given(kernel, t)
    noise = noise * kernel.diagonal(X).max() * rng.uniform(1, 3, len(t))
    dense, ours = (s.prepare(X, kernel).factor(kernel, noise) for s in (Dense(), Kalman(rows)))
    R = np.tril(dense.L) @ rng.normal(size=(len(t), 2))

    mixture = rng.normal(size=(2, 3))

    def results(factor):
        yield from (factor.logdet, factor.gram(R), factor.solve(R), factor.inverse_diagonal())
        predictor = factor.predict(R, np.eye(2))
        yield from (*predictor.moments(new), predictor.means(new[:1]), predictor.covariance(new))
        alpha, slopes, to_noise, directions = factor.pullback(R, mixture, directions=True)
        sizes = [getattr(node, key) for node in kernel.walk() for key in node.parameter_names]
        yield from (alpha, slopes * sizes, to_noise, directions * sizes)

    for got, expected in zip(results(ours), results(dense), strict=True):
        assert_allclose(got, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


STATIONARY = [
    k.Matern12(1.0),
    k.Matern32(1.0),
    k.Matern52(1.0),
    k.Matern(1.5, 1.0),
    *(k.SHO(1.0, quality) for quality in (0.01, 0.3, 0.5, 0.5 + 1e-9, 0.51, 3.0, 200.0)),
    k.Matern32(1.0) + k.SHO(0.3, 5.0) + k.Constant(2.0) + k.White(0.1),
    (k.Matern52(3.0) + k.Matern12(0.5)) * (k.SHO(1.0, 2.0) + 0.5),
    k.Matern32(1.0) * k.Periodic(0.75, 0.8),
]
OTHERS = [
    k.Constant(),
    k.White(),
    k.Periodic(1.3, 0.4),
    k.Periodic(1.3, 300.0),
    k.Linear(origin=1.0),
    k.Brownian(),
    k.Brownian(origin=-20.0) * k.Matern32(2.0) + k.Linear() * k.Linear(origin=2.0) * k.White(),
    k.Brownian() * k.Brownian(origin=1.0) + k.Linear() * k.Periodic(2.0, 1.0),
]


@pytest.mark.parametrize("kernel", STATIONARY + OTHERS, ids=repr)
def test_statespace_at_unsorted_and_repeated_times(kernel):
    rng = np.random.default_rng(1)
    t = np.r_[rng.uniform(-5, 5, 80), 0.0, 1.0, 1.0, 1.0]
    assert_conforms(kernel, rng.permutation(t), np.r_[rng.uniform(-7, 7, 20), t[:3], 1, 1, 0])


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("kernel", STATIONARY, ids=repr)
def test_statespace_at_steps_from_tiny_to_huge(kernel, offset):
    rng = np.random.default_rng(2)
    t = offset + np.cumsum(rng.permutation(np.geomspace(1e-9, 1e6, 90)))
    assert_conforms(kernel, t, np.r_[t[::5] + 0.1, t[::7] - 1e-7, t[-1] + 1e6])


@pytest.mark.parametrize("kernel", [k.Matern52(1.0), k.Matern32(1.0) + k.Brownian()], ids=repr)
def test_statespace_unrolled_and_in_many_stretches(kernel, monkeypatch):
    monkeypatch.setattr("gpevidence.numerics.kalman._MOST_STEPS", 17)
    rng = np.random.default_rng(3)
    t = rng.uniform(0, 9, 200).round(1)
    assert_conforms(kernel, t, np.r_[rng.uniform(-1, 12, 150), t[:30]], rows=10**6)
