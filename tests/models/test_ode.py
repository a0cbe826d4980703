import math
import pickle
import sys
from functools import cache, partial
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, linalg, stats

from gpevidence import GP, Parameter, compare
from gpevidence.checks import NumericalError
from gpevidence.inference import tempering
from gpevidence.models import ODE
from gpevidence.models.ode.tuples import returning_tuples
from tests.support import numerical_gradient, reference_data

T = np.linspace(0.5, 6, 12)
Y = 3 * np.exp(-0.4 * T) + 0.05 * np.random.default_rng(0).normal(size=12)


def fixed(value):
    return Parameter(value, fixed=True)


def lognormal(median, width=1.0):
    return Parameter(prior=stats.lognorm(width, scale=median))


def decay(t, y, rate):
    return -rate * y


def decay_model(rhs=decay, t=T, y=Y, **options):
    options = {"t0": 0, "noise": fixed(0.05**2)} | options
    return ODE(t, y, rhs, {"rate": lognormal(0.5)}, {"x": fixed(3.0)}, **options)


def decay_likelihood(rate):
    return stats.norm.logpdf(Y, 3 * np.exp(-rate * T), 0.05).sum()


def linear(t, y, A):
    return [A[0, 0] * y[0] + A[0, 1] * y[1], A[1, 0] * y[0] + A[1, 1] * y[1]]


def predation(t, y, a, b, c, d):
    hare, lynx = y
    return (a - b * lynx) * hare, (d * hare - c) * lynx


def goodwin_3(t, x, a1, a2, alpha, k):
    made = a1 / (1 + a2 * x[-1] ** 10)
    return [made - alpha * x[0], k[0] * x[0] - alpha * x[1], k[1] * x[1] - alpha * x[2]]


def goodwin_5(t, x, a1, a2, alpha, k):
    first, second = a1 / (1 + a2 * x[4] ** 10) - alpha * x[0], k[0] * x[0] - alpha * x[1]
    third, fourth = k[1] * x[1] - alpha * x[2], k[2] * x[2] - alpha * x[3]
    return first, second, third, fourth, k[3] * x[3] - alpha * x[4]


@cache
def reference(name):
    if name == "lynx_hare":
        year, lynx, hare = reference_data(name).T
        rates = {"a": lognormal(1, 0.5), "b": lognormal(0.05)}
        rates |= {"c": lognormal(1, 0.5), "d": lognormal(0.05)}
        y = {"hare": hare, "lynx": lynx}
        initial = {state: lognormal(10) for state in y}
        noise = {state: lognormal(np.exp(-2), 2) for state in y}
        return ODE(year, y, predation, rates, initial, noise=noise, distribution="lognormal")
    t, x1, x2 = reference_data("goodwin").T
    starts = {"a1": None, "a2": None, "alpha": None, "k": np.ones(name - 1)}
    rates = {key: Parameter(start, prior=stats.gamma(2)) for key, start in starts.items()}
    initial = {f"x{i + 1}": fixed(0.0) for i in range(name)}
    rhs = {3: goodwin_3, 5: goodwin_5}[name]
    return ODE(t, {"x1": x1, "x2": x2}, rhs, rates, initial, t0=0, noise=fixed(0.01))


@pytest.mark.parametrize("tolerance", [1e-4, 1e-7, 1e-10])
def test_outputs_inside_a_step_are_as_accurate_as_its_end(tolerance):
    t, A = np.sort(np.random.default_rng(0).uniform(0, 8, 3000)), np.array([[-1, 0], [1, -3.0]])
    exact = np.c_[np.exp(-t), (np.exp(-t) - np.exp(-3 * t)) / 2]
    initial, options = {"a": fixed(1.0), "b": fixed(0.0)}, {"t0": 0, "noise": fixed(1e4)}
    model = ODE(t, exact, linear, {"A": A}, initial, tolerance=tolerance, **options)
    np.testing.assert_allclose(model.condition().predict(t).mean, exact, 5 * tolerance)


def test_reference_likelihoods():
    values = {"a": 0.55, "b": 0.028, "c": 0.8, "d": 0.024, "hare.initial": 33, "lynx.initial": 6}
    fit = reference("lynx_hare").condition(values | {"hare.noise": 0.0625, "lynx.noise": 0.0625})
    assert fit.log_likelihood == pytest.approx(-124.13759, abs=2e-4)
    for g, expected, error in ((3, 60.2956, 2e-4), (5, -2071.267, 5e-3)):
        fit = reference(g).condition({"a1": 1, "a2": 3, "alpha": 0.5, "k": [2, 1, 1, 1][: g - 1]})
        assert fit.log_likelihood == pytest.approx(expected, abs=error)


