"""Saved fits: what comes back is what went in, and a bad file says what is wrong with it."""

import enum
import errno
import io
import json
import os
import pickle
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from gpevidence import GP, Experts, LinearMean, Mean, Model, Noise, Parameter, load, save, solvers
from gpevidence import kernels as k
from gpevidence import warps as w
from gpevidence.gp import observations
from gpevidence.io.atomic import replacing
from gpevidence.io.saved import archive, codec, labels
from gpevidence.kernels import survey
from gpevidence.models import ODE, Linear, NormalGamma, SparseBayes, StateSpace
from gpevidence.solvers import Inducing, Vecchia, automatic, dense, space
from gpevidence.solvers.vecchia import neighbours
from tests.saved import cases
from tests.saved.cases import Cauchy, drift
from tests.support import noisy_surface, random_kernel

X, y = noisy_surface(rows=30, columns=3)
NEW = np.random.default_rng(1).uniform(-0.2, 1.2, (5, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpe"


@pytest.fixture
def again(path):
    """Saves and loads, and requires the same summary, values and predictions."""

    def round_trip(fit, new=NEW, rtol=0.0, **own):
        save(fit, path)
        loaded = load(path, **own)
        assert type(loaded) is type(fit)
        assert (str(loaded), repr(loaded)) == (str(fit), repr(fit))
        assert loaded.converged == fit.converged
        np.testing.assert_equal(loaded.parameters, fit.parameters)
        for ours, theirs in zip(results(loaded, new), results(fit, new), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=rtol)
        return loaded

    return round_trip


def results(fit, new):
    yield fit.log_likelihood
    if new is None:
        return
    prediction = fit.predict(new)
    yield from (prediction.mean, prediction.std, prediction.interval(0.9))
    if isinstance(fit.model, GP):
        yield from (fit.loo().mean, fit.loo().std, fit.sample(new, 2, seed=3))
        yield fit.predict(new, component="mean").mean


def rewrite(path, change=lambda document: None, members=(), **options):
    with zipfile.ZipFile(path) as old:
        content = {name: old.read(name) for name in old.namelist()}
    change(document := json.loads(content["fit.json"]))
    with zipfile.ZipFile(path, "w", **options) as new:
        for name, data in (content | {"fit.json": json.dumps(document)} | dict(members)).items():
            new.writestr(name, data)


@pytest.mark.parametrize("file", sorted(cases.FOLDER.glob("*.gpe")), ids=lambda file: file.stem)
def test_files_of_every_version_still_open(file):
    version, name = file.stem.split("-")
    expected = json.loads((cases.FOLDER / f"{version}.json").read_text())[name]
    fit = load(file, **cases.OWN.get(name, {}))
    found = cases.answers(name, fit)
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        rtol = 1e-3 if key.startswith("error of") else 1e-7  # those come from finite differences
        np.testing.assert_allclose(found[key], value, rtol=rtol, err_msg=key)
    assert ("converged" in str(fit)) == (fit.converged is not None)


@pytest.mark.parametrize("name", ["kernels", "series", "vecchia", "inducing", "experts", "sparse"])
def test_a_loaded_fit_predicts_from_several_threads_at_once(name):
    fit = load(cases.FOLDER / f"v1-{name}.gpe")
    expected = json.loads((cases.FOLDER / "v1.json").read_text())[name]["std"]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fit.predict(cases.POINTS).std, range(8)))
    np.testing.assert_allclose(found, [expected] * 8, rtol=1e-7)


def test_an_old_fit_of_a_function_is_still_of_the_same_observations():
    old = load(cases.FOLDER / "v1-function.gpe", log_likelihood=cases.counts).model
    new = Model.from_function(cases.counts, {"shares": [0.2, 0.3, 0.5]}, observations=[5, 2, 1])
    assert old._fingerprint == new._fingerprint


def test_each_version_has_files_and_each_type_is_listed_and_documented():
    for version in range(1, archive.VERSION + 1):
        assert list(cases.FOLDER.glob(f"v{version}-*.gpe"))
    public = [getattr(module, name) for module in (k, w) for name in module.__all__]
    concrete = {c for c in public if isinstance(c, type) and issubclass(c, k.Kernel | w.Warp)}
    assert concrete - set(codec._NAMES) == {k.Kernel, k.Formula, k.Stationary, w.Warp}
    kept = b"".join(file.read_bytes() for file in cases.FOLDER.glob("*.gpe")).decode("latin-1")
    assert set(re.findall(r'"\$": "(.*?)"', kept)) >= {
        *codec.KERNELS,
        *codec.OBJECTS,
        *labels.LABELS,
    }
    manual = (Path(__file__).parents[1] / "docs" / "saving.md").read_text(encoding="utf-8")
    assert all(f"`{name}`" in manual for name in [*codec.KERNELS, *codec.OBJECTS, *labels.LABELS])


