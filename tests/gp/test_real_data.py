"""Means, grouped noise, metrics, updates, gradients and components, against independent answers."""

import pickle
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gpevidence import GP, Experts, LinearMean, Mean, Model, Noise, Parameter, check_kernel, compare
from gpevidence import kernels as k
from tests.support import noisy_surface, numerical_gradient, random_kernel, reference_data

rng = np.random.default_rng(0)
t = rng.uniform(0, 10, 40)
FRAME = pd.DataFrame({"t": t, "z": rng.normal(size=40), "site": rng.choice(list("abc"), 40)})
y = 3 + np.sin(t) + 0.5 * FRAME.z.to_numpy() + 0.2 * rng.normal(size=40)
SOLVERS = ["dense", "statespace"]


def decay(X, size, rate):
    return size * np.exp(-rate * X.t)


def decay_gradient(X, size, rate):
    return {"size": np.exp(-rate * X.t), "rate": -X.t * decay(X, size, rate)}


def full_model(solver="dense", rows=slice(None), **options):
    mean = LinearMean(["z", "site"]) + Mean(
        decay, size=2.0, rate=0.3, gradient=options.pop("gradient", None)
    )
    kernel = k.Matern32(2.0, 1.0, name="slow") + k.SHO(3.0, 2.0, 0.5, name="fast")
    options = {"mean": mean, "noise": Noise([0.1, 0.2, 0.3], by="site")} | options
    return GP(FRAME[rows], y[rows], kernel, solver=solver, **options)


def algebra():
    slow, fast = k.Matern32(2.0, 1.0)(t), k.SHO(3.0, 2.0, 0.5)(t)
    noise = FRAME.site.map({"a": 0.1, "b": 0.2, "c": 0.3}).to_numpy(float)
    design = np.c_[np.ones(40), FRAME.z, FRAME.site == "b", FRAME.site == "c"]
    return slow, slow + fast + np.diag(noise), design, y - 2 * np.exp(-0.3 * t)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("gradient", [None, decay_gradient])