@cache
def by_default(name):
    """The evidence, and the default fit that it starts from."""
    fits, fit = [], ODE.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ODE, "fit", lambda *args, **kw: fits.append(fit(*args, **kw)) or fits[-1])
        return reference(name).evidence(), fits[0]


EVIDENCES = pytest.mark.parametrize(
    ("name", "expected"), [("lynx_hare", -145.509), (3, 45.921), (5, 12.954)]
)


@EVIDENCES
def test_reference_evidences(name, expected):
    z = by_default(name)[0]
    assert abs(z.log_evidence - expected) < 3 * z.error + 0.004
    assert z.reliable
    assert z.error < 0.05


@EVIDENCES
def test_reference_evidences_by_tempering(name, expected, monkeypatch):
    """To save time, the peaks come from the default's draws, and both methods read one run."""
    layout, runs, temper = reference(name)._layout, [], tempering.temper
    hints = np.tile(layout.start, (4, 1))
    for key, values in by_default(name)[0].draws.items():
        hints[:, layout[key].where] = values[0, :4].reshape(4, -1)

    def temper_once(*arguments):
        runs.append(runs[0] if runs else temper(*arguments))
        return runs[0]

    brief = {"survey_draws": 64, "survey_climbs": 2, "fewest_draws": 256}
    for key, value in (brief | {"hints": lambda self, rng: hints}).items():
        monkeypatch.setattr(f"gpevidence.models.ode.model._ODEIntegrand.{key}", value)
    monkeypatch.setattr(tempering, "temper", temper_once)
    for method in ("thermodynamic", "stepping-stone"):
        z = reference(name).evidence(method, length=400)
        assert abs(z.log_evidence - expected) < 3 * z.error + 0.004
        assert z.error < 0.4


@pytest.mark.parametrize(("g", "alpha"), [(3, 0.504), (5, 1.065)])
def test_fit_finds_goodwins_highest_peak(g, alpha):
    fit = by_default(g)[1]
    assert fit.converged
    assert fit.parameters["alpha"] == pytest.approx(alpha, abs=0.003)
    assert 0 < fit.standard_errors["alpha"] < 0.01


