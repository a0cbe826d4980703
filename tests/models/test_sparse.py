from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import BayesianRidge

from gpevidence import GP, Parameter, compare
from gpevidence import kernels as k
from gpevidence.models import SparseBayes
from tests.support import numerical_gradient, rms


def problem(rows=80, columns=6, useful=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(rows, columns)), np.zeros(columns)
    weights[:useful] = rng.choice([-1, 1], useful) * rng.uniform(1, 2, useful)
    return X, 4 + X @ weights + noise * rng.normal(size=rows), weights


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("columns", [4, 30])
def test_the_posterior_is_the_formula(shared, columns):
    X, y, _ = problem(20, columns)
    precision = 2.0 if shared else np.linspace(1, 3, columns)
    model = SparseBayes(X, y, shared=shared, precision=precision, noise=0.5, intercept=False)
    fit, prior = model.condition(), np.eye(columns) * precision
    covariance = np.linalg.inv(prior + X.T @ X / 0.5)
    assert_allclose(fit.covariance, covariance, atol=1e-12)
    assert_allclose(fit.weights, covariance @ X.T @ y / 0.5)
    assert fit.effective_parameters == pytest.approx(columns - np.trace(prior @ covariance))
    marginal = stats.multivariate_normal(cov=0.5 * np.eye(20) + X @ np.linalg.inv(prior) @ X.T)
    assert fit.log_marginal_likelihood == pytest.approx(marginal.logpdf(y))
    new = np.random.default_rng(1).normal(size=(3, columns))
    assert_allclose(fit.predict(new).std ** 2, 0.5 + np.diag(new @ covariance @ new.T))
    for each in (model, SparseBayes(X, y, shared=shared)):
        gradient = each.energy(fit.parameters, gradient=True)[1]
        for name, slope in numerical_gradient(each.energy, fit.parameters, gradient).items():
            assert_allclose(gradient[name], slope, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options", [{"shared": True}, {"method": "mackay"}, {"method": "sequential"}]
)
def test_the_fixed_point_is_the_optimum_of_the_equivalent_process(options, seed):
    X, y, _ = problem(seed=seed)
    fit, centred = SparseBayes(X, y, **options).fit(), X - X.mean(axis=0)
    same = GP(centred, y, k.Linear(ard="shared" not in options)).fit()
    assert fit.log_marginal_likelihood == pytest.approx(same.log_marginal_likelihood, abs=1e-4)
    ours, theirs = fit.predict(X[:5]), same.predict(centred[:5])
    assert_allclose([ours.mean, ours.std], [theirs.mean, theirs.std], atol=1e-3)
    assert fit.standard_errors["noise"] == pytest.approx(same.standard_errors["noise"], rel=0.01)
    assert fit.converged and (np.diff(fit.history) > 0).all()
    assert fit.history[-1] == fit.log_marginal_likelihood == -fit.model.energy(fit.parameters)


def test_a_shared_precision_is_bayesian_ridge():
    X, y, _ = problem(columns=20, useful=20, noise=2)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    fit, peer = SparseBayes(X, y, shared=True).fit(), BayesianRidge(tol=1e-12, **flat).fit(X, y)
    assert_allclose([*fit.weights, fit.intercept], [*peer.coef_, peer.intercept_], rtol=1e-5)
    assert_allclose(list(fit.parameters.values()), [peer.lambda_, 1 / peer.alpha_], rtol=1e-5)
    assert_allclose(fit.covariance, peer.sigma_, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("rows", "columns"), [(300, 60), (60, 200), (100, 2000)])
def test_a_sparse_truth_is_recovered_with_honest_noise(rows, columns, seed):
    X, y, weights = problem(rows, columns, 8, seed=seed)
    units = np.geomspace(1e-6, 1e6, columns)
    fit = SparseBayes(X * units, y).fit()
    assert np.abs(fit.weights * units - weights).max() < 0.2
    # With no penalty, the likelihood's peak keeps about a third of the idle weights, all tiny.
    assert len(fit.active) < (20 if columns > rows else columns * 2 / 3)
    assert 0.18 < fit.parameters["noise"] ** 0.5 < 0.4