@pytest.mark.parametrize("reml", [False, True])
def test_the_likelihood_and_its_gradient(solver, gradient, reml):
    _, K, design, left = algebra()
    precision = design.T @ np.linalg.solve(K, design)
    coefficients = np.linalg.solve(precision, design.T @ np.linalg.solve(K, left))
    expected = stats.multivariate_normal(design @ coefficients, K).logpdf(left)
    expected += reml * (2 * np.log(2 * np.pi) - 0.5 * np.linalg.slogdet(precision)[1])
    model = full_model(solver, reml=reml, gradient=gradient)
    fit = model.condition()
    assert fit.log_likelihood == pytest.approx(expected)
    assert_allclose([fit.parameters["mean.constant"], *fit.parameters["mean.slope"]], coefficients)
    found = model.energy(fit.parameters, gradient=True)[1]
    for name, slope in numerical_gradient(model.energy, fit.parameters, found, 1e-4).items():
        assert_allclose(found[name], slope, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
def test_components_and_groups(solver):
    (slow, K, design, left), fit = algebra(), full_model(solver).condition()
    inverse = np.linalg.inv(K)
    pulled = inverse @ design
    P = inverse - pulled @ np.linalg.solve(design.T @ pulled, pulled.T)
    part = fit.predict(FRAME, component="slow")
    assert_allclose([part.mean, part.std**2], [slow @ P @ left, np.diag(slow - slow @ P @ slow)])
    parts = [fit.predict(FRAME, component=name).mean for name in ("slow", "fast", "decay", "mean")]
    assert_allclose(sum(parts), fit.predict(FRAME).mean)

    groups = np.arange(40) % 7
    loo, held = fit.loo(groups=groups), groups == 2
    expected = full_model(solver, ~held).condition().predict(FRAME[held])
    assert_allclose([loo.mean[held], loo.std[held]], [expected.mean, expected.std])
    with pytest.raises(ValueError, match="group the mean is undetermined"):
        fit.loo(groups="site")


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_update_equals_conditioning_on_all_rows(solver, monkeypatch):
    fit = pickle.loads(pickle.dumps(full_model(solver, slice(30)).condition()))
    expected = full_model(solver).condition(fit.parameters)
    monkeypatch.setattr("gpevidence.solvers.dense._tiles", None)  # nothing is factorised afresh
    grown = fit.update(FRAME[30:39], y[30:39]).update(FRAME.iloc[39], y[39])
    assert grown.log_likelihood == pytest.approx(expected.log_likelihood)
    for ours, theirs in (
        (grown.predict(FRAME), expected.predict(FRAME)),
        (grown.loo(), expected.loo()),
    ):
        assert_allclose([ours.mean, ours.std], [theirs.mean, theirs.std])


def test_an_update_freezes_a_warp_and_survives_copies():
    fit = GP(t[:30], y[:30], warp="log").fit()
    far = fit.update([1e6], [50.0], y_error=1e9)
    assert_allclose(far.predict(t).interval(), fit.predict(t).interval(), rtol=1e-6)
    exact = GP(t, np.sin(t), noise=0).fit()
    assert_allclose(exact.update(t[:2], np.sin(t[:2])).predict(t).mean, np.sin(t), atol=1e-4)
    with pytest.raises(ValueError, match="rows 0 and 40"):
        exact.update(t[0], 5.0)


def assert_slopes(fit, new, tolerance=1e-5):
    p = fit.predict(new, gradient=True)
    for column, step in enumerate(1e-6 * np.eye(new.shape[1])):
        ahead, behind = fit.predict(new + step), fit.predict(new - step)
        for name in ("mean", "std", "latent_std"):
            slope = (getattr(ahead, name) - getattr(behind, name)) / 2e-6
            assert_allclose(
                getattr(p, f"{name}_gradient")[:, column], slope, rtol=tolerance, atol=tolerance
            )


@pytest.mark.parametrize("seed", range(20))
def test_gradients_of_predictions(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_surface(seed, 30, 3)
    bump = Mean(lambda X, a: a * X[:, 1] ** 2, a=1.0) + "constant"
    options = [{}, {"mean": "linear"}, {"mean": bump}, {"warp": "log"}][seed % 4]
    assert_slopes(GP(X, y + 3, random_kernel(rng), **options).condition(), rng.random((4, 3)))


def test_gradients_with_the_filter():
    assert_slopes(GP(t, y, solver="statespace").fit(), np.array([[2.5], [11.0]]))


@pytest.mark.parametrize("metric", ["rotated", "lonlat"])
@pytest.mark.parametrize("kind", [k.Matern12, k.RationalQuadratic, k.Spherical])
def test_a_metric_is_a_valid_kernel(kind, metric):
    X, y = noisy_surface()
    check_kernel(kind(metric=metric), X)
    assert_slopes(GP(X, y, kind(metric=metric)).condition(), X[:3] + 0.01, 1e-3)


@pytest.mark.parametrize("angle", [0.0, np.pi / 4, 2.0, 3.0])
def test_the_angle_of_anisotropy_is_found(angle):
    X = rng.random((150, 2))
    along, across = (X @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).T
    y = np.sin(12 * across) + 0.3 * along + 0.05 * rng.normal(size=150)
    _, lengths, found, *_ = GP(X, y, k.RBF(metric="rotated")).fit().parameters.values()
    assert abs(np.sin(found + lengths.argmax() * np.pi / 2 - angle)) < 0.03


def test_longitudes_join_across_the_date_line():
    places = [[179.5, 0], [-179.5, 0], [0, 90], [77, 90]]
    distances = -100 * np.log(k.Matern12(100.0, metric="lonlat")(places))
    assert_allclose(
        [distances[0, 1], distances[0, 2], distances[2, 3]], [111.194, 9009.97, 0], atol=0.01
    )
    X, y = noisy_surface()
    here, there = (
        GP((10 * X + [shift, 40] + 180) % 360 - 180, y, k.RBF(metric="lonlat")).fit()
        for shift in (0, 175)
    )
    assert here.log_likelihood == pytest.approx(there.log_likelihood, abs=1e-3)
    assert "km" in str(here)


@pytest.mark.parametrize("centre", [0.0, 0.05, 3.0, -0.1])
def test_a_circular_parameter_across_its_cut(centre):
    model = Model.from_function(lambda a: 200 * np.cos(a - centre), {"a": Parameter(circular=True)})
    found, result = model.fit().parameters["a"], model.evidence()
    assert 0 <= found <= 2 * np.pi and np.cos(found - centre) == pytest.approx(1)
    assert abs(result.log_evidence - np.log(special.i0(200))) < 3 * result.error


STAMPS = np.datetime64("2020-03-28T07:00") + np.rint(t * 1440).astype("timedelta64[m]")
FORMS = {
    "nanoseconds": lambda: STAMPS.astype("datetime64[ns]"),
    "objects": STAMPS.tolist,
    "aware objects": lambda: [
        (s + timedelta(hours=5)).replace(tzinfo=timezone(timedelta(hours=5)))
        for s in STAMPS.tolist()
    ],
    "index": lambda: pd.DatetimeIndex(STAMPS),
    "pandas": lambda: pd.Series(STAMPS).dt.tz_localize("UTC").dt.tz_convert("Europe/London"),
    "polars": lambda: (
        pl.Series(STAMPS.astype("datetime64[ms]"))
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Asia/Tokyo")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_dates_are_days_in_any_form(form):
    days = (STAMPS - STAMPS[0]) / np.timedelta64(1, "D")
    expected = GP(days, y, k.SHO(0.75)).condition().predict(days).mean
    for period in (timedelta(hours=18), np.timedelta64(18, "h"), pd.Timedelta("18h")):
        fit = GP(FORMS[form](), y, k.SHO(period)).condition()
        assert_allclose(fit.predict(FORMS[form]()).mean, expected)
    assert "days since 2020-03-28" in str(fit)
    if form in ("aware objects", "pandas", "polars"):
        assert_allclose(fit.predict(FORMS["polars"]()).mean, expected)
        with pytest.raises(ValueError, match="had a time zone"):
            fit.predict(STAMPS)
    else:
        assert_allclose(fit.predict(STAMPS).mean, expected)
        assert fit.predict(datetime(2020, 4, 1)).mean == fit.predict("2020-04-01").mean


def test_nanoseconds_are_told_apart():
    ticks = np.rint(100 * t)
    stamps = np.datetime64("2024-05-01T00:00", "ns") + ticks.astype("timedelta64[ns]")
    assert GP(stamps, y).fit().log_likelihood == pytest.approx(
        GP(ticks, y).fit().log_likelihood, abs=1e-3
    )


def test_a_categorical_kernel_is_a_random_effect():
    subject, days, reaction = reference_data("sleepstudy").T
    X = pd.DataFrame({"subject": pd.Categorical(subject), "days": days})
    fit, same = (
        GP(X, reaction, mean=LinearMean("days"), reml=True).fit(),
        subject[:, None] == subject,
    )
    variance, similarity, noise = (
        fit.parameters[n] for n in ("categorical.variance", "categorical.similarity", "noise")
    )
    assert fit.log_likelihood == pytest.approx(-893.2325, abs=1e-3)  # lme4's random intercept
    assert_allclose([variance * (1 - similarity), noise], [1378.2, 960.5], rtol=2e-3)
    assert_allclose(fit.kernel(X), variance * np.where(same, 1, similarity))


def test_experts_take_dates():
    assert len(Experts(STAMPS, y, 2).fit(starts=1).predict(STAMPS[:3])) == 3


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: GP(FRAME.assign(z=["1.5"] * 39 + ["n/a"]), y), "numbers, but for 'n/a'"),
        (lambda: GP(FRAME.assign(z=[f"id{i}" for i in range(40)]), y), "identifier"),
        (lambda: GP(FRAME.assign(z=["2020-01-01", "2020-02-01"] * 20), y), "reads as dates"),
        (lambda: GP(FRAME, y, k.RBF(columns="site")), "holds categories"),
        (lambda: GP(t, y, k.RBF(timedelta(3))), "is a duration"),
        (lambda: GP(STAMPS, y).condition().predict([1.0]), "must hold dates"),
        (lambda: GP(t, y).condition().predict(STAMPS), "dates"),
        (lambda: GP(FRAME, y, noise=Noise(by="t")), "too many"),
        (lambda: GP(FRAME, y, mean=LinearMean("w")), "column 'w'"),
        (lambda: full_model().condition().predict(FRAME.assign(site="d")), "new category"),
        (lambda: full_model().condition().predict(FRAME, component="x"), "slow"),
        (lambda: full_model(warp="log"), "y's units"),
        (lambda: full_model().evidence(), "decay.size has no prior"),
        (lambda: compare({"a": GP(t, y, reml=True)}), "restricted"),
        (lambda: GP(t, y, mean=Mean(lambda t: t[:3])), "one number a row"),
        (lambda: GP(FRAME, y, solver="statespace"), "Categorical"),
        (lambda: GP(FRAME.t, y).condition().predict(FRAME.z), "X is 'z'"),
        (
            lambda: GP(pd.Series(pd.Categorical(["0", "1"] * 20)), y).condition().predict([1]),
            "has '1'",
        ),
        (lambda: GP(t, y, 2 * (k.RBF() + k.SHO())).condition().predict(t, component="sho"), "out"),
        (lambda: GP(pd.DataFrame({"lat": t, "lon": t}), y, k.RBF(metric="lonlat")), "'lat' first"),
        (lambda: GP(t, y, mean=Mean(lambda t: np.negative(t, out=t))), "read-only"),
        (lambda: GP([0, 1, 2], [1, 1, 1]).fit().update(3, 5), "nothing was learnt"),
        (lambda: GP(t, y, k.RBF(metric="rotated")), "two columns"),
        (lambda: GP(np.c_[t, 100 + t], y, k.RBF(metric="lonlat")), "latitude"),
        (lambda: GP(t, y, k.RBF(Parameter(circular=True))), "cannot be circular"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_labels_that_are_not_text_are_matched_too():
    X = pd.DataFrame({1: t, 0: FRAME.z})
    fit = GP(X, y, mean=LinearMean(0)).fit()
    assert fit.parameters["mean.slope"] == pytest.approx(0.5, abs=0.1)
    assert_allclose(fit.predict(X[[0, 1]]).mean, fit.predict(X).mean)
    mixed = GP(pd.DataFrame({1: t, 0: FRAME.site}), y).condition()
    assert mixed.log_likelihood == GP(FRAME[["t", "site"]], y).condition().log_likelihood
    assert len(mixed.predict([2.0, "a"])) == 1


def test_a_surrogate_that_starts_on_a_plateau_stays_unsure():
    fit = GP([0, 0.1, 0.2], [0, 0, 0], noise=0).fit()
    grown = fit.update([0.5, 0.9], [1, 3])
    assert min(fit.predict(5).std, grown.predict(5).std) > 0.5
    assert "mean alone" not in str(grown)


def wave(t, period, size, phase):
    return size * np.sin(2 * np.pi * t / period + phase)


def wide_wave():
    period, size = (Parameter(prior=stats.loguniform(*ends)) for ends in ((2, 500), (0.3, 30)))
    return Mean(wave, period=period, size=size, phase=Parameter(circular=True))


def test_ranking_like_terms_leaves_the_evidence_as_it_was():
    """Three bumps at one place, with normal heights, are a linear model."""

    def bump(t, height):
        return height * np.exp(-t)

    mean = sum(Mean(bump, height=Parameter(prior=stats.norm(0, 2))) for _ in range(3))
    result = GP(
        t, y, k.Constant(Parameter(9.0, fixed=True)), mean=mean, noise=0, y_error=1
    ).evidence()
    K = 12 * np.outer(np.exp(-t), np.exp(-t)) + 9 + np.eye(40)
    assert abs(result.log_evidence - stats.multivariate_normal(cov=K).logpdf(y)) < 3 * result.error
    assert (np.abs(result.draws["bump_1.height"]) >= np.abs(result.draws["bump_2.height"])).all()


def test_julian_dates_change_neither_fit_nor_evidence():
    rng = np.random.default_rng(0)
    t = rng.uniform(-300, 300, 70)
    y = wave(t, 11.3, 5, 1) + wave(t, 87, 3, 2) + rng.normal(size=70)
    near, far = (
        GP(t + shift, y, k.Constant(), mean=wide_wave() + wide_wave(), noise=0, y_error=1)
        for shift in (0, 2459000)
    )
    fit, results = far.fit(), (near.evidence(), far.evidence())
    assert fit.converged and fit.energy == pytest.approx(near.fit().energy, abs=0.01)
    assert all(result.reliable for result in results)
    assert abs(results[0].log_evidence - results[1].log_evidence) < 3 * np.hypot(
        *(r.error for r in results)
    )
    draw = {name: values[0, 0] for name, values in results[1].draws.items()}
    assert far.energy(draw) < fit.energy + 15
    assert np.std(results[1].predict(t + 2459000, draws=20).mean - y) < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_the_scan_finds_a_narrow_peak_and_needs_no_priors(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 5000, 70)
    y = wave(t, 3.52, 5, seed) + rng.normal(size=70)
    plain = Mean(wave, period=Parameter(bounds=(0.2, 50)), size=1.0, phase=0.0)
    for unit, mean in ((1, wide_wave()), (0.1, plain)):
        assert GP(t * unit, y, mean=mean).fit().parameters["wave.period"] == pytest.approx(
            3.52 * unit, rel=1e-3
        )