@pytest.mark.parametrize("seed", range(15))
def test_random_kernels(again, seed):
    again(GP(X, y, random_kernel(np.random.default_rng(seed))).condition())


@pytest.mark.parametrize(
    "kernel",
    [
        k.RBF(columns=[0, 1], metric="rotated") + k.Matern(0.8, columns=[1, 2], metric="lonlat"),
        k.Kumaraswamy(k.RBF(), columns=[0, 1], name="bend") + k.White(),
        k.Linear(origin=[0.1, 0.2, 0.3]) * k.Polynomial(2, origin=0.5) * 3.0 * k.RBF(ard=False),
        k.RBF(0.5, ard=True, name="smooth") + k.Brownian(origin=-1.0, columns=-1),
        k.SpectralMixture(2, columns=0) * k.SHO(columns=1) + k.Spherical(),
        k.ChangePoint(k.Matern12(), k.RationalQuadratic(), columns=0) + k.Periodic(columns=0),
    ],
    ids=lambda kernel: str(kernel)[:16],
)
def test_fitted_kernels_and_their_settings(again, kernel):
    fit = GP(X, y, kernel).fit(starts=1)
    loaded = again(fit)
    assert (repr(loaded.kernel), repr(loaded.model.kernel)) == (repr(fit.kernel), repr(kernel))
    np.testing.assert_equal(loaded.standard_errors, fit.standard_errors)


@pytest.mark.parametrize(
    "options",
    [
        {"warp": "log"},
        {"warp": w.BoxCox(Parameter(0.5, fixed=True)), "y_error": 0.05},
        {"warp": [w.Logit(-1, 9), "yeojohnson"]},
        {"warp": ["sinh-arcsinh", w.Tanh(1)]},
        {"y_error": np.linspace(0.01, 0.1, 30), "weights": np.arange(30) % 4},
        {"mean": "linear", "reml": True},
        {"mean": "zero", "noise": 0},
        {"mean": Parameter(2.0, bounds=(1, None)) + LinearMean([2, 0])},
        {"mean": 3.0, "noise": Parameter(prior=stats.invgamma(2, scale=0.1), bounds=(None, 1))},
        {"solver": Vecchia(5, 9)},
        {"solver": Inducing(12)},
        {"solver": "vecchia", "warp": "log"},
        {"solver": "statespace", "kernel": k.Matern32(columns=0) + k.Constant()},
    ],
    ids=lambda options: "-".join(options),
)
def test_options_of_fits_conditioned_fits_and_updates(again, options):
    model = GP(X, y + 3, **options)
    fit = model.fit(starts=1)
    again(fit)
    again(model.condition(fit.parameters))
    updated = fit.update(NEW[:2], [3.0, 6.5]).update(NEW[2:3] / 2, [2.5], weights=[2.0])
    # An update extends a factor, which rounds otherwise than making one afresh.
    loaded = again(updated, NEW + 0.1, rtol=1e-7)
    later = (each.update(NEW[4:], [3.0]).log_likelihood for each in (loaded, updated))
    assert np.isclose(*later, rtol=1e-7)


def test_a_loaded_fit_is_whole(again, path):
    shared = Parameter(0.5, prior=stats.lognorm(0.5, scale=0.5))
    kernel = k.RBF(shared, columns=0, name="a") + k.Matern32(shared, columns=1, name="b")
    fit = GP(X, y, kernel).fit()
    loaded, first = again(fit), path.read_bytes()
    assert "tied to b.lengthscale" in str(loaded)
    assert loaded.energy == fit.energy
    np.testing.assert_equal(loaded._search.paths, fit._search.paths)
    assert str(loaded.model.fit()) == str(fit)
    assert str(loaded.profile("noise", points=3)) == str(fit.profile("noise", points=3))
    assert str(pickle.loads(pickle.dumps(loaded))) == str(fit)
    assert loaded.model._fingerprint == fit.model._fingerprint
    np.testing.assert_equal(*(f.predict(NEW, component="b").std for f in (loaded, fit)))
    save(loaded, path)
    assert path.read_bytes() == first