@pytest.mark.parametrize(
    ("rows", "columns", "useful", "draws"), [(10, 200, 3, 10), (30, 200, 6, 10), (12, 5, 3, 40)]
)
def test_intervals_allow_for_the_choice_of_weights(rows, columns, useful, draws):
    covered = []
    for seed in range(draws):
        X, y, _ = problem(rows + 200, columns, useful, 1.0, seed)
        low, high = SparseBayes(X[:rows], y[:rows]).fit().predict(X[rows:]).interval(0.95)
        covered.append((low < y[rows:]) & (y[rows:] < high))
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize(("rows", "columns", "draws"), [(10, 1, 20), (40, 3, 6)])
def test_intervals_allow_for_the_choice_of_relevance_vectors(rows, columns, draws):
    covered = []
    for rng in map(np.random.default_rng, range(draws)):
        X = rng.uniform(-3, 3, (rows + 200, columns))
        y = np.sinc(X).sum(axis=1) + 0.1 * rng.normal(size=len(X))
        low, high = SparseBayes(X[:rows], y[:rows], k.RBF()).fit().predict(X[rows:]).interval(0.95)
        covered.append((low < y[rows:]) & (y[rows:] < high))
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize("rows", [1, 2, 3, 20])
def test_the_mean_alone_and_no_queries(rows):
    X, y, _ = problem(rows)
    fit = SparseBayes(X, np.c_[y, -y], np.tanh).fit()
    assert_allclose(fit.predict_mean(X), fit.predict(X).mean)
    assert np.isfinite(fit.predict(X).std).all()
    assert fit.predict(X[:0]).std.shape == (0, 2)


@pytest.mark.parametrize(
    "options", [{"shared": True}, {"method": "mackay"}, {"method": "sequential"}]
)
@pytest.mark.parametrize("noise", [0.3, 0])
def test_collinear_and_constant_columns(options, noise):
    X, y, weights = problem(noise=noise)
    wide = np.c_[X, X[:, 0], X[:, 1] + X[:, 2], np.full(80, 7.0), np.zeros(80)]
    fit = SparseBayes(wide, y, **options).fit()
    assert rms(fit.predict(wide).mean - 4 - X @ weights) < noise / 2 + 1e-5
    assert_allclose(fit.weights[-2:], 0, atol=1e-9)


def test_a_shared_precision_with_more_columns_than_rows_keeps_its_noise():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(400, 3))
    X = hidden @ rng.normal(size=(3, 100)) + 0.05 * rng.normal(size=(400, 100))
    y = hidden.sum(axis=1) + rng.normal(size=400)
    prediction = SparseBayes(X[:40], y[:40], shared=True).fit().predict(X[40:])
    assert 0.7 < rms((prediction.mean - y[40:]) / prediction.std) < 1.4


@pytest.mark.parametrize("shared", [False, True])
def test_each_output_has_its_own_precision_and_noise(shared):
    X, y, _ = problem()
    Y = np.c_[y, 1e3 * (X[:, 5] + y[::-1])]
    fit, alone = (
        SparseBayes(X, Y, shared=shared).fit(),
        [SparseBayes(X, y, shared=shared).fit() for y in Y.T],
    )
    for name in ("precision", "noise"):
        assert_allclose(fit.parameters[name], [each.parameters[name] for each in alone])
    assert_allclose(fit.predict(X).std.T, [each.predict(X).std for each in alone])
    assert fit.weights.shape == (2, 6) and "y1: noise" in str(fit)


@pytest.mark.parametrize("unit", [1, 1e5])
def test_the_relevance_vector_machine_finds_its_own_width(unit):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-10, 10, 800), np.linspace(-9, 9, 200)
    fit = SparseBayes(x * unit, np.sinc(x / 2) + 0.1 * rng.normal(size=800), k.RBF()).fit()
    assert rms(fit.predict(new * unit).mean - np.sinc(new / 2)) < 0.025
    assert len(fit.active) < 25 and (np.diff(fit.history) > 0).all()
    assert fit.parameters["noise"] == pytest.approx(0.01, rel=0.15)


