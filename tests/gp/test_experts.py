import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from gpevidence import GP, Experts, Mean, Parameter, load, save
from gpevidence.gp.experts.expert import _SharedGP
from gpevidence.kernels import RBF
from tests.support import noisy_surface, numerical_gradient, reference_data

rng = np.random.default_rng(0)
x, errors, upper = rng.random(200), 0.05 * rng.normal(size=200), rng.random(200) < 0.5
STEP, BRANCHES = np.sin(4 * x) + (x > 0.37) + errors, np.sin(4 * x) + upper + errors


def test_one_expert_is_a_gaussian_process():
    X, y = noisy_surface()
    fit, same = Experts(X, y, 1).fit(), GP(X, y).fit()
    assert fit.log_likelihood == pytest.approx(same.log_likelihood, abs=1e-5)
    ours, theirs = fit.predict(X + 0.1), same.predict(X + 0.1)
    assert_allclose(
        [ours.mean, ours.std, *ours.interval()],
        [theirs.mean, theirs.std, *theirs.interval()],
        atol=1e-3,
    )
    assert fit.kind == "exact"


def test_shares_temper_the_density_of_each_row():
    """With a nearly constant function, the integral over it is in one dimension."""
    y, shares = errors[:6] * 10, np.array([1, 0.9, 0.5, 0.2, 0.05, 0.7])
    model = _SharedGP(0.0, x[:6], y, RBF(1e6, 2.0), noise=0.3, mean="zero", weights=shares)

    def integrand(f):
        return stats.norm(0, 2**0.5).pdf(f) * np.prod(stats.norm(f, 0.3**0.5).pdf(y) ** shares)

    assert -model.energy() == pytest.approx(np.log(integrate.quad(integrand, -9, 9)[0]))
    slope = numerical_gradient(model.energy, {"noise": 0.3}, ["noise"])["noise"]
    assert model.energy(gradient=True)[1]["noise"] == pytest.approx(slope)


def test_the_objective_is_below_the_sum_over_all_assignments():
    fit = Experts(x[:14], STEP[:14] * 3, 2, RBF(Parameter(0.5, fixed=True))).fit()
    t, y, labels = x[:14], STEP[:14] * 3, np.array(list(product((0, 1), repeat=14)))
    assert len(fit.experts) == 2
    terms = np.log(fit.gate(t)[np.arange(14), labels]).sum(axis=1)
    labels, terms = labels[terms > -40], terms[terms > -40]
    for number, expert in enumerate(fit.experts):
        # Another expert's rows are given a residual of 0 and a density of 1.
        own, values = labels == number, expert.parameters
        K = expert.kernel(t) + values["noise"] * np.eye(14)
        K = np.where(own[:, None] & own[..., None], K, np.eye(14) / (2 * np.pi))
        residual = (y - values["mean.constant"]) * own
        misfit = np.vecdot(residual, np.linalg.solve(K, residual[..., None])[..., 0])
        terms -= (misfit + np.linalg.slogdet(2 * np.pi * K)[1]) / 2
    assert 0 <= special.logsumexp(terms) - fit.log_likelihood < 1
    assert "Lower bound" in str(fit)


@pytest.mark.parametrize("experts", [2, "auto"])
def test_two_branches_give_two_peaks(experts):
    fit = Experts(x, BRANCHES, experts).fit()
    grid = np.sin(2) + np.linspace(-1, 2, 3001)
    density = np.exp(fit.predict(np.full(3001, 0.5)).log_density(grid))
    assert min(density[1000], density[2000]) > 2 > 1e6 * density[1500]

    p, below = fit.predict([0.5]), integrate.cumulative_simpson(density, x=grid, initial=0)
    mean = integrate.simpson(density * grid, x=grid)
    assert_allclose(
        [p.mean[0], p.std[0] ** 2], [mean, integrate.simpson(density * (grid - mean) ** 2, x=grid)]
    )
    levels = [0.001, 0.3, 0.7, 0.99]
    assert_allclose(np.interp(p.quantile(levels)[:, 0], grid, below), levels, atol=1e-4)
    assert stats.kstest(p.sample(2000)[:, 0], lambda y: np.interp(y, grid, below)).pvalue > 0.01
    assert_allclose(p.weights, [[0.5, 0.5]], atol=0.1)


@pytest.mark.parametrize("gate", ["softmax", "gaussian"])
def test_a_step_is_not_smeared(gate):
    fit, near = Experts(x, STEP, 2, gate=gate).fit(), np.array([0.33, 0.35, 0.39, 0.41])
    assert_allclose(fit.predict(near).median, np.sin(4 * near) + (near > 0.37), atol=0.05)
    assert len(set(fit.responsibilities[x < 0.37].argmax(axis=1))) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_small_step_on_a_slope_is_found(seed):
    """Against the slope, it leaves rows of the same y close by on both sides."""
    rng = np.random.default_rng(seed)
    t, edge = rng.random(120), rng.uniform(0.55, 0.85)
    y = np.sin(4 * t) + 0.4 * (t > edge) + 0.04 * rng.normal(size=120)
    owners = Experts(t, y, 2).fit().responsibilities.argmax(axis=1)
    assert np.mean(owners == (t > edge)) in (0, 1)