def test_noise_at_its_floor_and_a_y_that_the_mean_explains(again):
    t = np.linspace(0, 1, 40)
    assert "lower limit" in str(again(GP(t, np.sin(3 * t), k.RBF()).fit(), t[:3] + 0.01))
    assert "The mean alone" in str(again(GP(t, 0 * t + 2).fit(), t[:3]))
    again(GP([1.0], [2.0]).fit(), None)


def test_frames(again):
    table, target = cases.frame(40, 0)
    table["wait"], table["wet"] = pd.to_timedelta(np.arange(40) % 7, "h"), np.arange(40) % 3 == 0
    new = table[:4].assign(site=["north", "west", "south", "east"]).iloc[:, ::-1]
    table.loc[3, "dose"], table.loc[5, "site"], table.loc[8, "when"] = np.nan, None, pd.NaT
    kernel = k.Matern32(timedelta(days=9), columns="when") + k.RBF()
    fit = GP(table, target, kernel, noise=Noise(by="site"), missing="drop").fit(starts=1)
    loaded = again(fit, new)
    assert loaded.model._data.y_name == "yield"
    again(fit.update(new, target[:4]), new, rtol=1e-7)
    with pytest.raises(ValueError, match="had a time zone"):
        loaded.predict(new.assign(when=new["when"].dt.tz_localize(None)))
    days = [date(2024, 1, 1) + timedelta(3 * day) for day in range(30)]
    for inputs in (
        pl.DataFrame({"day": days, "kind": ["a", "b", "c"] * 10}),
        pd.Series(pd.to_datetime(days), name="day"),
        pd.DataFrame({7: X[:, 0], ("a", 1): X[:, 1], 0: ["a", "b"] * 15}),
    ):
        again(GP(inputs, y, mean="linear").condition(), inputs[:3])


@pytest.mark.parametrize("levels", cases.LABELS, ids=lambda levels: type(levels[0]).__name__)
def test_labels_of_every_plain_type(again, levels):
    table = pd.DataFrame({"x": X[:, 0], "group": cases.categories(levels, 30)})
    again(GP(table, y, noise=Noise(by="group"), mean="linear").condition(), table[:6])


def test_later_defaults_do_not_change_a_saved_fit(path, monkeypatch):
    twice = np.r_[0:30, 0:10]
    kernel = k.RBF() * k.Polynomial(2) + k.Matern32(columns=0)
    fit = GP(X[twice] * (1 + 1e-9 * (np.arange(40) > 29)[:, None]), y[twice], kernel).fit(starts=1)
    summary, expected = str(fit), fit.predict(NEW).std
    assert "count once" in summary
    save(fit, path)
    repeats, guides = observations.find_repeats, k.Polynomial.guides
    other = {"variance": k.base.Guide.around(7.0)}
    monkeypatch.setattr(k.Polynomial, "guides", lambda *given: guides(*given) | other)
    monkeypatch.setattr(
        observations, "find_repeats", lambda *rows: repeats(*rows)._replace(are_copies=False)
    )
    monkeypatch.setattr(solvers, "MOST_ROWS_EXACT", 5)
    monkeypatch.setattr(survey, "_LONGEST", 2.0)
    assert str(load(path)) == summary
    np.testing.assert_equal(load(path).predict(NEW).std, expected)


@pytest.mark.parametrize(
    ("solver", "settings"),
    [
        ("vecchia", {"_HOPELESS": -1, "_WORTH_EXACTNESS": 9}),
        ("dense", {"_HOPELESS": -1, "_WORTH_EXACTNESS": -9}),
        ("inducing", {"_HOPELESS": 9, "_SMALL_PENALTY": 0.01}),
    ],
)
def test_the_automatic_solver_keeps_its_choice(again, path, monkeypatch, solver, settings):
    with monkeypatch.context() as patch:
        patch.setattr(solvers, "MOST_ROWS_EXACT", 5)
        for name, value in settings.items():
            patch.setattr(automatic, name, value)
        fit = GP(*noisy_surface(rows=200, noise=0.5), k.RBF()).fit(starts=1)
        assert fit.solver == solver
        summary = str(again(fit, NEW[:, :2]))
    assert str(load(path)) == summary


