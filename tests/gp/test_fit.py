import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from threadpoolctl import threadpool_info

from gpevidence import GP, Parameter
from gpevidence import kernels as k
from tests.support import noisy_surface, numerical_gradient, random_kernel, rms


def gain_left(model, fit):
    """What SciPy's Nelder–Mead, knowing nothing of our optimiser, can still gain."""
    names = list(fit.standard_errors)
    sizes = np.cumsum([np.size(fit.parameters[name]) for name in names])

    def energy(logs):
        parts = zip(names, np.split(np.exp(logs), sizes[:-1]), strict=True)
        return model.energy({name: fit.parameters[name] * part for name, part in parts})

    simplex = np.vstack([np.zeros(sizes[-1]), 0.05 * np.eye(sizes[-1])])
    options = {"initial_simplex": simplex, "maxfev": 400}
    return (
        fit.energy
        - optimize.minimize(energy, simplex[0], method="Nelder-Mead", options=options).fun
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mean": "zero"},
        {"mean": "linear", "kernel": k.RBF(ard=False)},
        {"noise": Parameter(0.05, fixed=True)},
        {"y_error": 0.05},
        {"weights": np.linspace(0.5, 2, 50)},
        {"noise": Parameter(prior=stats.lognorm(0.3, scale=0.1))},
        {"mean": Parameter(prior=stats.norm(3, 0.5))},
        {"kernel": k.Matern32(variance=Parameter(prior=stats.gamma(20, scale=0.1)))},
        {"kernel": k.RBF(tie := Parameter(), columns=0) + k.Matern32(tie, columns=1)},
    ],
    ids=lambda options: ",".join(options),
)
def test_fit_minimises_the_energy(options):
    model = GP(*noisy_surface(), **options)
    fit = model.fit()
    assert fit.converged
    assert fit.energy == pytest.approx(model.energy(fit.parameters), abs=1e-8)
    assert gain_left(model, fit) < 1e-5


def test_a_large_fit_matches_a_plain_descent_in_double_precision():
    model = GP(*noisy_surface(rows=700, columns=3, noise=0.3), k.Matern52(columns=[0, 1]))
    fit = model.fit()

    def energy(logs):
        v = np.exp(logs)
        values = {"matern52.variance": v[0], "matern52.lengthscale": v[1:3], "noise": v[3]}
        value, gradient = model.energy(values, gradient=True)
        return value, np.hstack([gradient[name] for name in values]) * v

    assert (
        fit.energy
        < optimize.minimize(energy, [0, 0, 0, -2], jac=True, method="L-BFGS-B").fun + 0.03
    )


def test_standard_errors_invert_the_hessian_of_every_parameter():
    model = GP(*noisy_surface(rows=80), k.RBF(), mean="linear")
    fit = model.fit()
    names = list(fit.parameters)

    def entry(index):
        return lambda values: np.hstack(list(model.energy(values, gradient=True)[1].values()))[
            index
        ]

    rows = [numerical_gradient(entry(i), fit.parameters, names, 1e-3) for i in range(7)]
    hessian = np.array([np.hstack(list(row.values())) for row in rows])
    expected = np.sqrt(np.linalg.inv(hessian).diagonal())
    assert_allclose(np.hstack(list(fit.standard_errors.values())), expected, rtol=0.01)