def test_a_gaussian_gate_encloses_a_region():
    X = rng.uniform(-1, 1, (300, 2))
    fit = Experts(
        X, 3.0 * (np.hypot(*X.T) < 0.6) + rng.normal(0, 0.1, 300), 2, "linear", gate="gaussian"
    ).fit()
    assert_allclose(
        fit.predict([[0, 0], [0.9, 0], [-0.9, 0], [0, 0.9]]).mean, [3, 0, 0, 0], atol=0.1
    )


@pytest.mark.parametrize("experts", [2, "auto"])
def test_crossing_lines(experts):
    y = np.where(upper, x - 0.5, 0.5 - x) + errors
    fit = Experts(x, y, experts, "linear").fit()
    assert_allclose(sorted(e.parameters["slope"] for e in fit.experts), [-1, 1], atol=0.05)
    lines = [e.parameters for e in fit.experts]
    densities = [
        stats.norm(v["intercept"] + v["slope"] * x, v["noise"] ** 0.5).pdf(y) for v in lines
    ]
    assert fit.log_likelihood == pytest.approx(
        np.log(np.sum(fit.gate(x).T * densities, axis=0)).sum()
    )


def test_three_crossing_lines_are_found_every_time():
    for rng in map(np.random.default_rng, range(8)):
        t, slopes = rng.uniform(-0.5, 0.5, 120), rng.integers(-1, 2, 120)
        fit = Experts(t, slopes * t + 0.04 * rng.normal(size=120), 3, "linear").fit()
        assert_allclose(sorted(e.parameters["slope"] for e in fit.experts), [-1, 0, 1], atol=0.1)


def test_an_interrupt_stops_em():
    calls = []

    def level(X, height):
        calls.append(height)
        if len(calls) == 30:
            raise KeyboardInterrupt
        return height + 0 * X

    with pytest.raises(KeyboardInterrupt):
        Experts(x[:40], STEP[:40], 2, mean=Mean(level, height=0.5)).fit()
    assert len(calls) == 30


