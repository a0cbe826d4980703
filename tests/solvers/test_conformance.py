"""Every solver against plain NumPy on the whole matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpevidence import GP
from gpevidence import kernels as k
from gpevidence.solvers.clusters import Clusters
from gpevidence.solvers.dense import Dense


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
    gradient = factor.pullback(R, directions=True)
    for got, expected in [
        (factor.solve(R), alpha),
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
    predictor, cross = factor.predict(R), kernel(new, X)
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