def test_standard_error_of_the_noise_on_many_rows_is_the_textbook_one():
    fit = GP(*noisy_surface(rows=1800, noise=0.5)).fit()
    expected = fit.parameters["noise"] * np.sqrt(2 / 1800)
    assert fit.standard_errors["noise"] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_units_never_matter(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_surface(seed, 40, 3)
    new, mean = rng.random((20, 3)), ["constant", "linear"][seed % 2]
    kernel = random_kernel(rng, depth=0, stationary=True) + k.Matern32()
    unit, c = 10 ** rng.uniform(-20, 20, 2)
    shift, level = unit * rng.normal(0, 100, 3), c * rng.normal(0, 100)
    plain = GP(X, y, kernel, mean=mean).fit()
    moved = GP(X * unit + shift, c * y + level, kernel, mean=mean).fit()
    expected = plain.log_marginal_likelihood - 40 * np.log(c)
    assert moved.log_marginal_likelihood == pytest.approx(expected, abs=1e-4)
    before, after = plain.predict(new), moved.predict(new * unit + shift)
    assert_allclose((after.mean - level) / c, before.mean, atol=1e-3)
    assert_allclose(after.std / c, before.std, rtol=1e-2)


@pytest.mark.parametrize("seed", range(12))
def test_any_composition_fits_and_prints(seed):
    model = GP(*noisy_surface(seed, 30, 3), random_kernel(np.random.default_rng(100 + seed)))
    fit = model.fit(starts=1)
    assert fit.energy <= model.energy() + 1e-6
    assert all(name in str(fit) for name in fit.parameters)


def test_bounds_and_fixed_values_hold_and_are_explained():
    kernel = k.RBF(Parameter(0.05, bounds=(0.01, 0.1)), Parameter(2.0, fixed=True))
    fit = GP(*noisy_surface(), kernel, noise=Parameter(bounds=(0.5, None))).fit()
    assert fit.parameters["rbf.variance"] == 2.0
    assert 0.1 - 1e-12 < fit.parameters["rbf.lengthscale"] <= 0.1
    assert 0.5 <= fit.parameters["noise"] < 0.5 + 1e-12
    assert np.isnan(fit.standard_errors["noise"])
    assert all(words in str(fit) for words in ("your upper bound", "your lower bound", "fixed"))


def test_a_prior_bounds_the_search_by_its_support():
    fit = GP(*noisy_surface(), noise=Parameter(prior=stats.uniform(0.2, 0.3))).fit()
    assert fit.converged
    assert fit.parameters["noise"] == pytest.approx(0.2)
    assert np.isfinite(fit.energy)


def test_the_summary_names_irrelevant_columns_and_limits():
    X, y = noisy_surface(rows=150, columns=4, noise=0)
    fit = GP(X, y).fit()
    assert fit.irrelevant_columns == (2, 3)
    for words in ("The fit converged", "Irrelevant columns", "free of noise"):
        assert words in str(fit)


def test_a_start_in_the_wrong_units_is_survived():
    X, y = noisy_surface()
    good = GP(X * 1e6, y, k.RBF(ard=False)).fit()
    assert GP(X * 1e6, y, k.RBF(1.0, 1.0), noise=1.0).fit().energy == pytest.approx(
        good.energy, abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_periods_are_found_without_hints(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 120, 200)
    y = (t / 7.3) % 1 + np.sin(2 * np.pi * t / 2.9) + 0.05 * t + 0.1 * rng.normal(size=200)
    fit = GP(t, y, k.Periodic(name="a") + k.Periodic(name="b"), mean="linear").fit()
    assert_allclose(sorted(fit.parameters[f"{n}.period"] for n in "ab"), [2.9, 7.3], rtol=5e-3)


def test_a_change_point_is_found():
    t = np.linspace(0, 100, 200)
    y = np.where(t < 70, np.sin(t / 8), np.sin(t)) + np.random.default_rng(0).normal(0, 0.1, 200)
    fit = GP(t, y, k.ChangePoint(k.RBF(), k.RBF())).fit()
    assert fit.parameters["changepoint.location"] == pytest.approx(70, abs=2)


def test_a_short_lengthscale_is_not_hidden_by_subsampling():
    rng = np.random.default_rng(0)
    t, new = rng.random(1200), rng.random(300)
    fit = GP(t, np.sin(900 * t) + 0.1 * rng.normal(size=1200)).fit()
    assert rms(fit.predict(new).mean - np.sin(900 * new)) < 0.25


def test_a_warm_start_is_quick_and_revives_a_faded_column():
    X, y = noisy_surface(rows=120)
    best = GP(X, y).fit()
    earlier = GP(X, np.cos(4 * X[:, 0]) + 1e-3 * np.sin(1e4 * X[:, 0])).fit()
    assert earlier.irrelevant_columns == (1,)
    assert GP(X, y).fit(start=earlier).energy == pytest.approx(best.energy, abs=1e-3)
    assert "1 start and 1 evaluation" in str(GP(X, y).fit(start=best))


def test_a_warm_start_from_few_rows_does_not_lose_a_column():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (120, 3))
    y = np.sin(X[:, :2]) @ [1, 0.5] + 0.1 * X[:, 2] + 0.1 * rng.normal(size=120)
    start = {"matern52.lengthscale": [3.0, 1e6, 50.0]}
    assert GP(X, y).fit(start=start).energy == pytest.approx(GP(X, y).fit().energy, abs=0.01)


@pytest.mark.parametrize("rows", [200, 400, 800])
@pytest.mark.parametrize("useless", [0, 2])
def test_a_season_on_a_trend_is_not_written_off_as_noise(rows, useless):
    rng = np.random.default_rng(rows)
    X = rng.uniform(0, 30, (rows, 1 + useless))
    y = X[:, 0] + np.sin(2 * np.pi * X[:, 0]) + 0.1 * rng.normal(size=rows)
    assert GP(X, y).fit().parameters["noise"] == pytest.approx(0.01, rel=0.5)


def test_fine_texture_on_a_slope_in_two_columns():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (900, 2))
    y = 6 * X.sum(axis=1) + np.sin(5 * X).prod(axis=1) + 0.05 * rng.normal(size=900)
    assert GP(X, y).fit().parameters["noise"] < 0.01


