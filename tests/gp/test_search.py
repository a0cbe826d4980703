"""Kernel search, on data whose structure is known. No test depends on the machine's speed."""

import itertools
import pickle
import re
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpevidence
from gpevidence import GP, Noise, Parameter
from gpevidence.gp.search import clock, refit, run
from gpevidence.gp.search.candidate import Arena
from gpevidence.gp.search.design import Design, Piece, Term
from gpevidence.gp.search.finalist import Finalist
from gpevidence.gp.search.study import Study
from gpevidence.gp.search.units import figure
from gpevidence.gp.search.words import describe
from gpevidence.inference.progress import Progress
from gpevidence.kernels import SHO, Linear, Matern12, Matern52, Periodic
from tests.support import reference_data, rms

search = partial(gpevidence.search, seconds=np.inf)


def normal(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def number(pattern, result):
    return float(re.search(pattern + r" ([\d.,e+-]*\d)", " ".join(result.description))[1])


@cache
def monthly():
    X, years = (
        pd.DataFrame({"when": pd.date_range("2010", periods=72, freq="MS")}),
        np.arange(72) / 12,
    )
    y = 0.8 * years + np.sin(2 * np.pi * years) + 0.3 * normal(72)
    return X, y, search(X, y)


def test_a_trend_and_a_cycle_are_found_and_described_in_years():
    X, y, result = monthly()
    assert len(result.description) == 3
    assert number("a rising trend of", result) == pytest.approx(0.8, abs=0.05)
    assert number("a cycle of", result) == pytest.approx(1, abs=0.015)
    assert number("years,", result) == pytest.approx(2, abs=0.3)
    assert number("noise of standard deviation", result) == pytest.approx(0.3, abs=0.05)
    assert result.complete and result.best.converged and type(result.best.model) is GP
    parts = [result.best.predict(X, component=name).mean for name in (*result.components, "mean")]
    assert sum(parts) == pytest.approx(result.best.predict(X).mean)
    again = GP(X, y, result.best.model.kernel).fit()
    assert result.best.log_likelihood > again.log_likelihood - 0.01


def test_the_finalists_evidence_agrees_with_the_full_estimator_and_with_quadrature():
    _, y, result = monthly()
    found = result.comparison[result.comparison.best]
    full = found.model.evidence("importance", tolerance=0.1)
    assert abs(found.log_evidence - full.log_evidence) < 3 * np.hypot(found.error, full.error)
    assert found.prior_sensitivity == pytest.approx(full.prior_sensitivity, abs=0.6)

    logs = np.log(y.var()) + np.linspace(-1.5, 1.5, 61)
    densities = [
        stats.multivariate_normal(np.full(72, y.mean()), np.exp(s) * np.eye(72) + 4 * y.var()).pdf(
            y
        )
        * stats.norm(np.log(0.1 * y.var()), 3).pdf(s)
        for s in logs
    ]
    plain = result.comparison["no structure"]
    assert plain.reliable
    assert plain.log_evidence == pytest.approx(np.log(np.trapezoid(densities, logs)), abs=0.1)


def test_a_finalist_counts_its_terms_in_both_orders():
    """Two cycles have two equal peaks, so that one alone would be short by log 2."""
    x = np.sort(np.random.default_rng(4).uniform(0, 30, 50))
    study = Study(x, np.sin(1.3 * x) + np.sin(3.1 * x) + 0.2 * normal(50), {})
    cycles = (
        Piece(Periodic, (0,), {"period": 2 * np.pi / w, "lengthscale": 2.0}) for w in (1.3, 3.1)
    )
    arena = Arena(study, study.data, clock.Clock(np.inf, Progress("", False)))
    own = arena.climb(40, [Design(tuple(Term((c,), 1.0) for c in cycles), {"noise": 0.04})])
    found = Finalist(arena, [], 0, own)
    full = found.model.evidence("importance", tolerance=0.1)
    assert found.reliable and abs(found.log_evidence - full.log_evidence) < 0.3
    assert np.mean(found.draws["periodic_1.period"] > 3) == pytest.approx(0.5, abs=0.2)


def test_a_result_prints_pickles_and_never_changes():
    result = monthly()[2]
    assert all(each in str(result) for each in (*result.description, *result.comparison.evidences))
    assert result.description[0] in result._repr_html_()
    assert "Not reliable" not in str(result) and "Default priors" in str(result.comparison)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert list(result.tried.values()) == sorted(result.tried.values(), reverse=True)
    result.description.clear()
    assert result.description
    with pytest.raises(AttributeError, match="never changes"):
        result.best = None


def test_the_result_depends_on_neither_units_nor_order_nor_workers():
    x, y = np.arange(40.0), np.sin(np.arange(40) / 1.3) + 0.3 * normal(40)
    first = search(x, y)
    with joblib.parallel_config("threading", n_jobs=2):
        assert str(search(x[::-1], y[::-1], seconds=1e6)) == str(first)
    moved = search(1e6 + 1e-3 * x, 1e8 * y - 5e9)
    assert moved.comparison.best == first.comparison.best
    assert number("cycle of", moved) == pytest.approx(1e-3 * number("cycle of", first))
    assert moved.best.log_likelihood + 40 * np.log(1e8) == pytest.approx(
        first.best.log_likelihood, abs=0.01
    )


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 1), (12, 1), (60, 1), (150, 1), (60, 4)])
def test_noise_has_no_structure(rows, columns):
    for seed in range(3):
        result = search(np.random.default_rng(seed).random((rows, columns)), normal(rows, seed + 9))
        assert result.description[0] == result.comparison.best == "no structure"
        assert "found nothing" in str(result)