def test_evidence_bands_and_errors_match_quadrature():
    model, rates = decay_model(), np.linspace(0.3, 0.5, 2001)
    logs = np.array(list(map(decay_likelihood, rates))) + stats.lognorm(1, scale=0.5).logpdf(rates)
    mass = integrate.cumulative_trapezoid(np.exp(logs), rates, initial=0)
    z = model.evidence()
    assert z.reliable
    assert abs(z.log_evidence - np.log(mass[-1])) < 3 * z.error + 1e-4
    ends = 3 * np.exp(-8 * np.interp([0.95, 0.05], mass / mass[-1], rates))
    assert np.ravel(z.predict([8.0]).interval(0.9, latent=True)) == pytest.approx(ends, rel=0.02)
    fit, bend = model.fit(), -np.diff(logs, 2)[logs.argmax() - 1] / 1e-8
    assert fit.parameters["rate"] == pytest.approx(rates[logs.argmax()], abs=1e-4)
    assert fit.standard_errors["rate"] == pytest.approx(bend**-0.5, rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_linear_systems_in_any_units_with_untidy_times(seed):
    """The last two are stiff."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(2, 2)) - np.diag([1, 1e7 if seed > 5 else 1])
    units, second = 10.0 ** rng.integers(-20, 20, 2), 10.0 ** rng.integers(-9, 9)
    t = rng.choice(rng.uniform(0, 4, 9), 14)
    exact = np.array([linalg.expm(A * each)[:, 0] for each in t]) * units
    y = np.where(rng.random(exact.shape) < 0.2, np.nan, exact + units * rng.normal(size=(14, 2)))
    fit = ODE(
        t * second,
        y,
        linear,
        {"A": A * np.outer(units, 1 / units) / second},
        {"u": units[0], "v": fixed(0.0)},
        t0=0,
        noise={"u": units[0] ** 2, "v": units[1] ** 2},
    ).condition()
    paths = np.transpose(list(fit.trajectory().values()))
    assert (np.abs(paths - exact) < 2e-5 * np.abs(exact).max(axis=0)).all()
    expected = np.nansum(stats.norm.logpdf(y, exact, units))
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-3)
    assert ("stiff" in str(fit)) == (seed > 5)


@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_gradient(distribution):
    y = np.random.default_rng(1).uniform(1, 2, (12, 2))
    rates, initial = {"A": [[-0.3, 0.1], [0.2, -0.1]]}, {"u": None, "v": lognormal(1)}
    model = ODE(T, y, linear, rates, initial, distribution=distribution, tolerance=1e-11)
    values = model.condition().parameters
    gradient = model.energy(values, gradient=True)[1]
    for name, slope in numerical_gradient(model.energy, values, values, 1e-3).items():
        assert gradient[name] == pytest.approx(slope, rel=1e-5, abs=1e-6)


def test_precise_observations_tighten_the_solution():
    y = 3 * np.exp(-0.4 * T) + 1e-8 * np.random.default_rng(0).normal(size=12)
    fit = decay_model(y=y, noise=fixed(1e-16)).condition({"rate": 0.4})
    expected = stats.norm.logpdf(y, 3 * np.exp(-0.4 * T), 1e-8).sum()
    assert fit.log_likelihood == pytest.approx(expected, abs=0.01)


def test_robertsons_stiff_reactions_are_fitted():
    def reactions(t, y, k):
        first, second, third = k * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [second - first, first - second - third, third]

    t = np.geomspace(1, 1e4, 9)
    a = integrate.solve_ivp(
        reactions, (0, 1e4), [1, 0, 0], "Radau", t, args=(0.04,), rtol=1e-8, atol=1e-14
    ).y[0]
    initial = {"a": fixed(1.0), "b": fixed(0.0), "c": fixed(0.0)}
    fit = ODE(t, {"a": a}, reactions, {"k": 0.1}, initial, t0=0, noise=fixed(1e-4)).fit()
    assert fit.parameters["k"] == pytest.approx(0.04, rel=1e-4)
    assert "stiff" in str(fit)


def test_blow_ups_have_zero_likelihood_and_are_counted():
    y = 3 / (1 - 0.09 * T)
    model = decay_model(lambda t, y, rate: rate * y[0] ** 2, y=y, noise=fixed(1.0))
    assert model.condition({"rate": 1.0}).log_likelihood == -np.inf
    assert "blows up" in str(model.condition({"rate": 1.0}))
    rates = np.linspace(0.02, 0.04, 2001)
    logs = stats.norm.logpdf(y, 3 / (1 - 3 * np.outer(rates, T))).sum(axis=1)
    mass = np.trapezoid(np.exp(logs) * stats.lognorm(1, scale=0.5).pdf(rates), rates)
    z = model.evidence()
    assert z.failures > 1000
    assert abs(z.log_evidence - np.log(mass)) < 3 * z.error + 0.002
    with pytest.raises(NumericalError, match="no trajectory up to t=20"):
        z.predict([20.0])
    stalled = decay_model(max_steps=3).condition({"rate": 3})
    assert stalled.log_likelihood == -np.inf
    assert "stalls" in str(stalled)


class Decay:
    def __call__(self, t, y, rate):
        return [-rate * math.sqrt(y[0]) ** 2]


def test_what_numba_cannot_compile_goes_through_scipy():
    power = -1

    def integer_power(t, y, rate):
        return -10 * 10**power * rate * y

    for rhs in (Decay(), integer_power, lambda t, y, rate: linalg.blas.dscal(-rate, y)):
        fit = decay_model(rhs).condition({"rate": 0.4})
        assert fit.log_likelihood == pytest.approx(decay_likelihood(0.4), abs=1e-3)
    fit = decay_model(Decay()).fit(starts=1)
    assert "cannot compile" in str(fit)
    assert fit.parameters == pytest.approx(decay_model().fit(starts=1).parameters, rel=1e-5)


@pytest.mark.parametrize("rate", [0.5, 1e6])
def test_a_short_pulse(rate):
    def dosed(t, y, rate):
        return [100.0 * (2 <= t < 2.01) - rate * y[0], y[0] * rate]

    initial = {"x": fixed(0.0), "gone": fixed(0.0)}
    model = ODE(T, {"x": Y}, dosed, {"rate": rate}, initial, t0=0, breaks=[2, 2.01])
    assert sum(model.condition().trajectory([1, 5]).values()) == pytest.approx([0, 1], abs=1e-5)
    model = ODE([1, 2.005], {"x": [0, 1]}, dosed, {"rate": rate}, initial, t0=0)
    assert sum(model.condition().trajectory().values()) == pytest.approx([0, 0.5], abs=1e-5)


def daily(t, y, rate, lag):
    return [100.0 * ((t - lag) % 24 < 0.25) - rate * y[0]]


@pytest.mark.parametrize("rhs", [daily, partial(daily)], ids=["compiled", "python"])
@pytest.mark.parametrize("lag", [fixed(3.0), Parameter(9.0, bounds=(1, 11))], ids=["still", "free"])
def test_pulses_are_found_without_breaks(rhs, lag):
    t = np.array([12.0, 36, 60, 130])
    ages = t[:, None] - (np.arange(0, 130, 24) + 3.25)
    exact = (2000 * -np.expm1(-0.0125) * np.exp(-0.05 * ages) * (ages > 0)).sum(axis=1)
    model = ODE(t[:3], exact[:3], rhs, {"rate": 0.05, "lag": lag}, {"x": fixed(0.0)}, t0=0)
    assert model.condition({"lag": 3.0}).trajectory(t)["x"] == pytest.approx(exact, rel=2e-5)


def dosed_when_low(t, y, rate):
    if y[0] < 5 and t % 10 < 0.25:
        return [-rate * y[0], 4.0]
    return [-rate * y[0], 0.0]


@pytest.mark.parametrize("rhs", [dosed_when_low, partial(dosed_when_low)], ids=["numba", "python"])
@pytest.mark.parametrize("count", [5, 1000])
def test_pulses_behind_a_test_of_the_state_are_found(rhs, count):
    t, initial = np.linspace(1, 99, count), {"x": fixed(10.0), "given": fixed(1.0)}
    exact = 1 + (4 * (t[:, None] - np.arange(20, 100, 10))).clip(0, 1).sum(axis=1)
    model = ODE(t, {"given": exact}, rhs, {"rate": 0.05}, initial, t0=0)
    assert model.condition().trajectory()["given"] == pytest.approx(exact, rel=1e-4)


def test_only_a_mention_of_the_time_costs_the_search_for_pulses():
    def nested_use(t, y, rate):
        return [-rate * y[0] if y[0] > 1 else (lambda: t)()]

    def timed(rhs):
        return decay_model(rhs)._exact.solver._timed

    assert not any(map(timed, [decay, Decay(), Decay().__call__, partial(decay)]))
    assert all(map(timed, [nested_use, lambda t, y, rate: eval("t * y")]))


def test_a_smooth_pulse_is_found():
    model = decay_model(lambda t, y, rate: [np.exp(-(((t - 4.2) / 1e-3) ** 2)) * 1e3])
    assert model.condition().trajectory([6])["x"] == pytest.approx(3 + np.pi**0.5, rel=1e-5)


@pytest.mark.parametrize(("breaks", "error"), [([], 1e-5), ([1, 2], 1e-12)])
def test_jumps_are_crossed_accurately(breaks, error):
    model = decay_model(lambda t, y, rate: [1.0 * (1 < t < 2)], breaks=breaks)
    assert model.condition().trajectory([1.5, 3])["x"] == pytest.approx([3.5, 4], rel=error)


def test_settings_in_objects_and_modules_are_frozen(monkeypatch):
    module = ModuleType("settings")
    monkeypatch.setitem(sys.modules, "settings", module)
    for settings in (SimpleNamespace(), module):

        def rhs(t, y, rate):
            return [settings.inflow * (t > 1)]  # noqa: B023

        models = []
        for settings.inflow in (1.0, 2.0):
            models.append(decay_model(rhs))
        ends = [model.condition().trajectory([2])["x"][0] for model in models]
        assert ends == pytest.approx([4, 5], rel=1e-5)


@pytest.mark.parametrize("edited", [False, True])
def test_lists_become_tuples_only_if_the_source_is_unchanged(edited, tmp_path):
    last = 9 + edited
    source = f"def rhs(t, y, *, rate): return np.array([-rate * y[0]]) if t < {last} else [0]"
    (path := tmp_path / "rhs.py").write_text(source.replace("-rate", "rate") if edited else source)
    exec(compile(source, str(path), "exec"), scope := {"np": np})
    quick = FunctionType(returning_tuples(scope["rhs"].__code__), scope)(0, [2], rate=3)
    assert (list(quick), isinstance(quick, tuple)) == ([-6], not edited)
    fit = pickle.loads(pickle.dumps(decay_model(scope["rhs"]))).condition({"rate": 0.4})
    assert fit.log_likelihood == pytest.approx(decay_likelihood(0.4), abs=1e-3)
    assert edited or "SciPy" not in str(fit)


def test_the_function_is_frozen_and_pickled_by_value():
    factor = np.ones(1)

    def scaled(x):
        return factor[0] * x

    def rhs(t, y, rate):
        return [-rate * scaled(y[0])]

    model = decay_model(rhs)
    factor[0] = 2
    fit = pickle.loads(pickle.dumps(model.condition({"rate": 0.4})))
    assert "SciPy" not in str(fit)
    assert fit.log_likelihood == pytest.approx(decay_likelihood(0.4), abs=1e-3)
    assert decay_model(rhs).condition({"rate": 0.2}).log_likelihood == fit.log_likelihood


def test_every_form_of_y_gives_one_likelihood():
    frame = {"time": T, "x": [None, *Y[1:]]}
    models = [
        decay_model(y=kind(frame), observed="x") for kind in (dict, pd.DataFrame, pl.DataFrame)
    ]
    models += [decay_model(t=T[:0:-1], y=Y[:0:-1, None])]
    assert np.ptp([model.energy() for model in models]) < 1e-4


def test_lognormal_predictions():
    fit = decay_model(distribution="lognormal", noise=0.09).condition({"rate": 0.4})
    prediction, exact = fit.predict(T), stats.lognorm(0.3, scale=3 * np.exp(-0.4 * T))
    assert fit.log_likelihood == pytest.approx(exact.logpdf(Y).sum(), abs=1e-3)
    assert prediction.log_density(Y) == pytest.approx(exact.logpdf(Y), abs=1e-4)
    found = [prediction.mean, prediction.std, prediction.quantile(0.9)]
    assert np.allclose(found, [exact.mean(), exact.std(), exact.ppf(0.9)], rtol=1e-5)
    assert fit.predict(T, states=["x"]).shape == (12, 1)
    z = decay_model(distribution="lognormal", noise=None).evidence()
    bands = z.predict([3.0])
    assert np.mean(bands.sample(4000) < bands.quantile(0.8)) == pytest.approx(0.8, abs=0.025)


def test_compare_across_families():
    assert compare({"decay": decay_model(noise=None), "gp": GP(T, Y)}).best == "decay"
    with pytest.raises(ValueError, match="different observations"):
        compare({"one": decay_model(), "other": decay_model(y=Y + 1)})


def test_a_late_mistake_in_the_function_surfaces():
    model = decay_model(lambda t, y, rate: [-rate * y[int(t > 3)]])
    with pytest.raises(IndexError) as caught:
        model.fit()
    assert "rhs was called with t=" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rhs": lambda y, rate: y}, "must take the time"),
        ({"rhs": lambda y, t, rate: y}, "the time comes first"),
        ({"rhs": lambda t, y, rate: [1, 2]}, "returned 2 values"),
        ({"rhs": lambda t, y, rate: None}, "returned None"),
        ({"y": {"z": Y}}, "not among the states"),
        ({"y": Y[1:]}, "a row for each of the 12 times"),
        ({"y": -Y, "distribution": "lognormal"}, "needs positive values"),
        ({"t0": 1}, "before the initial time"),
        ({"noise": [1, 2]}, "one number for each state"),
        ({"noise": {"z": 1}}, "observed states are"),
        ({"tolerance": 0}, "tolerance is 0"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        decay_model(**options)


def test_a_parameters_name_is_never_compiled_as_code(capsys):
    name = "k=0), print('ran'), lambda: dict(k"
    model = ODE([0, 1, 2], [1.0, 0.4, 0.1], lambda t, y, **p: -p[name] * y, {name: 1.0}, {"y": 1.0})
    assert model.condition().trajectory([1.0])["y"] == pytest.approx(np.exp(-1), rel=1e-4)
    assert not capsys.readouterr().out
