"""The approximate solvers through `GP`, and the default's choice between them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from gpevidence import GP, Experts, GPRegressor, Inducing, Mean, Noise, Parameter, Vecchia, compare
from gpevidence import kernels as k
from tests.support import noisy_surface, rms, surface

COMPLETE = [Vecchia(60), Inducing(60)]


def field(rows, lengthscale, noise, columns=2, seed=0):
    """A draw of a Matérn-3/2 process, by random Fourier features."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, columns))
    waves = rng.normal(size=(columns, 400)) / np.sqrt(rng.chisquare(3, 400) / 3) / lengthscale
    f = np.cos(X @ waves + rng.uniform(0, 2 * np.pi, 400)).sum(axis=1) / np.sqrt(200)
    return X, f + noise * rng.normal(size=rows)


def ramp(X, height):
    return height * X[:, 0] ** 2


@pytest.mark.parametrize("solver", COMPLETE, ids=repr)
@pytest.mark.parametrize(
    "options",
    [
        {"y_error": np.linspace(0, 0.2, 60), "mean": "linear"},
        {"warp": "yeojohnson", "weights": np.linspace(0.5, 2, 60)},
        {"mean": Mean(ramp, height=1.0), "noise": Noise(by=2)},
    ],
    ids=["errors", "warp", "function"],
)
def test_with_every_row_a_whole_fit_equals_dense(solver, options):
    X, y = noisy_surface(rows=60)
    X, new = np.c_[X, np.arange(60) % 2], np.c_[noisy_surface(1, 9)[0], np.zeros(9)]
    X[:4] = X[4:8]  # repeated inputs
    kernel = k.Matern52(columns=[0, 1], name="smooth") + k.Linear(columns=1)
    dense = GP(X, y, kernel, **options).fit()
    model = GP(X, y, kernel, solver=solver, **options)
    assert model.fit().log_likelihood == pytest.approx(dense.log_likelihood, abs=2e-3)

    def results(fit):
        p = fit.predict(new, gradient=True)
        part, grown = fit.predict(new, component="smooth"), fit.update(new[:2], [0.0, 1.0])
        yield from (p.mean, p.std, p.mean_gradient, p.std_gradient, part.mean, part.std)
        yield from (fit.loo().mean, fit.loo(np.arange(60) % 7).std, fit.predict_mean(new))
        yield fit.predict(np.zeros((0, 3))).mean
        assert np.isfinite(grown.log_likelihood)

    ours = pickle.loads(pickle.dumps(model.condition(dense.parameters)))
    for got, expected in zip(results(ours), results(dense), strict=True):
        assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("solver", ["vecchia", Inducing(150)], ids=str)
def test_they_come_close_to_the_exact_fit_and_say_how_close(solver):
    X, y = noisy_surface(rows=700)
    exact, fit = GP(X, y).fit(), GP(X, y, solver=solver).fit()
    new = noisy_surface(1, 200)[0]
    ours, theirs = fit.predict(new), exact.predict(new)
    assert fit.converged and fit.model.energy(fit.parameters) == pytest.approx(fit.energy)
    assert rms((ours.mean - theirs.mean) / theirs.std) < 0.1
    assert_allclose(ours.std, theirs.std, rtol=0.04)
    assert fit.parameters["noise"] == pytest.approx(exact.parameters["noise"], rel=0.03)
    assert fit.standard_errors["noise"] == pytest.approx(exact.standard_errors["noise"], rel=0.05)
    assert f"{fit.solver} solver ({fit.kind})" in str(fit) and "nats" in str(fit)
    paths = fit.sample(new, 400)
    assert_allclose(paths.std(axis=0) / ours.latent_std, 1, atol=0.35)
    assert np.linalg.eigvalsh(fit.predict(new, covariance=True).latent_covariance)[0] > -1e-10