def test_columns_and_categories_are_told_apart():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.random((70, 3)), columns=["dose", "age", "idle"])
    X["site"], X["unit"] = rng.choice(list("abc"), 70), 1.0
    y = np.exp(-30 * (X.dose - 0.5) ** 2) - 2 * X.age + (X.site == "b") + 0.1 * normal(70)
    text = "; ".join(search(X, y).description)
    assert "smooth variation along dose" in text and "an offset for each site" in text
    assert "a falling trend along age of 2.0 per unit" in text
    assert "idle" not in text


def test_a_sample_chooses_the_kernel_and_the_fit_has_every_row():
    hours = np.arange(900.0)
    X, y = pd.DataFrame({"hour": hours}), np.sin(2 * np.pi * hours / 24) + 0.5 * normal(900)
    result = search(X, y, rows=80)
    assert result.description[0].startswith("a cycle of 24.0 hours")
    assert (result.rows, len(result.best.model.y)) == (80, 900)
    assert "80 of the 900 rows" in str(result)


def test_a_larger_sample_is_tried_if_the_first_shows_nothing(monkeypatch):
    monkeypatch.setattr(run, "_ROWS", 50)
    result = search(np.arange(200), np.linspace(0, 1.1, 200) + normal(200, 3))
    assert result.rows == 200 and "rising trend" in result.description[0]


@pytest.mark.parametrize("seconds", [1, 60, 300])
def test_the_limit_holds_on_a_clock_that_ticks_whenever_it_is_read(monkeypatch, seconds):
    X, y, _ = monthly()
    ticks = itertools.count()
    for module in (clock, refit, run):
        monkeypatch.setattr(module, "time", type("Time", (), {"time": lambda: next(ticks)}))
    result = search(X, y, seconds=seconds)
    assert next(ticks) < seconds + 40
    assert not result.complete and "time limit" in str(result)
    assert np.isfinite(result.best.predict(X).std).all()
    for each in result.comparison.evidences.values():
        assert each.method != "laplace" or (not each.reliable and "time ran out" in each.reason)
    assert (result.comparison.best == "no structure") == (seconds == 1)


@pytest.mark.parametrize("stage", ["no structure", "evidence", "fitting the best"])
def test_an_interrupt_at_any_stage_stops_the_search(monkeypatch, stage):
    stages = []

    def step(self, energy=None, count=1):
        if stage in stages:
            stages.append("interrupted")
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "describe", lambda self, text: stages.append(text))
    monkeypatch.setattr(Progress, "step", step)
    with pytest.raises(KeyboardInterrupt):
        search(np.arange(12), np.sin(np.arange(12) / 3) + 0.1 * normal(12))
    assert stages[stages.index(stage) :] == [stage, "interrupted"]


def test_a_filtered_series_has_the_dense_evidence():
    x = np.arange(320.0)
    result = search(x, normal(320).cumsum())
    found = result.comparison["Matern12"]
    dense = GP(x, found.model.y, Matern12(), solver="dense").evidence("laplace")
    assert result.comparison.best == "Matern12" and found.reliable
    assert found.log_evidence == pytest.approx(dense.log_evidence, abs=0.3)


