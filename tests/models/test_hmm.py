"""Mixed hidden Markov models, against published fits, hmmlearn, enumeration and dense grids."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import betaln, comb, expit, gammaln, logit, logsumexp

from gpevidence import Parameter, compare
from gpevidence.models import Linear, MixedHMM
from tests.problems import switching_panel
from tests.support import numerical_gradient, reference_data

TRANSITION = np.array([[0.8, 0.2], [0.3, 0.7]])
LEVELS = {
    "gaussian": {"mean": [0.0, 2.0], "noise": [0.5, 1.2]},
    "poisson": {"rate": [1.0, 4.0]},
    "binomial": {"probability": [0.2, 0.7]},
    "categorical": {"probability": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]},
}
TINY = [[0, 2, 1, 2], [1, np.nan, 0], [2], [2, 2, np.nan, np.nan]]
X = [[0.0, 1, -1, 0.5], [2, 0, 1], [-1], [0.3, 1, 0, 0]]


@pytest.mark.parametrize(("states", "expected"), [(2, -697.697595), (3, -658.592408)])
def test_marijuana(states, expected):
    data = reference_data("marijuana")
    model = MixedHMM(data[:, :5], states, "categorical", weights=data[:, 5])
    for seed in range(3):
        fit = model.fit(seed=seed)
        assert fit.converged and fit.log_likelihood == pytest.approx(expected, abs=1e-5)
        assert np.all(np.diff(fit.parameters["probability"] @ [1, 2, 3]) > 0)


def test_sleepstudy_is_a_linear_mixed_model():
    subject, days, reaction = reference_data("sleepstudy").T
    fit = MixedHMM(
        reaction, 1, "gaussian", ["emission", "days"], units=subject, covariates={"days": days}
    ).fit()
    assert fit.log_likelihood == pytest.approx(-875.969672, abs=2e-6)
    found = [fit.parameters["mean"], *fit.parameters["slope"], fit.parameters["noise"]]
    assert found == pytest.approx([251.4051, 10.4673, 654.94], rel=1e-4)


def test_cbpp_is_a_logistic_mixed_model():
    herd, period, size, cases = reference_data("cbpp").T
    periods = pd.DataFrame({"period": period}, dtype="category")
    fit = MixedHMM(
        cases, 1, "binomial", "emission", units=herd, trials=size, covariates=periods
    ).fit()
    assert fit.log_likelihood == pytest.approx(-91.983369, abs=2e-6)
    found = [logit(fit.parameters["probability"]), *fit.parameters["slope"]]
    assert found == pytest.approx([-1.3992, -0.9914, -1.1278, -1.5795], abs=1e-3)


def test_one_normal_state_matches_statsmodels():
    from statsmodels.regression.mixed_linear_model import MixedLM

    rng = np.random.default_rng(0)
    unit, t = np.repeat(np.arange(30), 6), np.tile(np.arange(6.0), 30)
    y = 5 + rng.normal(0, 2, 30)[unit] + rng.normal(1, 1, 30)[unit] * t + rng.normal(size=180)
    design = np.c_[np.ones(180), t]
    peer = MixedLM(y, design, unit, design).fit(reml=False, method="bfgs", gtol=1e-7)
    fit = MixedHMM(y, 1, random_effects=["emission", "t"], units=unit, covariates={"t": t}).fit()
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-5)
    effects = np.transpose(list(fit.effects.values()))
    np.testing.assert_allclose(effects, list(peer.random_effects.values()), atol=2e-3)
    np.testing.assert_allclose(
        fit.effect_std["t"][0] ** 2, peer.random_effects_cov[0].iloc[1, 1], 1e-2
    )


def density(emission, p, state, y, shift):
    if emission == "gaussian":
        return stats.norm.pdf(y, p["mean"][state] + shift, np.sqrt(p["noise"][state]))
    if emission == "poisson":
        return stats.poisson.pmf(y, p["rate"][state] * np.exp(shift))
    if emission == "binomial":
        return stats.binom.pmf(y, 3, expit(logit(p["probability"][state]) + shift))
    tilted = p["probability"][state] * np.exp(np.multiply.outer(shift, np.arange(3)))
    return tilted[..., int(y)] / tilted.sum(axis=-1)


def enumerated(emission, p, effects, y, x):
    """Every path of two states, its probability at each point of a dense grid, and the grid."""
    axis = np.linspace(-7, 7, 141 if effects else 3)
    u = np.reshape(np.meshgrid(axis, axis), (2, -1))
    mass = stats.norm.pdf(u).prod(axis=0)
    rho = p.get("effect_correlation", 0)
    both = u[0], rho * u[0] + np.sqrt(1 - rho**2) * u[1]
    xi = dict(
        zip(
            effects,
            np.sqrt(p.get("effect_variance", [0]))[:, None] * both[: len(effects) or 1],
            strict=False,
        )
    )
    own = lambda name: xi.get(name, 0 * mass)  # noqa: E731
    paths, joint = list(product((0, 1), repeat=len(y))), []
    emitted = np.ones((len(y), 2, len(mass)))
    for t, k in product(np.flatnonzero(~np.isnan(y)), (0, 1)):
        shift = (p["slope"][k, 0] + own("x")) * x[t] + own("emission") + own(f"emission {k}")
        emitted[t, k] = density(emission, p, k, y[t], shift)
    for path in paths:
        each = p["initial"][path[0]] * mass / mass.sum() * emitted[range(len(y)), path].prod(axis=0)
        for t in range(1, len(y)):
            j = path[t - 1]
            leave = logit(p["transition"][j, 1 - j]) + p["transition_slope"][j, 0] * x[t]
            leave = expit(leave + own(("up", "down")[j]))
            each = each * (leave if path[t] != j else 1 - leave)
        joint.append(each)
    return np.array(paths), np.array(joint), xi


def tiny_model(emission, effects, **more):
    values = {"initial": [0.6, 0.4], "transition": TRANSITION, **LEVELS[emission]}
    values |= {"slope": [[0.3], [-0.2]], "transition_slope": [[0.5], [-0.4]]}
    values |= {"effect_variance": [1.1, 0.6][: len(effects)]} if effects else {}
    values |= {"effect_correlation": -0.4} if len(effects) == 2 else {}
    options = {"covariates": {"x": X}, "transition_covariates": {"x": X}, **more}
    options |= {"trials": 3} if emission == "binomial" else {}
    return MixedHMM(TINY, 2, emission, effects, [1, 2, 0.5, 1], **options), values


EFFECTS = [[], ["up", "down"], ["emission"], ["emission 1", "up"], ["emission", "x"]]


@pytest.mark.parametrize("effects", EFFECTS, ids=str)
@pytest.mark.parametrize("emission", LEVELS)
def test_a_tiny_panel_matches_enumeration_on_a_dense_grid(emission, effects):
    model, values = tiny_model(emission, effects)
    fit, total = model.condition(values), 0
    for unit, (y, x, weight) in enumerate(zip(TINY, X, [1, 2, 0.5, 1], strict=True)):
        paths, joint, xi = enumerated(emission, fit.parameters, effects, np.array(y, float), x)
        total += weight * np.log(joint.sum())
        joint /= joint.sum()
        in_second = joint.sum(axis=1) @ paths
        np.testing.assert_allclose(fit.state_probabilities[unit][:, 1], in_second, atol=3e-4)
        for name in effects:
            assert fit.effects[name][unit] == pytest.approx(joint.sum(axis=0) @ xi[name], abs=2e-3)
        assert list(fit.path[unit]) == list(paths[joint[:, joint.sum(axis=0).argmax()].argmax()])
    assert fit.log_likelihood == pytest.approx(total, abs=5e-4 if effects else 1e-10)

    gradient = model.energy(values, gradient=True)[1]
    for name, slope in numerical_gradient(model.energy, values, values).items():
        np.testing.assert_allclose(gradient[name], slope, atol=5e-3 if effects else 1e-7)

    rows = model._layout.draw_starts(3, np.random.default_rng(0))
    rows[0], rows[2, -1] = fit._values, 0.7
    alone = [model._exact(row).value for row in rows]
    np.testing.assert_allclose(model._exact.batch(rows), alone, rtol=1e-9)


def test_an_effect_that_could_swap_the_states_has_all_its_peaks_counted():
    rng = np.random.default_rng(0)
    y = rng.normal([[0], [1.5], [3], [-2]], 0.2, (4, 12))
    values = {"mean": [0, 3], "noise": 0.04, "effect_variance": 4.0}
    values["transition"] = [[0.95, 0.05], [0.05, 0.95]]
    grid, others = np.linspace(-8, 8, 801), {k: v for k, v in values.items() if "effect" not in k}
    total = 0
    for unit in y:
        plain = MixedHMM(unit, 2, shared="noise")
        logs = [-plain.energy(others | {"mean": [e, 3 + e]}) for e in grid]
        total += logsumexp(logs + stats.norm.logpdf(grid, 0, 2)) + np.log(grid[1] - grid[0])
    mixed = MixedHMM(y, 2, random_effects="emission", shared="noise")
    assert -mixed.energy(values) == pytest.approx(total, abs=1e-6)


def test_effects_on_the_transitions_are_recovered():
    y, truth, effects, path = switching_panel(150, 50, seed=1)
    fit = MixedHMM(y, 2, random_effects="transitions").fit()
    assert fit.converged
    for name, value in truth.items():
        assert np.all(np.abs(fit.parameters[name] - value) < 3.5 * fit.standard_errors[name]), name
    assert np.corrcoef(fit.effects["up"], effects[:, 0])[0, 1] > 0.7
    assert fit.path.shape == y.shape and np.mean(fit.path == path) > 0.9
    assert "effect_variance[down]" in str(fit)


@pytest.mark.parametrize("seed", range(4))
def test_it_matches_hmmlearn_and_finds_the_true_peak(seed):
    from hmmlearn.hmm import GaussianHMM

    rng, states = np.random.default_rng(seed), 2 + seed % 3
    peer = GaussianHMM(states, init_params="", n_iter=500, tol=1e-7, covars_prior=0)
    peer.n_features, peer.startprob_ = 1, np.full(states, 1 / states)
    peer.transmat_ = 0.7 * np.eye(states) + 0.3 * rng.dirichlet(np.full(states, 3), states)
    peer.means_ = np.cumsum(rng.uniform(1, 4, (states, 1)), axis=0)
    peer.covars_ = rng.uniform(0.3, 1.5, (states, 1))
    lengths = [1500] if seed % 2 else rng.integers(5, 60, 40)
    y = [peer.sample(length, random_state=int(rng.integers(1e9)))[0] for length in lengths]
    peer.fit(np.vstack(y), lengths)
    fit = MixedHMM(y, states).fit()
    assert fit.converged and fit.log_likelihood > peer.score(np.vstack(y), lengths) - 1e-3
    given = fit.model.condition(
        {
            "initial": peer.startprob_,
            "transition": peer.transmat_,
            "mean": peer.means_[:, 0],
            "noise": peer.covars_[:, 0, 0],
        }
    )
    score, probabilities = peer.score_samples(np.vstack(y), lengths)
    assert given.log_likelihood == pytest.approx(score, abs=1e-8)
    np.testing.assert_allclose(np.vstack(given.state_probabilities), probabilities, atol=1e-8)
    np.testing.assert_array_equal(np.hstack(given.path), peer.predict(np.vstack(y), lengths))


@pytest.mark.parametrize(
    ("emission", "shared"),
    [(each, ()) for each in LEVELS] + [("gaussian", "mean"), ("gaussian", "noise")],
)
def test_a_sweep_stands_still_at_the_optimisers_peak(emission, shared):
    from gpevidence.models.hmm.sweeps import Sweeps

    rng = np.random.default_rng(0)
    state, trials = np.cumsum(rng.random((20, 20)) < 0.2, axis=1) % 2, rng.integers(3, 6, (20, 20))
    y = rng.binomial(trials, 0.2 + 0.6 * state) + (emission == "gaussian") * rng.random((20, 20))
    y[rng.random(y.shape) < 0.1] = np.nan
    options = {"shared": shared, "trials": trials if emission == "binomial" else None}
    model = MixedHMM(y, 2, emission, weights=rng.integers(1, 4, 20), **options)
    rows = np.array([model.fit(starts=1)._values, model._layout.start])
    logs, swept = Sweeps(model._structure, model._layout, model._data.weighted)(rows)
    np.testing.assert_allclose(swept[0], rows[0], atol=1e-3)
    assert np.diff(logs) == pytest.approx(np.diff(model._exact.batch(rows)))


@pytest.mark.parametrize("first", [7_000, 41_234])
def test_a_state_that_a_long_series_visits_once_is_found_and_the_fit_converges(first):
    rng, state = np.random.default_rng(0), 1 + np.arange(60_000) // 70 % 2
    state[first : first + 60] = 0
    means, moves = np.array([-9.0, 0, 3]), np.zeros((3, 3))
    model = MixedHMM(means[state] + rng.normal(size=len(state)), 3)
    np.add.at(moves, (state[:-1], state[1:]), 1)
    truth = {"mean": means, "noise": np.ones(3), "transition": moves / moves.sum(1, keepdims=True)}
    fit = model.fit()
    assert fit.converged
    assert fit.energy < model.energy(truth)


def test_a_state_that_the_screened_part_lacks_is_found():
    rng, state = np.random.default_rng(0), np.arange(12_000) // 300 % 2
    state[5000:5600] = 2
    chances = np.array([[12, 44, 22, 19, 3], [4, 12, 4, 2, 78], [30, 2, 2, 2, 64]]) / 100
    y = (rng.random((len(state), 1)) > chances.cumsum(axis=1)[state, :-1]).sum(axis=1)
    model = MixedHMM(y, 3, "categorical")
    truth = model.energy({"probability": chances, "transition": 0.002 + 0.994 * np.eye(3)})
    assert max(model.fit(seed=seed).energy for seed in range(6)) < truth


@pytest.mark.parametrize("states", [2, 3])
@pytest.mark.parametrize("alike", [True, False])
def test_the_evidence_counts_every_labelling(states, alike):
    """With conjugate priors each path of states has a closed form, and they are summed."""
    y, trials = np.array([0, 1, 8, 9, 7, 4, 1, 0]), 9
    a = np.ones(states) if alike else np.arange(1.0, states + 1)
    paths = np.array(list(product(range(states), repeat=len(y))))
    owned = paths[:, :, None] == np.arange(states)
    logs = betaln(a + y @ owned, 1 + (trials - y) @ owned).sum(axis=1) - betaln(a, 1).sum()
    counts = np.einsum("ptj,ptk->pjk", owned[:, :-1] * 1, owned[:, 1:])
    rows = gammaln(counts + 1).sum(axis=2) - gammaln(counts.sum(axis=2) + states) + gammaln(states)
    exact = logsumexp(logs + rows.sum(axis=1)) - np.log(states) + np.log(comb(trials, y)).sum()
    prior = None if alike else Parameter(prior=stats.beta(a, 1))
    z = MixedHMM(y, states, "binomial", trials=trials, probability=prior).evidence()
    assert z.reliable and z.log_evidence == pytest.approx(exact, abs=3 * z.error)
    np.testing.assert_allclose(z.draws["transition"].sum(axis=-1), 1)


def test_evidence_chooses_the_number_of_states_and_meets_other_families():
    y = switching_panel(6, 30, seed=2, variances=(1e-9, 1e-9))[0]
    result = compare(
        {"one": MixedHMM(y, 1), "two": MixedHMM(y, 2), "flat": Linear(None, y.ravel())}
    )
    assert result.best == "two" and result["two"].reliable
    factor, error = result.log_bayes_factor("one", "flat")  # the same model and default priors
    assert abs(factor) < 3 * error + 0.01


def test_evidence_with_an_effect_matches_quadrature():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(6, 1)) + rng.normal(size=(6, 4))
    fixed = {"mean": Parameter(0.0, fixed=True), "noise": Parameter(1.0, fixed=True)}
    prior = Parameter(prior=stats.lognorm(1.0))
    z = MixedHMM(y, 1, random_effects="emission", effect_variance=prior, **fixed).evidence()
    grid = np.linspace(-7, 7, 281)
    logs = [stats.multivariate_normal.logpdf(y, cov=np.eye(4) + np.exp(g)).sum() for g in grid]
    exact = logsumexp(logs + stats.norm.logpdf(grid)) + np.log(grid[1] - grid[0])
    assert z.reliable and z.log_evidence == pytest.approx(exact, abs=0.03)


def test_every_layout_of_the_data_gives_the_same_fit():
    rng = np.random.default_rng(0)
    y = switching_panel(8, 12, seed=3)[0]
    x, group = rng.normal(size=y.shape), np.array(["a", "b"] * 4)
    y[0, 9:] = x[0, 9:] = np.nan
    wide = MixedHMM(y, covariates={"x": x, "group": group}).fit()
    long = pd.DataFrame({"y": y.T.ravel(), "x": x.T.ravel(), "group": np.tile(group, 12)})
    long["unit"] = np.tile(list("hgfedcba"), 12)
    ragged, ragged_x = ([row[~np.isnan(row)] for row in each] for each in (y, x))
    polar = pl.DataFrame(long.to_dict("list"))
    keyed = {"x": dict(enumerate(ragged_x)), "group": dict(enumerate(group))}
    models = [
        MixedHMM(long.y, units=long.unit, covariates=long[["x", "group"]]),
        MixedHMM(polar["y"], units=polar["unit"], covariates=polar["x", "group"]),
        MixedHMM(ragged, covariates={"x": ragged_x, "group": group}),
        MixedHMM(dict(enumerate(ragged)), covariates=keyed),
        MixedHMM(pd.DataFrame(y), covariates={"x": pd.DataFrame(x), "group": group}),
    ]
    fits = [model.condition(wide.parameters) for model in models]
    assert [fit.log_likelihood for fit in fits] == pytest.approx([wide.log_likelihood] * 5)
    assert models[0].units == list("hgfedcba")
    np.testing.assert_array_equal(fits[0].path, wide.path.T.ravel())
    np.testing.assert_allclose(fits[3].state_probabilities[0], wide.state_probabilities[0, :9])
    assert pickle.loads(pickle.dumps(wide)).summary() == wide.summary()


def test_weights_are_copies_and_text_is_categories():
    y = [list("aab"), ["b", None, "c", "c"], list("cab")]
    weighted, copied = MixedHMM(y, 2, "categorical", weights=[2, 1, 0]), y[:1] + y[:2]
    values = weighted.condition().parameters
    assert weighted.categories == list("abc")
    assert weighted.energy(values) == pytest.approx(
        MixedHMM(copied, 2, "categorical").energy(values)
    )


def test_weights_are_copies_in_the_default_priors_too():
    y, x = switching_panel(4, 10, seed=5)[0], np.arange(40.0).reshape(4, 10) % 7
    y[0], x[0], copies = 1e7, -50, [1, 1, 1, 2, 3]
    weighted = MixedHMM(y, weights=[0, 3, 1, 1], covariates=x)
    copied = MixedHMM(y[copies], covariates=x[copies])
    fit = weighted.fit()
    assert fit.converged and fit.path.shape == y.shape
    assert fit.log_likelihood == pytest.approx(copied.fit().log_likelihood, abs=1e-4)
    assert weighted._integrand(False).defaults() == copied._integrand(False).defaults()


def test_pandas_objects_are_matched_by_the_labels_of_the_units():
    y = switching_panel(4, 10, seed=5)[0]
    wide, x = pd.DataFrame(y, list("dbca")), pd.DataFrame(np.cos(y), list("dbca"))
    weights, age = pd.Series([1, 2, 3, 4], wide.index), pd.Series([0, 5, 2, 9], wide.index)
    plain = MixedHMM(y, weights=[1, 2, 3, 4], covariates={"x": np.cos(y), "age": [0, 5, 2, 9]})
    values = plain.condition().parameters | {"slope": [[1, 0.1], [-1, 0.2]]}
    weights, lists = weights.sort_index(), x.apply(list, axis=1).sort_index()
    long = pd.DataFrame({"x": np.cos(y).ravel(), "age": np.repeat(age.to_numpy(), 10)})
    for given, options in [
        (wide, {"covariates": {"x": x.sort_index(), "age": age.sort_index()}}),
        (wide.apply(list, axis=1), {"covariates": {"x": lists, "age": age.sort_index()}}),
        (y.ravel(), {"units": np.repeat(wide.index, 10), "covariates": long}),
    ]:
        model = MixedHMM(given, weights=weights, **options)
        assert model.units == list("dbca")
        assert model.energy(values) == pytest.approx(plain.energy(values))
    unlabelled = MixedHMM(y, weights=pd.Series([1, 2, 3, 4], [3, 1, 0, 2]))
    assert unlabelled.energy() == MixedHMM(y, weights=[1, 2, 3, 4]).energy()


def test_a_chain_that_cannot_go_back_survives_a_misleading_count():
    y, rates = np.array([1000, 1010, 3000, 990, 1005, 1000, 995, 3000, 3010]), [1000, 3000]
    fixed = {"initial": [1, 0], "transition": [[0.9, 0.1], [0, 1]]}
    model = MixedHMM(y, 2, "poisson", **{k: Parameter(v, fixed=True) for k, v in fixed.items()})
    change = np.arange(1, 10)
    paths = np.arange(9) >= change[:, None]
    logs = stats.poisson.logpmf(y, np.take(rates, paths)).sum(axis=1)
    logs += np.log(0.9) * (change - 1) + np.log(0.1) * (change < 9)
    given = model.condition({"rate": rates})
    assert given.log_likelihood == pytest.approx(logsumexp(logs))
    assert given.state_probabilities[:, 1] == pytest.approx(np.exp(logs - logsumexp(logs)) @ paths)
    assert model.fit().parameters["rate"] == pytest.approx([y[:7].mean(), y[7:].mean()], rel=1e-4)


def test_exact_zeros_are_the_limit_of_small_chances():
    model, values = tiny_model("poisson", ["up", "emission"])
    exact, near = (
        (model, values | {"initial": [1 - e, e], "transition": [[0.8, 0.2], [e, 1 - e]]})
        for e in (0, 1e-40)
    )
    (energy, slopes), (expected, wanted) = (m.energy(v, gradient=True) for m, v in (exact, near))
    assert energy == pytest.approx(expected)
    for name in ("rate", "slope", "transition_slope", "effect_variance"):
        np.testing.assert_allclose(slopes[name], wanted[name], atol=1e-7)


@pytest.mark.parametrize(
    ("rows", "wild"), [(240, [0]), (3000, [0]), (240, [-900, -700, 800, 800.5])]
)
def test_wild_outliers_get_one_state_and_leave_the_others_alone(rows, wild):
    rng = np.random.default_rng(0)
    y = 3.0 * (np.cumsum(rng.random(rows) < 0.1) % 2) + rng.normal(size=rows)
    places = 77 + 30 * np.arange(len(wild))
    y[places] = np.nan
    expected = MixedHMM(y, 2).fit().parameters["mean"]
    y[places] = 1e4 + (wild - np.mean(wild))
    fit = MixedHMM(y, 3).fit()
    assert fit.converged and fit.parameters["mean"] == pytest.approx([*expected, 1e4], abs=0.05)


@pytest.mark.parametrize("rate", [2e4, 1e9, 1e14])
def test_huge_counts_keep_their_digits(rate):
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(200) < 0.1) % 2
    y = rng.poisson(rate * (1 + state))
    fit = MixedHMM(y, 2, "poisson").fit()
    means = np.array([y[state == k].mean() for k in (0, 1)])
    assert fit.converged and np.all(np.abs(fit.parameters["rate"] - means) < 0.01 * rate**0.5)
    y = y[state == 0]
    logs = stats.poisson.logpmf(y, rate) if rate < 1e6 else stats.norm.logpdf(y, rate, rate**0.5)
    found = -MixedHMM(y, 1, "poisson").energy({"rate": rate})
    assert found == pytest.approx(logs.sum(), abs=1e-3 if rate > 1e6 else 1e-7)


def test_constant_y_is_fitted_exactly():
    fit = MixedHMM(np.full((4, 5), 7.0)).fit()
    assert fit.converged and fit.parameters["mean"] == pytest.approx(7)


def test_a_prior_on_slopes_that_start_at_zero_tells_the_states_apart():
    rng = np.random.default_rng(0)
    x, state = rng.normal(size=(30, 20)), np.zeros((30, 20), int)
    for t in range(1, 20):
        leaves = rng.random(30) < expit(-1 + x[:, t] * (2 * state[:, t - 1] - 1))
        state[:, t] = state[:, t - 1] ^ leaves
    prior = Parameter(prior=stats.norm([[1], [-1]], 1))  # so state 0 is the higher one
    y = 4 * state + rng.normal(size=x.shape)
    fit = MixedHMM(y, transition_covariates=x, transition_slope=prior).fit()
    assert fit.parameters["mean"] == pytest.approx([4, 0], abs=0.2)


def test_no_climb_for_the_evidence_ends_in_a_labelling_that_is_not_counted():
    from gpevidence.inference.peaks import Landscape
    from gpevidence.inference.progress import Progress
    from gpevidence.model.posterior import Posterior

    rng = np.random.default_rng(0)
    mean, noise = Parameter(prior=stats.norm(0, 0.3)), Parameter(prior=stats.lognorm(0.3))
    model = MixedHMM(rng.normal(size=(3, 8)), mean=mean, noise=noise)  # its peak has states alike
    target = Posterior(model._integrand(False), Progress("", False))
    with np.errstate(all="ignore"):
        for start in target.from_uniform(rng.random((20, target.size))):
            (landscape := Landscape(target)).climb(start[None])
            assert np.isfinite([peak.log_mass for peak in landscape.peaks]).tolist() == [True]


def test_the_fit_does_not_depend_on_units_or_origins():
    y = switching_panel(20, 20, seed=4)[0]
    t = np.tile(np.arange(20.0), (20, 1))
    plain = MixedHMM(y, covariates=t, transition_covariates=t).fit()
    moved = MixedHMM(1e6 + 1e-3 * y, covariates=2000 + t / 12, transition_covariates=1e9 + t).fit()
    assert moved.log_likelihood + y.size * np.log(1e-3) == pytest.approx(
        plain.log_likelihood, abs=1e-3
    )
    assert "measured from 2000" in str(moved)


def test_no_state_collapses_onto_repeated_values():
    y = np.round(np.random.default_rng(0).normal(size=300))
    assert MixedHMM(y, 3).fit().log_likelihood < 0  # whole numbers have probabilities below 1


def test_states_that_differ_in_noise_alone_are_found_and_stated_labels_are_kept():
    rng = np.random.default_rng(0)
    wild = np.cumsum(rng.random(1000) < 0.03) % 2
    y = rng.normal(size=1000) * (1 + 2 * wild)
    for options in ({}, {"shared": "mean"}):
        noises = np.sort(MixedHMM(y, **options).fit().parameters["noise"])
        assert noises == pytest.approx([1, 9], rel=0.2)
    fit = MixedHMM(y, noise=Parameter([9, 1], fixed=True)).fit()
    assert np.mean(fit.path != wild) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [[1, 2], []]}, "Unit 1 of y has no steps"),
        ({"y": [[1, 2.5]], "emission": "poisson"}, "y is 2.5 at unit 0, step 1"),
        ({"y": [0, 4], "emission": "binomial"}, "more than its trials"),
        ({"y": [np.nan]}, "no observed"),
        ({"y": [1, np.inf]}, "y is inf at row 1"),
        ({"y": list("abab")}, "holds text"),
        ({"y": [1, 2, 3], "units": [1, 2]}, "one label for each"),
        ({"y": [1, 2], "random_effects": "emission"}, "several units"),
        ({"random_effects": "slope"}, "Choose from 'transitions', 'emission'"),
        ({"random_effects": ["transitions", "emission"]}, "one or two"),
        ({"random_effects": ["up", "0->1"]}, "same effect twice"),
        ({"covariates": {"x": [1, 2, 3]}}, "has 3 rows"),
        ({"covariates": {"x": [[1, np.nan], [2, 3]]}}, "missing at unit 0, step 1"),
        ({"covariates": {"x": [1, 1]}}, "never changes"),
        ({"y": [1, 2, 3], "units": ["a", None, "b"]}, "units is missing at row 1"),
        ({"weights": {0: 1}}, "lacks the unit 1"),
        ({"y": [[1, 2], [np.nan]], "weights": [0, 1]}, "zero for every unit with data"),
        ({"weights": [1]}, "each of the 2 units"),
        ({"rate": 1.0}, "has no 'rate'"),
        ({"transition": [[0.5, 0.1], [0.5, 0.5]]}, "sum to 1"),
        ({"shared": ["mean", "noise"]}, "states are alike"),
        ({"states": 500}, "The most is"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MixedHMM(**{"y": [[1, 2], [3, 5]]} | arguments)
