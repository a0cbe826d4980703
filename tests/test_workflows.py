"""Five ways in which the library is used, from end to end."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpevidence import GP, GPRegressor, LinearMean, Mean, Noise, Parameter, compare
from gpevidence import kernels as k
from tests.problems import branin, minimise_by_improvement
from tests.support import reference_data, rms


def orbit(X, period, amplitude, phase):
    return amplitude * np.sin(2 * np.pi * X["time"] / period + phase)


def planet():
    period, amplitude = stats.loguniform(2, 500), stats.loguniform(0.3, 30)
    return Mean(
        orbit,
        "planet",
        period=Parameter(prior=period),
        amplitude=Parameter(prior=amplitude),
        phase=Parameter(circular=True),
    )


def survey(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"time": rng.uniform(-300, 300, 80), "instrument": rng.choice(["new", "old"], 80)}
    )
    old, bars = (X.instrument == "old").to_numpy(), rng.uniform(0.4, 0.8, 80)
    activity = np.linalg.cholesky(k.Matern32(25.0, 1.5)(X.time.to_numpy())) @ rng.normal(size=80)
    y = orbit(X, 41.3, 7, 1.0) + orbit(X, 5.77, 2, 6.25) + 12 * old + activity
    y = y + rng.normal(0, np.hypot(bars, np.where(old, 1.5, 0.4)))

    def model(planets):
        mean = LinearMean("instrument") + sum(planet() for _ in range(planets))
        return GP(X, y, k.Matern32(), mean=mean, noise=Noise(by="instrument"), y_error=bars)

    return model


@pytest.mark.parametrize("seed", range(3))
def test_both_periods_are_found_under_wide_priors(seed):
    fit = survey(seed)(2).fit()
    assert_allclose(
        sorted(fit.parameters[f"planet_{n}.period"] for n in (1, 2)), [5.77, 41.3], rtol=0.01
    )
    assert all(0 <= fit.parameters[f"planet_{n}.phase"] < 2 * np.pi for n in (1, 2))
    new = pd.DataFrame({"instrument": ["new", "old"], "time": 0.0})
    p = fit.predict(new, y_error=0.5)
    assert_allclose(p.std**2 - p.latent_std**2, fit.parameters["noise"] + 0.25)
    assert p.mean[1] - p.mean[0] == pytest.approx(12, abs=1.5)
    assert "noise[old]" in str(fit)


def one_more_planet(result, draws=100):
    """ln B for one more: the mean over the posterior of a grid over that planet's priors."""
    columns, y, bars, _ = result.model._data.rows
    X, old = {"time": columns[:, 0]}, columns[:, 1].astype(int)
    own = {name: each[0] for name, each in result.draws.items()}
    planets = [name.removesuffix(".period") for name in own if name.endswith(".period")]
    H = 2 * y.std() * np.c_[np.ones(80), stats.zscore(old)]
    frequencies = np.linspace(1 / 500, 1 / 2, 2000)
    shares = 1 / frequencies * np.r_[0.5, np.ones(1999)]
    angles = 2 * np.pi * np.outer(X["time"], frequencies)
    waves = np.array([np.sin(angles), np.cos(angles)])
    # Of 24 steps in amplitude, the upper half are out of the question.
    grid = np.outer(0.3 * 100 ** ((np.arange(12) + 0.5) / 24), 1j ** (np.arange(12) / 3)).ravel()
    a, b, ratios = grid.real, grid.imag, []
    for i in range(draws):
        K = k.Matern32(own["matern32.lengthscale"][i], own["matern32.variance"][i])(X["time"])
        K += np.diag(own["noise"][i][old] + bars**2) + H @ H.T
        keys = ("period", "amplitude", "phase")
        left = (
            y - y.mean() - sum(orbit(X, *(own[f"{p}.{key}"][i] for key in keys)) for p in planets)
        )
        whiten = np.linalg.inv(np.linalg.cholesky(K))
        (s, c), r = whiten @ waves, whiten @ left
        sums = np.c_[r @ s, r @ c, (s * s).sum(0), (c * c).sum(0), (s * c).sum(0)]
        gains = sums @ np.array([a, b, -a * a / 2, -b * b / 2, -a * b])
        ratios.append(np.average(np.exp(gains).mean(axis=1) / 2, weights=shares))
    return np.log((len(planets) + 1) * np.mean(ratios)), stats.sem(ratios) / np.mean(ratios)


def test_evidence_counts_two_planets():
    model = survey(0)
    result = compare({n: model(int(n)) for n in "123"}, tolerance=0.15)
    assert result.best == "2"
    assert all(each.reliable for each in result.evidences.values())
    assert result.log_bayes_factor("2", "1")[0] > 5
    (factor, error), (truth, spread) = (
        result.log_bayes_factor("3", "2"),
        one_more_planet(result["2"]),
    )
    assert abs(factor - truth) < 3 * np.hypot(error, spread) < 0.7