def test_vecchia_keeps_its_order_and_neighbours(path, monkeypatch):
    grid = np.mgrid[0:15, 0:15].reshape(2, -1).T / 15  # which is full of ties
    heights = np.sin(5 * grid).sum(axis=1) + 0.1 * np.random.default_rng(0).normal(size=225)
    fit = GP(grid, heights, Cauchy([0.2, 0.5]), solver=Vecchia(4)).condition()
    save(fit, path)
    expected = fit.predict(NEW[:, :2]).mean
    monkeypatch.setattr("gpevidence.numerics.maxmin.max_min_order", lambda *_: np.zeros(0, int))
    afresh = GP(grid, heights, Cauchy([0.2, 0.5]), solver=Vecchia(4)).condition()
    assert abs(afresh.log_likelihood - fit.log_likelihood) > 0.01
    loaded = pickle.loads(pickle.dumps(load(path, Cauchy=Cauchy)))
    np.testing.assert_allclose(loaded.predict(NEW[:, :2]).mean, expected, rtol=1e-12)

    # Another rule for new inputs is told, and is no reason to refuse the user's code.
    monkeypatch.setattr(neighbours, "_SHELL_SHARE", 0.1)
    monkeypatch.setattr(space, "_STEPS_PER_DOUBLING", 0.3)
    with pytest.warns(UserWarning, match="predictions use other neighbours"):
        assert load(path, Cauchy=Cauchy).log_likelihood == fit.log_likelihood


def test_loading_factorises_once(path, monkeypatch):
    save(GP(X[:20], y[:20]).fit().update(X[20:25], y[20:25]).update(X[25:], y[25:]), path)
    sizes, factor = [], dense._Cholesky
    monkeypatch.setattr(dense, "_Cholesky", lambda X, *a: sizes.append(len(X)) or factor(X, *a))
    load(path).predict(NEW)
    assert sizes == [30]


@pytest.mark.parametrize("kernel", [None, "linear", ["linear", Cauchy(0.3, columns="a")]])
def test_experts(again, kernel):
    table = pd.DataFrame(np.r_[X, X[:9]][:, :2], columns=["a", "b"])
    target = np.r_[y, y[:9]] + 5 * (table["a"] > 0.5)
    own = {"Cauchy": Cauchy} if isinstance(kernel, list) else {}
    fit = Experts(table, target, 2, kernel, gate="gaussian").fit(starts=1)
    loaded = again(fit, table[:5] + 0.1, rtol=1e-12, **own)
    np.testing.assert_equal(loaded.responsibilities, fit.responsibilities)
    np.testing.assert_equal(loaded.history, fit.history)
    assert list(map(str, loaded.experts)) == list(map(str, fit.experts))
    assert str(loaded.model.fit(starts=1)) == str(fit)


def test_linear_models(again):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    again(Linear(table, y).fit(), table[["c", "a", "b"]])
    again(Linear(None, y).condition())
    again(Linear(X, y, intercept=False, slope=Parameter(prior=stats.norm([0, 1, 2]))).fit())
    model = Linear(X, y, prior=NormalGamma(0.0, np.eye(4) + 0.1, 2.0, 1.0))
    assert again(model.fit()).model.evidence().log_evidence == model.evidence().log_evidence


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shared": True, "intercept": False},
        {"basis": k.RBF(columns=["a", "b"])},
        {"basis": k.Kumaraswamy(k.RBF(0.4)) * k.Linear() + k.Constant()},
        {"basis": lambda X: np.c_[X, X**2], "method": "sequential", "penalty": 1.0},
        {"precision": Parameter(prior=stats.lognorm(2.0))},
        {"noise": Parameter(0.2, fixed=True)},
    ],
    ids=lambda options: "-".join(options),
)
def test_sparse_bayes(again, options):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    own = {"basis": options["basis"]} if "penalty" in options else {}
    for target in (y, np.c_[y, y**2]):
        model = SparseBayes(table, target, **options)
        for fit in (model.fit(starts=1), model.condition()):
            loaded = again(fit, table[["c", "a", "b"]], **own)
            np.testing.assert_equal((loaded.active, loaded.history), (fit.active, fit.history))