def test_threads_share_a_fit():
    X, y, _ = problem(40, 30)
    model = SparseBayes(X, y)
    with ThreadPoolExecutor(4) as pool:
        for each in pool.map(model.fit().predict, [X] * 4):
            assert_allclose(each.std, model.fit().predict(X).std, rtol=1e-12)


def test_a_basis_function_and_names():
    X, y, _ = problem()
    powers = SparseBayes(X[:, 0], y, lambda X: X ** np.arange(1, 5)).fit()
    assert_allclose(powers.weights, SparseBayes(X[:, :1] ** np.arange(1, 5), y).fit().weights)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    fit = SparseBayes(frame, y).fit()
    assert "weight[b]" in str(fit)
    assert_allclose(fit.predict(frame.iloc[:, ::-1]).mean, fit.predict(X).mean)


def test_fixed_values_and_priors_are_kept():
    X, y, _ = problem()
    assert SparseBayes(X, y, noise=Parameter(2.0, fixed=True)).fit().parameters["noise"] == 2
    assert SparseBayes(X, y, noise=Parameter(bounds=(1, None))).fit().parameters[
        "noise"
    ] == pytest.approx(1)
    prior = {"shared": True, "noise": Parameter(prior=stats.lognorm(0.1))}
    same = GP(X - X.mean(axis=0), y, k.Linear(ard=False), noise=prior["noise"]).fit()
    assert SparseBayes(X, y, **prior).fit().energy == pytest.approx(same.energy, abs=1e-4)


def test_evidence_matches_quadrature():
    X, y, _ = problem()
    precision = Parameter(prior=stats.lognorm(1.0))
    model = SparseBayes(X, y, shared=True, precision=precision, noise=Parameter(0.1, fixed=True))
    logs, result = np.linspace(-5, 4, 300), model.evidence()
    heights = [log - model.energy({"precision": np.exp(log)}) for log in logs]
    assert (
        abs(result.log_evidence - special.logsumexp(heights, b=logs[1] - logs[0]))
        < 3 * result.error
    )
    assert rms(result.predict(X).mean - y) < 0.35
    assert compare({"all": SparseBayes(X, y), "one": SparseBayes(X[:, 0], y)}).best == "all"


@pytest.mark.parametrize(
    "y", [np.full(30, 2.5), np.zeros(30), np.random.default_rng(0).normal(size=30)]
)
@pytest.mark.parametrize("options", [{"shared": True}, {}, {"basis": k.RBF()}])
def test_nothing_to_find(y, options):
    fit = SparseBayes(problem(30)[0], y, **options).fit()
    assert abs(fit.predict(np.zeros(6)).mean[0] - y.mean()) <= y.std() + 1e-9
    assert "Weights kept" in str(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": True, "method": "sequential"}, "Drop shared"),
        ({"penalty": -1}, "penalty"),
        ({"basis": lambda X: X[:3]}, "3 rows"),
        ({"basis": k.RBF}, "RBF\\(\\)"),
        ({"precision": [1, 2]}, "shape"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SparseBayes(*problem()[:2], **options)


@pytest.mark.parametrize(
    ("options", "starts"), [({}, 3), ({"noise": Parameter(bounds=(1e-6, 10))}, None)]
)
def test_further_starts_and_bounds_keep_the_penalty(options, starts):
    fit = SparseBayes(*problem(60, 200)[:2], **options).fit(starts=starts)
    assert len(fit.active) < 10 and fit.parameters["noise"] > 0.04


@pytest.mark.parametrize("unit", [1e3, 1e6])
def test_a_shared_precision_is_not_misled_by_one_large_column(unit):
    X, y, _ = problem()
    X[:, 5] *= unit
    assert rms(SparseBayes(X, y, shared=True).fit().predict(X).mean - y) < 0.35