@pytest.mark.parametrize("gap", [1e6, 3e7])
def test_two_runs_far_apart(gap):
    x = 1.7e9 + np.r_[np.arange(100), gap + np.arange(100)]
    y = np.round(5 * np.sin(np.arange(200) / 10) + np.random.default_rng(0).normal(0, 0.3, 200), 1)
    fit = GP(x, y).fit()
    assert fit.parameters["noise"] == pytest.approx(0.09, rel=0.4)
    assert "repeat" not in str(fit)


def test_a_redundant_term_leaves_other_errors_alone():
    X, y = noisy_surface(rows=80)
    plain, doubled = (
        GP(X, y, each).fit().standard_errors for each in (k.RBF(), k.RBF() + k.White())
    )
    for name in ("rbf.lengthscale", "mean.constant"):
        assert_allclose(doubled[name], plain[name], rtol=0.02)


def test_zero_noise_on_noisy_data_is_called_out():
    t = np.random.default_rng(0).uniform(0, 10, 80)
    y = np.sin(t) + np.random.default_rng(1).normal(0, 0.2, 80)
    assert "Let the noise be fitted" in str(
        GP(t, y, k.RBF(Parameter(2.0, fixed=True)), noise=0).fit()
    )


def test_results_depend_on_the_seed_alone():
    model, before = GP(*noisy_surface(rows=200), k.RBF() + k.Matern12()), threadpool_info()
    alone = model.fit(starts=3, seed=5)
    with joblib.parallel_config(n_jobs=2):
        together = model.fit(starts=3, seed=5)
    assert together.energy == alone.energy
    assert threadpool_info()[: len(before)] == before


def test_progress_is_shown_on_request_only(capsys):
    model = GP(*noisy_surface())
    model.fit()
    assert capsys.readouterr() == ("", "")
    model.fit(progress=True)
    assert "Fitting" in capsys.readouterr().err


def test_models_copy_their_data_and_do_not_predict():
    X, y = noisy_surface()
    model = GP(X, y)
    energy = model.energy()
    X[:], y[:] = 0, 0
    assert model.energy() == energy
    with pytest.raises(AttributeError, match=r"what fit\(\) returned"):
        model.predict(X)