def test_a_line_beside_a_process():
    y = np.where(x < 0.5, 2 * x, 3 + np.sin(20 * x)) + errors
    line, _ = Experts(x, y, kernel=["linear", RBF()]).fit().experts
    assert line.parameters["slope"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_no_step_lowers_the_objective(seed, monkeypatch):
    """Every step that is proposed, and not only those that the loop takes."""
    from gpevidence.gp.experts.em import Problem

    step, gains = Problem.step, []

    def watched(self, mixture, bold=False):
        moved = step(self, mixture)
        gains.append(moved.objective - mixture.objective)
        return moved

    monkeypatch.setattr(Problem, "step", watched)
    X, y = noisy_surface(seed, 90)
    fit = Experts(
        X, y + X[:, 0] * np.random.default_rng(seed).normal(size=90), 3, [None, "linear"][seed % 2]
    ).fit(starts=2)
    assert len(gains) > 5 and min(gains) > -1e-3
    assert (np.diff(fit.history) > 0).all()


def test_experts_with_too_few_rows_are_removed():
    y = STEP[:30].copy()
    y[:2] = 50
    fit = Experts(x[:30], y, 10).fit()
    assert len(fit.experts) < 6 and fit.responsibilities.sum(axis=0).min() >= 5
    assert "removed" in str(fit)


def test_auto_leaves_a_smooth_function_to_one():
    assert len(Experts(x, np.sin(9 * x) + errors).fit().experts) == 1


def test_many_rows_go_by_way_of_a_subsample():
    t = rng.random(1500)
    fit = Experts(t, np.sin(4 * t) + (t > 0.37) + rng.normal(0, 0.05, 1500), 3).fit(starts=2)
    assert sum(len(expert.model.y) for expert in fit.experts) < 2000
    assert_allclose(
        fit.predict([0.36, 0.38]).median, np.sin([1.44, 1.52]) + np.arange(2), atol=0.03
    )


def test_many_experts_share_few_of_many_rows():
    X = np.random.default_rng(0).random((1200, 2))
    y = np.sin(9 * X[:, 0] * X[:, 1]) + np.resize(errors, 1200)
    fit = Experts(X, y, 8).fit(starts=1)
    assert sum(len(expert.model.y) for expert in fit.experts) < 1.5 * 1200


def test_one_row_keeps_one_expert():
    assert len(Experts([1.0], [2.0], kernel=["linear", None]).fit().experts) == 1


def test_workers_frames_and_pickles_change_nothing():
    frame = pd.DataFrame({"t": x, "other": x[::-1]})
    model = Experts(frame, STEP, 2, RBF(columns="t"))
    with parallel_config(backend="threading", n_jobs=2):
        together = pickle.loads(pickle.dumps(model.fit(starts=1)))
    assert_allclose(
        together.predict(frame[["other", "t"]]).std, model.fit(starts=1).predict(frame).std
    )
    with ThreadPoolExecutor(4) as pool:
        stds = list(pool.map(lambda first: together.predict(frame[first:]).std[-9:], range(16)))
    assert_allclose(stds, [stds[0]] * 16)


def test_em_on_many_rows_goes_on_while_it_gains():
    t, normals = np.random.default_rng(2).random(8000), np.random.default_rng(3).normal(size=8000)
    y = t + (0.02 + t**2) * normals

    def energy(values):
        intercept, slope, log_std, offset, tilt = values.reshape(5, 4, 1)
        gates = special.log_softmax(10 * (offset + tilt * t), axis=0)
        z = (y - intercept - slope * t) * np.exp(-log_std)
        joint = gates - z**2 / 2 - log_std - np.log(2 * np.pi) / 2
        shares = special.softmax(joint, axis=0)
        pull, push = shares * z * np.exp(-log_std), 10 * (shares - np.exp(gates))
        slopes = np.mean([pull, pull * t, shares * (z**2 - 1), push, push * t], axis=2)
        return -special.logsumexp(joint, axis=0).mean(), -slopes.ravel()

    start = np.r_[np.zeros(4), np.ones(4), np.arange(-3, 1), np.zeros(8)]
    peak = -optimize.minimize(energy, start, jac=True, tol=1e-4).fun
    fit = Experts(t, y, 4, "linear").fit(starts=2)
    assert fit.log_likelihood / 8000 == pytest.approx(peak, abs=0.005)
    assert "EM converged." in str(fit)


@pytest.mark.parametrize("kernel", [None, "linear"])
def test_a_gate_divides_by_category(kernel, tmp_path):
    X = pd.DataFrame({"x": x[:90], "site": list("abc") * 30})
    y = np.where(X.site == "b", 10 * errors[:90], X.x + (X.site == "c") + 0.2 * errors[:90])
    fit, new = Experts(X, y, 2, kernel).fit(), pd.DataFrame({"x": 0.5, "site": list("abcz")})
    p = fit.predict(new)
    assert_allclose(p.median[[0, 2]], [0.5, 1.5], atol=0.01)
    assert p.std[1] == pytest.approx(0.5, rel=0.3) and max(p.std[[0, 2]]) < 0.1
    save(fit, tmp_path / "fit.gpe")
    assert_allclose(load(tmp_path / "fit.gpe").predict(new).std, p.std, equal_nan=False)
    with pytest.raises(ValueError, match="an offset for each 'site'"):
        Experts(X, y, mean="linear")


@pytest.mark.parametrize("levels", [2, 3])
def test_plateaus_are_given_no_noise(levels):
    p = Experts(x[:90], np.floor(levels * x[:90]), levels).fit().predict([0.05, 0.95])
    assert_allclose([p.mean, p.std], [[0, levels - 1], [0, 0]], atol=0.01)


def test_zeros_and_ones_have_a_coins_variance():
    y = np.random.default_rng(1).random(200) < special.expit(6 * x - 3)
    p = Experts(x, 1.0 * y, 2, "linear").fit().predict([0.1, 0.5, 0.9])
    assert_allclose(p.mean, special.expit([-2.4, 0, 2.4]), atol=0.1)
    assert_allclose(p.std**2, p.mean * (1 - p.mean), atol=1e-4)


def test_mcycle_is_predicted_better_than_by_one_process():
    (t, y), gains = reference_data("mcycle").T, []
    for held in np.random.default_rng(0).permutation(133) % 10 == np.arange(10)[:, None]:
        fits = Experts(t[~held], y[~held], 2).fit(), GP(t[~held], y[~held]).fit()
        gains.extend(np.subtract(*(fit.predict(t[held]).log_density(y[held]) for fit in fits)))
    assert np.mean(gains) > 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"experts": 0}, "experts"),
        ({"experts": 3, "kernel": [RBF(), RBF()]}, "one for each"),
        ({"kernel": "rbf"}, "linear"),
        ({"gate": "tree"}, "softmax"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        Experts(x, STEP, **options)


@pytest.mark.parametrize(("experts", "kernel"), [("auto", None), (6, None), (6, "linear")])
def test_no_expert_collapses_onto_one_count(experts, kernel):
    counts = np.random.default_rng(1).poisson(np.exp(np.sin(6 * x[:100])))
    fit = Experts(x[:100], counts, experts, kernel).fit(starts=2)
    assert min(expert.parameters["noise"] for expert in fit.experts) > 0.99 / 12