def test_vecchia_matches_the_exact_prediction_deep_inside_a_gap():
    X, y = field(2500, 0.15, 0.05)
    gap = np.linalg.norm(X - 0.5, axis=1) < 0.25
    kernel, options = k.Matern32(0.15, 1.0), {"noise": 0.05**2}
    exact, ours = (
        GP(X[~gap], y[~gap], kernel, solver=solver, **options).condition().predict(X[gap])
        for solver in ("dense", Vecchia(20))
    )
    assert (ours.std > 0.999 * exact.std).all() and np.mean(ours.std / exact.std) < 1.05
    assert rms((ours.mean - exact.mean) / exact.std) < 0.35


def test_neighbours_follow_the_lengthscales_and_not_the_units():
    X, y = field(800, 0.1, 0.02, columns=1)
    X = np.c_[X, np.random.default_rng(0).random((800, 3))]
    exact, fit = GP(X, y).fit(), GP(X, y, solver=Vecchia(15)).fit()
    assert fit.log_likelihood > exact.log_likelihood - 15
    moved = GP(X * [1e-3, 1e4, 1, 5] + 7, 100 * y, solver=Vecchia(15)).fit()
    assert moved.log_likelihood + 800 * np.log(100) == pytest.approx(fit.log_likelihood, abs=0.05)


@pytest.mark.parametrize("solver", ["vecchia", "inducing"])
def test_maps_cycles_and_categories(solver):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lon": rng.uniform(150, 210, 400), "lat": rng.uniform(40, 80, 400)})
    X["lon"] -= 360 * (X.lon > 180)
    X["t"], X["site"] = rng.uniform(0, 30, 400), rng.choice(list("abc"), 400)
    y = np.sin(X.lat / 9) + np.sin(2 * np.pi * X.t) + (X.site == "a") + rng.normal(0, 0.1, 400)
    kernel = k.Matern52(3000.0, columns=["lon", "lat"], metric="lonlat") + k.Periodic(
        1.0, columns="t"
    )
    kernel = kernel + k.Categorical(0.5, columns="site")
    exact, ours = (GP(X, y, kernel, noise=0.01, solver=s).condition() for s in ("dense", solver))
    assert ours.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.2 * 400)
    assert rms(ours.predict(X).mean - exact.predict(X).mean) < 0.04


def test_vecchia_interpolates_data_without_noise():
    X, new = np.random.default_rng(0).random((2, 1500, 2))
    fit = GP(X, surface(X), k.RBF(), noise=0, solver="vecchia").fit()
    assert rms(fit.predict(new).mean - surface(new)) < 1e-4
    with pytest.raises(ValueError, match="need some noise"):
        GP(X, surface(X), noise=0, solver="inducing")


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr("gpevidence.solvers.MOST_ROWS_EXACT", 200)
    monkeypatch.setattr("gpevidence.solvers.automatic._MOST_POINTS", 200)


@pytest.mark.parametrize(
    ("data", "solver", "words"),
    [
        (lambda: noisy_surface(rows=3000, noise=0.5), "inducing", "lower bound"),
        (lambda: field(3000, 0.03, 0.02), "vecchia", "Twice as many"),
        (lambda: field(1500, 2.0, 0.01, columns=8), "dense", "were learnt on Vecchia's"),
    ],
    ids=["smooth", "rough", "many columns"],
)
def test_the_default_takes_what_suits_the_data(small_machine, data, solver, words):
    X, y = data()
    fit = GP(X, y).fit()
    assert fit.solver == solver and words in " ".join(str(fit).split())
    exact = GP(X, y, solver="dense").condition(fit.parameters)
    assert fit.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.005 * len(y))
    assert fit.model.condition(fit.parameters).log_likelihood == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    ("solver", "weak"),
    [
        ("auto", lambda a, b, c: 0.06 * np.sin(25 * b)),
        (Vecchia(20), lambda a, b, c: 0.12 * np.sin(7 * b)),
        (Inducing(200), lambda a, b, c: 0.12 * np.sin(7 * b) * np.sin(6 * c)),
        (Inducing(100), lambda a, b, c: 0.06 * np.sin(60 * a)),
    ],
    ids=["another column", "on neighbours", "two together", "finer in the same column"],
)
def test_an_effect_too_weak_for_a_sample_to_show_is_found(solver, weak):
    rng = np.random.default_rng(0)
    X, new = rng.random((12_000, 3)), rng.random((1000, 3))
    y = np.sin(4 * X[:, 0]) + weak(*X.T) + 0.3 * rng.normal(size=len(X))
    p = GP(X, y, solver=solver).fit().predict(new)
    errors = p.mean - np.sin(4 * new[:, 0]) - weak(*new.T)
    assert rms(errors) < 0.6 * rms(weak(*new.T)) and np.mean(abs(errors) < 2 * p.latent_std) > 0.85