def test_families_of_functions(again, path):
    series = np.where(np.arange(30) == 4, np.nan, np.cumsum(y))
    fit = StateSpace(series, cases.level, ["noise", "step"]).fit()
    np.testing.assert_equal(again(fit, None, system=cases.level).smoothed.std, fit.smoothed.std)

    t, tied = np.linspace(1, 4, 10), Parameter(0.01, prior=stats.lognorm(1.0, scale=0.01))
    seen = {"b": 1 - np.exp(-t + 0.1 * y[:10]), "a": np.exp(-t + 0.1 * y[10:20])}
    initial = {"a": None, "b": Parameter(0.0, fixed=True)}
    for options in (
        {"noise": {"a": tied, "b": tied}, "breaks": [2.0]},
        {"distribution": "lognormal", "noise": 0.1, "tolerance": 1e-7},
    ):
        fit = ODE(t, seen, cases.decay, {"rate": 1.0}, initial, t0=0, **options).fit(starts=1)
        again(fit, [0.5, 6.0], rhs=cases.decay)
    with pytest.raises(ValueError, match="With the rhs that you passed"):
        load(path, rhs=lambda t, y, rate: [-y[0], 2 * y[0]])

    def counts(shares, turn):
        return np.log(shares) @ [5, 2, 1] + np.cos(turn - 1)

    values = {
        "shares": Parameter(prior=stats.dirichlet([2, 2, 2])),
        "turn": Parameter(circular=True),
    }
    again(Model.from_function(counts, values, observations=y).fit(), None, log_likelihood=counts)


def test_the_name_of_a_parameter_is_never_run(path, capsys):
    def rhs(t, y, **rates):
        return [-y[0], y[0]]

    def rename(document):
        code = json.dumps("rate=1), print('run'), lambda: dict(rate")
        document["fit"] = json.loads(json.dumps(document["fit"]).replace('"rate"', code))

    path.write_bytes((cases.FOLDER / "v1-ode.gpe").read_bytes())
    rewrite(path, rename)
    with pytest.raises(ValueError) as refusal:
        load(path, rhs=rhs)
    assert not capsys.readouterr().out
    assert refusal.match("names that Python allows")


def test_noise_free_data_do_not_make_the_right_code_look_wrong(path):
    t = np.linspace(0.1, 5, 40)
    initial = {"a": Parameter(1.0, fixed=True), "b": Parameter(0.0, fixed=True)}
    fit = ODE(t, {"a": np.exp(-t)}, cases.decay, {"rate": 1.5}, initial, t0=0).fit(starts=1)
    save(fit, path)
    by_scipy = load(path, rhs=partial(cases.decay))  # as Numba takes only plain functions
    np.testing.assert_allclose(by_scipy.predict(t, states="a").mean, np.exp(-t), rtol=1e-5)
    with pytest.raises(ValueError, match="With the rhs that you passed"):
        load(path, rhs=lambda t, y, rate: [-1.001 * rate * y[0], rate * y[0]])

    save(fit := Linear(X, X @ [1.0, 2.0, 3.0]).fit(), path)
    rewrite(path, members={"0.npy": npy(np.nextafter(X, 0))})  # as if rounded otherwise
    assert load(path).log_likelihood == fit.log_likelihood


def test_a_likelihood_that_never_repeats_opens_if_the_user_insists(path):
    rng = np.random.default_rng(0)

    def strict(X, rate):
        return rate * X[:, 0] + 0.01 * rng.normal(size=len(X))

    save(fit := GP(X, y, mean=Mean(strict, rate=1.0)).condition(), path)
    with pytest.raises(ValueError, match="pass strict=False"):
        load(path, strict_2=strict)
    with pytest.warns(UserWarning, match="its log likelihood is"):
        np.testing.assert_equal(
            load(path, strict=False, strict_2=strict).parameters, fit.parameters
        )


def test_a_keyword_is_spelt_as_python_reads_it(again):
    fit = GP(X, y, mean=Mean(drift, "\N{MICRO SIGN}", rate=1.0)).condition()
    again(fit, μ=drift)


class Powered(k.Stationary):
    def __init__(self, power, **options):
        super().__init__(**options)
        self._power = power

    def profile(self, squared_distance):
        base = 1 + squared_distance
        return base**-self._power, -self._power * base ** (-self._power - 1)


class Shifted(w.BoxCox):
    pass


