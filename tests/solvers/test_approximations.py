"""Vecchia and inducing points, against their definitions in plain NumPy and against dense."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from gpevidence import GP, Inducing, Vecchia
from gpevidence import kernels as k
from gpevidence.solvers import Moves
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.inducing.points import greedy_points
from gpevidence.solvers.vecchia.neighbours import Ordering
from tests.support import noisy_surface, numerical_gradient, random_kernel


def given(kernel, X):
    return GP(X, np.random.default_rng(0).normal(size=len(X)), kernel).condition().kernel


def results(factor, kernel, new, R):
    rng, n = np.random.default_rng(0), len(R)
    yield from (factor.gram(R), factor.logdet + 2 * factor.penalty, factor.solve(R))
    yield factor.inverse_diagonal()
    predictor = factor.predict(R, np.eye(2))
    yield from (*predictor.moments(new), predictor.means(new[:1]), predictor.covariance(new))
    partials = len(kernel.block(k.Pairs(new, new)).pullback(np.eye(len(new))))
    size = partials + 2
    noises, shifts = ([(partials + i, rng.random(n))] for i in (0, 1))
    moves = Moves(np.eye(partials, size), noises, shifts, 0.7, np.ones(size), np.zeros(0, int))
    gradient, information = factor.slopes(R, rng.normal(size=(2, 3)), moves, True)
    yield from (gradient, information[-1, -1])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("solver", [Vecchia(50), Inducing(50)], ids=repr)
def test_with_every_row_they_equal_dense(solver, seed):
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(2, 50, 3))
    X[-1], new[0] = X[0], X[1]
    kernel = given(random_kernel(rng) + k.Matern12(), X)
    noise, R = rng.uniform(0.1, 0.3, 50), rng.normal(size=(50, 2))
    ours, dense = (s.prepare(X, kernel).factor(kernel, noise) for s in (solver, Dense()))
    for got, expected in zip(*(results(f, kernel, new, R) for f in (ours, dense)), strict=True):
        assert_allclose(got, expected, rtol=0, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_the_order_is_max_min_and_the_neighbours_are_the_nearest_before(columns):
    X = np.random.default_rng(columns).normal(size=(700, columns))
    ordering = Ordering(X, lambda X: X)
    order, found = ordering.order, ordering.earlier(ordering.order, 6)
    distances = cdist(X[order], X[order])
    assert sorted(order) == list(range(700))
    for i in range(1, 700):
        assert distances[i, :i].min() == pytest.approx(distances[i:, :i].min(axis=1).max())
        assert set(found[:-1, i]) - {-1} == set(order[distances[i, :i].argsort()[:6]])


def test_vecchia_is_the_product_of_its_conditionals():
    X, y = noisy_surface(rows=300)
    fit = GP(X, y, mean="zero", solver=Vecchia(5)).condition()
    K = fit.kernel(X) + fit.parameters["noise"] * np.eye(300)
    rows, total = np.argsort(fit.model._data.place), 0
    for members in fit._near.ordering.earlier(np.arange(300), 5).T:
        *near, own = rows[members[members >= 0]]
        weights = np.linalg.solve(K[np.ix_(near, near)], K[near, own])
        total += stats.norm.logpdf(
            y[own], weights @ y[near], np.sqrt(K[own, own] - weights @ K[near, own])
        )
    assert fit.log_likelihood == pytest.approx(total, abs=1e-8)


def test_the_bound_is_titsiass():
    X, y = noisy_surface(rows=200)
    fit = GP(X, y, mean="zero", solver=Inducing(12)).condition()
    Z, noise = fit._near.Z, fit.parameters["noise"]
    Q = fit.kernel(X, Z) @ np.linalg.solve(fit.kernel(Z), fit.kernel(Z, X))
    bound = stats.multivariate_normal.logpdf(y, cov=Q + noise * np.eye(200))
    assert fit.log_likelihood == pytest.approx(bound - np.trace(fit.kernel(X) - Q) / (2 * noise))
    assert len(Z) == 12 and fit.kind == "bound"


def test_each_point_is_within_half_of_the_least_explained():
    X = np.random.default_rng(0).random((400, 2))
    kernel = given(k.Matern32(0.3), X)
    Z = greedy_points(X, kernel, 60)
    for i in range(1, 60):
        both = np.vstack([Z[i], X])
        cross = kernel(both, Z[:i])
        left = kernel.diagonal(both) - np.vecdot(cross, np.linalg.solve(kernel(Z[:i]), cross.T).T)
        assert left[0] > 0.49 * left.max()


@pytest.mark.parametrize("seed", range(10))
def test_gradients_match_differences_and_the_bound_is_below_the_exact_value(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_surface(seed, rows=90, columns=3)
    options = [
        {},
        {"y_error": rng.uniform(0, 0.2, 90), "warp": "sinh-arcsinh"},
        {"mean": "linear", "reml": True},
        {"weights": rng.uniform(0.5, 2, 90), "mean": "linear"},
    ][seed % 4]
    kernel = random_kernel(rng)
    exact = GP(X, y, kernel, **options)
    values = exact.condition().parameters
    for solver in (Vecchia(6), Inducing(15)):
        model = GP(X, y, kernel, solver=solver, **options)
        energy, gradient = model.energy(values, gradient=True)
        for name, slope in numerical_gradient(model.energy, values, gradient).items():
            size = np.abs(values[name]) + 1e-3
            assert_allclose(gradient[name] * size, slope * size, rtol=1e-4, atol=1e-4, err_msg=name)
    assert energy >= exact.energy(values) - 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_evaluating_each_distinct_pair_once_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    X[-5:] = X[:5]
    kernel = given(random_kernel(rng) + k.White() + k.RBF(columns=[0, 1], metric="rotated"), X)
    noise, R = rng.uniform(0.1, 0.3, 200), rng.normal(size=(200, 2))
    layout = Vecchia(7).prepare(X, kernel).near(kernel, noise)
    plain, paired = (each.factor(kernel, noise) for each in (layout, layout.for_many_calls(0)))
    assert_allclose(paired.gram(R), plain.gram(R), rtol=1e-9)
    assert paired.logdet == pytest.approx(plain.logdet, rel=1e-10)