def test_options_reach_every_model_and_copies_count_once():
    x = np.arange(30.0)
    y = np.exp(0.1 * x + 0.2 * normal(30))
    X, twice = np.r_[x, x, np.nan], np.r_[y, y, 1]
    result, plain = search(X, twice, warp="log", missing="drop"), search(x, y, warp="log")
    assert result.description == plain.description
    assert result.description[0].startswith("a rising trend")
    assert result.description[0].endswith("on the warped scale")
    assert result.best.log_likelihood == pytest.approx(plain.best.log_likelihood)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mean": "linear"}, "no structure beyond the mean"),
        ({"mean": "zero", "solver": "dense"}, "rising trend"),
        ({"noise": 0, "y_error": 0.3}, "no noise beyond the error bars"),
        ({"noise": Parameter(prior=stats.lognorm(1)), "weights": 4}, "at weight 1"),
        ({"noise": 0}, "no noise"),
    ],
)
def test_the_description_follows_the_options(options, words):
    x = np.arange(25.0)
    assert words in "; ".join(search(x, 0.2 * x + 0.3 * normal(25), **options).description)


def test_noise_by_group_and_a_constant_y():
    X = pd.DataFrame({"lab": ["a", "b"] * 30})
    result = search(X, normal(60) * np.tile([1, 10], 30), noise=Noise(by="lab"))
    assert re.fullmatch(r"noise of .* [01]\.\d+ to [\d.]+, by lab", result.description[-1])
    assert search(np.arange(9), np.full(9, 4.0)).description == ["no structure", "no noise"]


@pytest.mark.parametrize(("origin", "word"), [(-3.0, "grows"), (13.0, "shrinks")])
def test_values_follow_their_pieces_and_words_follow_the_posterior(origin, word):
    x = np.linspace(0, 10, 120)
    study = Study(x, abs(x - origin) * np.sin(2 * np.pi * x) + 0.1 * normal(120), {})
    cycle = Piece(Periodic, (0,), {"period": 1.0, "lengthscale": 3.0})
    slow, slower = (Piece(Matern52, (0,), {"lengthscale": scale}) for scale in (50.0, 90.0))
    terms = Term((cycle, slower, Piece(Linear, (0,), origin=origin)), 30.0), Term((slow,), 1e-4)
    design = Design(terms, {"noise": 0.01})
    model = study.model(design, study.data)
    fit = model.condition(model._layout.unpack(design.vector(model)))
    assert [fit.parameters[f"matern52_{k}.lengthscale"] for k in (1, 2)] == [90, 50]
    assert fit.parameters["linear.variance"] * np.mean((x - origin) ** 2) == pytest.approx(30)
    sentence = describe(study, design, fit, fit)[0]
    sizes = re.search(f"whose size {word}, from (\\S+) to (\\S+) ", sentence).groups()
    assert list(map(float, sizes)) == pytest.approx(2 * abs(np.array([0.5, 9.5]) - origin), rel=0.1)


def sentence_for(X, y, *pieces, noise=0.01):
    study, design = Study(X, y, {}), Design((Term(pieces, np.var(y)),), {"noise": noise})
    model = study.model(design, study.data)
    fit = model.condition(model._layout.unpack(design.vector(model)))
    return describe(study, design, fit, fit)[0]


def test_a_cycle_is_measured_only_at_phases_that_were_observed():
    days, week = np.arange(70), Piece(Periodic, (0,), {"period": 7.0, "lengthscale": 1.0})
    text = sentence_for(days, 2.0 * (days % 7 > 4), week, noise=1e-4)
    assert text == "a cycle of 7.00 units, 2.0 from trough to peak"


def test_a_steady_cycle_does_not_grow_by_chance():
    x, cycle = np.arange(80.0), Piece(SHO, (0,), {"period": 4 * np.pi, "quality": 100.0})
    for seed in range(20):
        text = sentence_for(x, np.sin(x / 2) + 0.5 * normal(80, seed), cycle, noise=0.25)
        assert "whose size" not in text and "between" not in text
    y = (0.3 + x / 40) * np.sin(x / 2) + 0.5 * normal(80)
    assert "whose size grows" in sentence_for(x, y, cycle, noise=0.25)


def test_a_cycle_that_waxes_and_wanes_is_given_a_range():
    x, cycle = np.linspace(0, 20, 150), Piece(SHO, (0,), {"period": 1.0, "quality": 30.0})
    text = sentence_for(x, (2 + np.cos(np.pi * x / 5)) * np.sin(2 * np.pi * x), cycle)
    sizes = re.search(r"between (\S+) and (\S+) from", text).groups()
    assert list(map(float, sizes)) == pytest.approx([2, 6], abs=0.4)