def test_own_code_is_named_and_checked(again, path):
    shared = Parameter(0.5)
    kernel = Cauchy(shared, columns=0) + Cauchy(shared, columns=1) * Powered(2.0) + Powered(3.0)
    mean = Mean(drift, gradient=lambda X, rate: {"rate": X[:, 0]}, rate=0.0)
    own = {"Cauchy": Cauchy, "Powered": Powered(2.0), "Powered_2": Powered(3.0), "drift": drift}
    fit = GP(X, y, kernel, mean=mean).fit(starts=1)
    again(fit, **own, drift_gradient=mean.gradient)
    assert load(path, **own).log_likelihood == fit.log_likelihood
    call = "load(path, Cauchy=..., Powered=..., Powered_2=..., drift=...)"
    with pytest.raises(ValueError, match=f"the function drift.*{re.escape(call)}"):
        load(path)
    for wrong in (
        {"Cauchy": k.RBF()},
        {"Cauchy": k.Periodic()},
        {"drift": lambda X, rate: rate * X[:, 1] + 1},
        {"drift": lambda X, speed: speed},
    ):
        with pytest.raises(ValueError, match="is not the fit that was saved"):
            load(path, **own | wrong)
    for wrong, message in (
        ({"Powered": Powered}, "needs its arguments"),
        ({"drift": 3}, "Give the function"),
        ({"kernel": Cauchy}, "has no use for kernel"),
    ):
        with pytest.raises(TypeError, match=message):
            load(path, **own | wrong)


def test_a_singular_fit_opens_with_the_right_code_whatever_the_rounding(path, monkeypatch):
    t = np.linspace(0, 1, 60)
    fit = GP(t, np.sin(3 * t), Powered(2.0, lengthscale=3.0), noise=0).condition()
    assert fit.jitter
    save(fit, path)
    coarser = partial(dense.with_least_jitter, jitters=[100 * fit.jitter])
    monkeypatch.setattr(dense, "with_least_jitter", coarser)
    with pytest.warns(UserWarning, match="singular to rounding error"):
        loaded = load(path, Powered=Powered(2.0))
    np.testing.assert_allclose(loaded.predict([0.5]).mean, np.sin(1.5), rtol=1e-3)
    with pytest.raises(ValueError, match="give other values"):
        load(path, Powered=Powered(2.001))


def test_own_warps_and_priors(again, path):
    prior = stats.rv_histogram(([1, 3], [0.001, 0.1, 1.0]), density=False)()
    fit = GP(X, y + 3, warp=Shifted(0.5), noise=Parameter(0.05, prior=prior)).condition()
    again(fit, Shifted=Shifted(), prior=prior)
    with pytest.raises(ValueError, match="its energy is"):
        load(path, Shifted=Shifted, prior=stats.uniform(0.001, 0.999))


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_text("old")
    colours = enum.Enum("Colour", "red green")
    table = pd.DataFrame({"x": X[:, 0], "colour": list(colours) * 15})
    with pytest.raises(TypeError, match="of the type Colour"):
        save(GP(table, y).condition(), path)
    with pytest.raises(TypeError, match=r"what its fit\(\) returns"):
        save(GP(X, y), path)
    with pytest.raises(TypeError, match="Special cannot be saved"):
        save(type("Special", (GP,), {})(X, y).condition(), path)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        save(GP(X, y, warp=w.Tanh(1001)).condition(), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_the_deepest_kernel_is_within_the_limits(again):
    kernel = k.RBF(Parameter(prior=stats.lognorm(1.0)))
    for level in range(k.base.DEEPEST - 1):
        kernel = kernel * k.Constant() if level % 2 else kernel + k.Constant()
    again(GP(X, y, kernel).condition())


def test_replacing(path):
    path.write_text("old")
    path.chmod(0o640)
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])
    (link := path.with_name("link.gpe")).symlink_to(path)
    with replacing(link) as temporary:
        assert (temporary.parent, temporary.suffix) == (path.parent.resolve(), ".gpe")
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    assert link.is_symlink()
    os.mkfifo(pipe := path.with_name("pipe"))
    with replacing(pipe) as same:
        assert same == pipe
    for bad, error in (
        (path.parent, IsADirectoryError),
        (f"{path}/", IsADirectoryError),
        (path / "a.gpe", NotADirectoryError),
        (path.parent / "no" / "a.gpe", FileNotFoundError),
    ):
        with pytest.raises(error, match=re.escape(repr(str(bad)))), replacing(bad):
            pass