@pytest.mark.parametrize("seed", range(2))
def test_a_surrogate_finds_branins_minimum(seed):
    fits = []

    def refit(X, y):
        fits.append(GP(X, y, noise=0).fit(start=fits[-1] if fits else None))

        def predict(X, gradient):
            p = fits[-1].predict(X, gradient=gradient)
            return (p.mean, p.std, *((p.mean_gradient, p.std_gradient) if gradient else ()))

        return predict

    X, y = minimise_by_improvement(refit, True, seed)
    assert y.min() == pytest.approx(0.397887, abs=1e-3)
    grown = GP(X[:3], y[:3], noise=0).condition(fits[-1].parameters)
    for x in X[3:]:
        grown = grown.update(x, branin(x))
    assert_allclose(grown.predict(X).mean, y, atol=1e-2)


@pytest.mark.parametrize(
    ("reml", "expected", "values"),
    [
        (False, -49.454528, [0.122988, 872.41, 0.055974]),
        (True, -54.583661, [0.135072, 877.22, 0.055063]),
    ],
)
def test_kriging_meuse(reml, expected, values):
    x, y, distance, flooding, zinc = reference_data("meuse").T
    sites = pd.DataFrame(
        {"x": x, "y": y, "root": np.sqrt(distance), "flooding": pd.Categorical(flooding)}
    )
    mean = LinearMean(["root", "flooding"])
    fit = GP(sites, np.log(zinc), k.Spherical(ard=False), mean=mean, reml=reml).fit()
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert_allclose(list(fit.parameters.values())[:3], values, rtol=0.01)
    assert rms(fit.loo().mean - np.log(zinc)) < rms(fit.loo(groups=y // 800).mean - np.log(zinc))


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_a_mixed_frame(Frame):
    rng = np.random.default_rng(0)
    dose, soil, watered = (
        rng.random(150),
        rng.choice(["clay", "loam", "sand"], 150),
        rng.random(150) < 0.5,
    )
    truth = np.sin(5 * dose) + (soil == "sand") * dose + watered
    y, dose[:3] = truth + 0.05 * rng.normal(size=150), np.nan
    X = Frame(
        {
            "dose": dose,
            "soil": [None, *soil[1:].tolist()],
            "watered": watered,
            "plot": ["a", "b"] * 75,
        }
    )
    with pytest.raises(ValueError, match='missing="drop"'):
        GP(X, y)
    estimator = GPRegressor(missing="drop").fit(X, y)
    fit, whole = estimator.fit_, X[3:]
    assert "dropped: 3 of 150" in str(fit) and "similarity[soil]" in str(fit)
    assert fit.parameters["categorical.similarity"][2] > 0.999
    assert rms(estimator.predict(whole) - truth[3:]) < 0.03
    assert_allclose(
        estimator.predict(whole[["plot", "watered", "soil", "dose"]]), fit.predict(whole).mean
    )
    with pytest.raises(ValueError, match=r"lacks the columns \['soil'\]"):
        estimator.predict(whole[["plot", "watered", "dose"]])
    p = fit.predict(
        Frame(
            {"dose": [0.5] * 2, "soil": ["clay", "peat"], "watered": [True] * 2, "plot": ["a"] * 2}
        )
    )
    variance, similarity = (
        fit.parameters["matern52.variance"],
        fit.parameters["categorical.similarity"][0],
    )
    assert p.latent_std[1] ** 2 > variance * (1 - similarity) > 30 * p.latent_std[0] ** 2
    assert np.isnan(fit.loo().mean).sum() == 3


def test_a_forecast_of_co2():
    year, co2 = reference_data("co2_1958_2003").T
    dates, past = np.rint((year - 1970) * 12).astype("datetime64[M]"), year < 1994
    yearly = Parameter(timedelta(days=365.2425), fixed=True)
    kernel = (
        k.Matern52(name="trend")
        + k.RBF() * k.Periodic(yearly, name="season")
        + k.Matern12(name="weather")
    )
    fit = GP(dates[past], co2[past], kernel, mean="linear").fit()
    assert "days; fixed" in str(fit)
    p = fit.predict(dates[~past])
    # Universal kriging, in which the mean's coefficients have a very wide prior.
    days = dates.astype("datetime64[D]").astype(float)
    K, line = fit.kernel(days), np.vander((days - days.mean()) / 1e4, 2)
    K += fit.parameters["noise"] * np.eye(len(K))
    known, unknown = (
        np.diag(np.linalg.inv(np.linalg.inv(C)[~past][:, ~past]))
        for C in (K, K + 1e7 * line @ line.T)
    )
    assert_allclose(p.std**2, unknown, rtol=1e-3)
    assert unknown[-1] > 1.2 * known[-1]
    parts = {
        name: fit.predict(dates[~past], component=name)
        for name in ("mean", "trend", "season", "weather")
    }
    assert_allclose(sum(part.mean for part in parts.values()), p.mean)
    assert np.ptp(parts["season"].mean) == pytest.approx(6.5, abs=1)
    assert (np.diff(parts["mean"].std) > 0).all() and p.std[-1] > 3 * p.std[0]