def test_an_exact_search_finds_a_weak_effect_too():
    rng = np.random.default_rng(0)
    X = rng.random((1500, 3))
    y = np.sin(4 * X[:, 0]) + 0.15 * np.sin(25 * X[:, 1]) + 0.3 * rng.normal(size=1500)
    told = GP(X, y, k.Matern52([1.0, 0.2, 100.0], 1.0), noise=0.09).fit(starts=1)
    assert GP(X, y).fit().log_likelihood > told.log_likelihood - 0.5


def test_an_exact_search_of_a_smooth_function_starts_at_its_peak(monkeypatch):
    X, y = noisy_surface(rows=900, noise=0.5)
    fit = GP(X, y).fit()
    monkeypatch.setattr("gpevidence.gp.plan._FEWEST_ROWS_POLISHED", 1000)
    usual = GP(X, y).fit()
    first, _ = fit._search.paths[-1][0][0]
    assert fit.kind == "exact" and first == pytest.approx(usual.energy, abs=0.1)
    assert fit.energy == pytest.approx(usual.energy, abs=0.03)


def test_the_default_evidence_has_the_exact_height_at_vecchias_peak(small_machine):
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = np.sin(9 * X[:, 0]) + np.cos(14 * X[:, 1]) + 0.1 * rng.normal(size=300)
    first, second = (
        k.RBF(*(Parameter(v, fixed=True) for v in (0.2, 1)), columns=c) for c in (0, 1)
    )
    models = [GP(X, y, first + second, mean="zero", solver=s) for s in ("auto", "vecchia", "dense")]
    ours, plain, exact = (model.evidence("laplace") for model in models)
    peak = models[1].fit()
    loss = peak.energy - models[2].energy(peak.parameters)
    assert ours.kind == "approximate" and loss > 5
    assert "is approximate" in str(ours) and "approximate" not in str(exact)
    assert ours.log_evidence == pytest.approx(plain.log_evidence + loss, abs=1e-4)
    assert ours.log_evidence == pytest.approx(exact.log_evidence, abs=0.1 * loss)


def test_rivals_share_one_approximation_and_never_a_bound(small_machine, monkeypatch):
    monkeypatch.setattr("gpevidence.solvers.automatic._MOST_ROWS_FACTORISED", 200)
    for name in ("_FEWEST_FOR_MANY_CALLS", "_FEWEST_ROWS_FILTERED"):
        monkeypatch.setattr(f"gpevidence.solvers.{name}", 100)
    X, y = field(220, 0.1, 0.1, columns=1)
    rivals = {"markov": GP(X, y, k.Matern32()), "smooth": GP(X, y, k.RBF())}
    result, exact = compare(rivals), rivals["markov"].evidence()
    assert [each.kind for each in result.evidences.values()] == ["approximate"] * 2
    assert exact.kind == "exact" and "approximate likelihood" in str(result)
    assert result["markov"].log_evidence == pytest.approx(exact.log_evidence, abs=1.0)
    bounds = compare({"a": GP(X, y, solver=Inducing(25)), "b": result["smooth"]})
    assert "No Bayes factors" in str(bounds) and "lower bound" in str(bounds["a"])