def test_a_full_disk_names_the_file_and_leaves_the_old_one(saved, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    fit, old = load(saved), saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match=r"No space left.*model\.gpe"):
        save(fit, saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (old, [saved])


def test_a_pipe_is_not_called_damaged(path):
    os.mkfifo(path)
    with open(path, "rb+", buffering=0), pytest.raises(ValueError, match="is a pipe"):
        load(path)


@pytest.fixture
def saved(path):
    path.write_bytes((cases.FOLDER / "v1-frame.gpe").read_bytes())
    return path


def test_foreign_files(path):
    np.savez(arrays := io.BytesIO(), X=X)
    for content in (b"x,y\n1,2\n", pickle.dumps(X), arrays.getvalue(), b"{}"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a saved fit"):
            load(path)
    for text in ("[1]", "null", '{"format": "other"}'):
        with zipfile.ZipFile(path, "w") as other:
            other.writestr("fit.json", text)
        with pytest.raises(ValueError, match="is not a saved fit"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent.gpe"))


def test_a_newer_file(saved):
    rewrite(saved, lambda document: document.update(version=99, release="7.1", fit=None))
    with pytest.raises(ValueError, match=r"version 99 .* newer gpevidence \(7.1\).* Upgrade"):
        load(saved)
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as later:
        later.writestr("more.npy", bytes(10**6))
    with pytest.raises(ValueError, match="version 99"):
        load(saved)


def test_a_later_release_of_the_same_format(saved):
    rewrite(saved, lambda document: document.update(release="100.0.1"))
    assert load(saved).converged
    rewrite(saved, lambda document: document["fit"]["model"]["kernel"].update({"$": "Novel"}))
    with pytest.raises(ValueError, match=r"newer gpevidence \(100.0.1\).*'Novel'.* Upgrade"):
        load(saved)


def test_truncated_and_damaged_files(saved):
    whole, rng, expected = saved.read_bytes(), np.random.default_rng(0), load(saved).parameters
    for length in [0, 1, 31, len(whole) - 1, *rng.integers(len(whole), size=50)]:
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"truncated|empty"):
            load(saved)
    for place in [*rng.integers(len(whole), size=80), *-rng.integers(1, 1000, size=60)]:
        damaged = bytearray(whole)
        damaged[place] ^= rng.integers(1, 256)
        saved.write_bytes(damaged)
        try:
            fit = load(saved)
        except ValueError as error:
            assert "damaged" in str(error)
        else:  # a zip has bytes that mean nothing
            np.testing.assert_equal(fit.parameters, expected)


VAST = {"$": "SpectralMixture", "arguments": {"components": 10**9}, "columns": None, "parts": []}


def npy(array, **options):
    np.save(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": {"0.npy": npy(np.array([print], object))}}, "has the type object"),
        ({"members": {"0.npy": npy(X).replace(b"(30, 3), }      ", b"(3000000, 30), }")}}, "shape"),
        ({"members": {"fit.json": "[" * 10**6}}, "nested more than 128"),
        ({"change": lambda d: d.update(fit=json.loads("[" * 200 + "]" * 200))}, "nested more than"),
        ({"change": lambda d: d["fit"]["model"].update(kernel=VAST)}, "at most 200"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
        ({"change": lambda d: d["fit"]["model"]["kernel"].update({"$": "print"})}, "unknown type"),
    ],
)
def test_files_past_the_limits(saved, options, message):
    rewrite(saved, **options)
    with pytest.raises(ValueError, match=message):
        load(saved)


def test_the_limit_of_size_holds_both_ways(saved, monkeypatch):
    fit = load(saved)
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="over the limit"):
        save(fit, saved)
    with pytest.raises(ValueError, match="over the limit"):
        load(saved)


def test_another_likelihood_is_reported(saved):
    rewrite(saved, lambda document: document["fit"]["state"].update(log_likelihood=1.0))
    with pytest.warns(UserWarning, match="was 1 when saved"):
        load(saved)


@pytest.mark.parametrize("origin", [None, 0.0])
def test_a_remote_origin_stays_as_it_was(path, origin):
    years = np.linspace(1990, 2020, 20)
    fit = GP(years, np.sin(years / 9), k.Polynomial(origin=origin)).condition()
    save(fit, path)
    if origin == 0:  # as version 1 wrote an open one
        rewrite(
            path,
            lambda document: document["fit"]["model"]["kernel"]["arguments"].update(origin=None),
        )
    assert load(path).predict(2025).mean == pytest.approx(fit.predict(2025).mean)