@pytest.mark.parametrize(
    ("shape", "scale", "words"),
    [
        (lambda x: -2.0 * (x > 24), 3.0, "mostly a step down of 2.0"),
        (lambda x: x / 30, 30.0, "a rising trend"),
        (lambda x: np.exp(x / 8), 30.0, "variation on a scale of 30"),
        (lambda x: normal(60), 0.1, "variation from each value to the next"),
    ],
)
def test_a_curve_is_called_what_it_looks_like(shape, scale, words):
    x = np.arange(60.0)
    assert words in sentence_for(x, shape(x), Piece(Matern52, (0,), {"lengthscale": scale}))


def test_a_plane_is_not_called_a_joint_effect():
    X, both = normal((40, 2)), Piece(Matern52, (0, 1), {"lengthscale": np.array([5.0, 5.0])})
    assert "nearly straight" in sentence_for(X, X @ [1, -2], both)
    assert "joint effect" in sentence_for(X, X.prod(axis=1), both)


def test_slopes_that_differ_by_category_are_found_though_they_cancel():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"dose": rng.uniform(-2, 2, 50), "site": rng.choice(["a", "b"], 50)})
    result = search(X, X.dose * np.where(X.site == "a", 1, -1) + 0.3 * normal(50))
    assert re.fullmatch(".* along dose.*differs by site", result.description[0])
    assert number("noise of standard deviation", result) == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize(("seed", "noise"), [(3, 0.05), (1, 0.1)])
def test_a_product_brings_no_curve_to_stand_for_its_lines(seed, noise):
    X = np.random.default_rng(seed).uniform(-0.7, 1.3, (50, 2))
    result = search(X, X.prod(axis=1) + noise * normal(50))
    assert sorted(result.comparison.best.split(" + ")) == [
        "Linear(0)",
        "Linear(0) * Linear(1)",
        "Linear(1)",
    ]


def test_no_term_is_made_of_rounding():
    x = np.linspace(0, 20, 100)
    assert search(x, np.sin(x)).description == [
        "a cycle of 6.28 units, 2.0 from trough to peak",
        "next to no noise",
    ]


def test_the_leader_must_beat_a_simpler_finalist():
    result = monthly()[2]
    assert sorted(name.count("+") for name in result.comparison.evidences) == [0, 0, 1, 1]


def test_a_long_series_is_described_from_all_its_rows():
    x = np.linspace(0, 1, 5000)
    result = search(x, 3 * x + normal(5000), rows=60)
    slope = np.ptp(result.best.predict_mean([0.0, 1.0]))
    assert result.description[0] == f"a rising trend of {figure(slope)} per unit"


def test_a_damped_cycle_is_quoted_where_its_spectrum_peaks():
    lags, frequencies = np.linspace(0, 80, 4001), np.linspace(0.05, 0.2, 601)
    covariances = SHO(8.0, 1.2, 1.0)(lags[:1], lags)[0]
    spectrum = np.trapezoid(covariances * np.cos(2 * np.pi * np.outer(frequencies, lags)), lags)
    damped, dead = (Term((Piece(SHO, (0,), {"period": 8.0, "quality": q}),), 1) for q in (1.2, 0.6))
    assert damped.period == pytest.approx(1 / frequencies[spectrum.argmax()], rel=0.005)
    assert dead.period == np.inf


def test_figures_keep_their_zeros():
    assert [figure(v, 3) for v in (0.9996, 365.25, 12345.0, 1e-7)] == [
        "1.00",
        "365",
        "12,300",
        "1e-07",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 0}, "seconds is 0"),
        ({"seconds": np.nan}, "seconds is nan"),
        ({"seconds": "10"}, "seconds is '10'"),
        ({"rows": 2}, "rows is 2"),
        ({"kernel": Matern52()}, "search chooses the kernel"),
        ({"reml": True}, "Leave reml off"),
        ({"solver": "fast"}, "solver is 'fast'"),
        ({"nois": 1}, "nois"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        search(np.arange(9), normal(9), **options)


def test_airline_passengers_are_forecast_twice_as_well_as_by_the_default():
    years, y = reference_data("airline").T
    X = pd.DataFrame({"year": years})
    result = search(X[:115], y[:115])
    text = " ".join(result.description)
    assert "a cycle of 1.00 years whose size grows" in text and "rising trend" in text
    ours, default = (
        rms(fit.predict_mean(X[115:]) - y[115:])
        for fit in (result.best, GP(X[:115], y[:115]).fit())
    )
    assert ours < 0.5 * default