def test_estimators_and_experts_take_a_solver():
    X, y = noisy_surface(rows=200)
    assert clone(GPRegressor(solver=Vecchia(10))).fit(X, y).score(X, y) > 0.95
    fit = Experts(X, y, 2, solver=Vecchia(10)).fit(starts=1)
    assert rms(fit.predict(X).mean - surface(X)) < 0.08


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="neighbours is 0"):
        Vecchia(0)
    with pytest.raises(ValueError, match="over 1,000 neighbours"):
        Vecchia(5000)
    with pytest.raises(ValueError, match="points is"):
        Inducing(np.zeros((3, 2)))
    with pytest.raises(TypeError, match=r"Write Vecchia\(\)"):
        GP([1, 2], [1, 2], solver=Vecchia)


def test_threads_change_nothing():
    X, y = noisy_surface(rows=6000)

    def results(threads):
        with threadpool_limits(threads):
            fit = GP(X, y, solver=Vecchia(8)).condition()
            return [
                fit.energy,
                fit.model.energy(gradient=True)[1]["noise"],
                *fit.predict(X[:600]).mean,
            ]

    assert results(2) == results(1)


@pytest.mark.parametrize("kernel", [k.RBF(), k.Matern52()], ids=repr)
def test_inducing_points_fit_data_that_turn_out_to_have_no_noise(kernel):
    X = 0.1 * np.mgrid[:30, :30].reshape(2, -1).T
    fit = GP(X, np.sin(X).sum(axis=1), kernel, solver=Inducing(50)).fit()
    assert rms(fit.predict(X + 0.03).mean - np.sin(X + 0.03).sum(axis=1)) < 0.01


@pytest.mark.parametrize("solver", [Vecchia(15), Inducing(100)], ids=repr)
@pytest.mark.parametrize("groups", [3, 100])
def test_groups_left_out_in_heavy_noise_keep_their_latent_std(solver, groups):
    X, y = field(600, 0.4, 2.0)
    labels = (X[:, 0] * groups).astype(int)
    exact, ours = (
        GP(X, y, k.Matern52(0.4, 1.0), noise=4.0, solver=s).condition().loo(labels)
        for s in ("dense", solver)
    )
    # Some of the rows can say no more than all of them do.
    ratios = ours.latent_std / exact.latent_std
    assert ratios.min() > 0.95 and ratios.mean() < 1.5
    assert rms((ours.mean - exact.mean) / ours.latent_std) < 1


@pytest.mark.parametrize("solver", ["dense", Vecchia(5), Inducing(30)], ids=repr)
def test_rows_that_alone_determine_the_mean_cannot_be_left_out(solver):
    X, y = noisy_surface(rows=150)
    rows, kernel = np.arange(150), k.Matern52(0.5, 1.0, columns=[0, 1])
    for row in range(0, 150, 15):
        marked = np.column_stack([X, rows == row])
        fit = GP(marked, y, kernel, noise=0.01, mean="linear", solver=solver).condition()
        for groups in (None, rows % 5):
            with pytest.raises(ValueError, match=f"Without row {row if groups is None else ''}"):
                fit.loo(groups)
    with pytest.raises(ValueError, match="undetermined"):
        GP(X, y, solver=solver).condition().loo(np.zeros(150))


@pytest.mark.parametrize("solver", [Vecchia(5), Inducing(30)], ids=repr)
def test_several_threads_can_predict_from_one_new_fit(solver):
    model, new = GP(*noisy_surface(rows=400), solver=solver), noisy_surface(1, 300)[0]

    def results(fit):
        p = fit.predict(new, gradient=True)
        return np.hstack([p.mean, p.std_gradient[:, 0], fit.sample(new[:20])[0], fit.loo().std])

    with ThreadPoolExecutor(4) as pool:
        each = list(pool.map(results, [model.condition()] * 4))
    assert_allclose(each, [results(model.condition())] * 4, rtol=1e-12)
