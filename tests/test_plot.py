"""What each picture draws, against numbers that are worked out here."""

import io
import pickle
from functools import cache
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from scipy import stats

from gpevidence import GP, Experts, Inducing, Model, Parameter, compare, plot
from gpevidence import kernels as k
from gpevidence.models import ODE, Linear, NormalGamma, Phylogeny, SparseBayes, StateSpace, System
from tests.support import noisy_surface

NOISE, LENGTH = 0.04, 0.3
Z95 = stats.norm.ppf(0.975)


@pytest.fixture
def ax():
    return Figure(figsize=(8, 5), dpi=40, layout="constrained").add_subplot()


def rbf(A, B, length=LENGTH):
    A, B = (np.asarray(each).reshape(len(each), -1) for each in (A, B))
    return np.exp(-0.5 * np.square(A[:, None] - B).sum(axis=2) / length**2)


def by_hand(X, y, new):
    """The mean and the function's standard deviation, under the GP of `known`."""
    weights = np.linalg.solve(rbf(X, X) + NOISE * np.eye(len(X)), rbf(X, new))
    return y @ weights, np.sqrt(1 - (weights * rbf(X, new)).sum(axis=0))


def known(X, y, **options):
    return GP(X, y, k.RBF(LENGTH, 1.0), noise=NOISE, mean="zero", **options).condition()


def series(rows=30):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(rows))
    return x, np.sin(6 * x) + 0.2 * rng.normal(size=rows)


def band(ax, number=0):
    """The lower and upper edge of a filled interval, from left to right."""
    corners = pd.DataFrame(ax.collections[number].get_paths()[0].vertices).groupby(0)[1]
    return corners.min().to_numpy(), corners.max().to_numpy()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), format="raw")
    return ax


def normal_mean(data=(0.3, 1.1, 0.7), shift=0.0):
    """y ~ N(a, 1) with a ~ N(0, 1)."""

    def log_likelihood(a):
        return stats.norm.logpdf(np.subtract.outer(a, data)).sum(axis=-1) + shift

    return Model.from_function(
        log_likelihood, {"a": Parameter(prior=stats.norm())}, vectorized=True
    )


def bowl():
    """Its energy is (a − 1)² + (a − 1)(b + 2) + (b + 2)²."""
    return Model.from_function(
        lambda a, b: -((a - 1) ** 2 + (a - 1) * (b + 2) + (b + 2) ** 2), {"a": 3.0, "b": 2.0}
    )


@cache
def two_lines(columns):
    rng = np.random.default_rng(0)
    X = rng.random((120, columns))
    y = np.where(X[:, 0] < 0.4, X[:, 0], 5 - 2 * X[:, 0]) + 0.05 * rng.normal(size=120)
    return Experts(X, y, 2, "linear").fit(starts=2)


@pytest.mark.parametrize("latent", [False, True])
def test_a_curve_has_the_posterior_and_the_rows(ax, latent):
    x, y = series()
    assert plot.fit(known(x, y), ax, level=0.8, latent=latent, limits=(None, 1.5)) is ax
    (grid, centre), rows = (line.get_data() for line in ax.lines)
    mean, std = by_hand(x, y, grid)
    reach = stats.norm.ppf(0.9) * np.sqrt(std**2 + NOISE * (not latent))
    assert (grid[0], grid[-1]) == (x[0], 1.5)
    np.testing.assert_allclose([centre, *band(ax)], [mean, mean - reach, mean + reach], atol=1e-7)
    np.testing.assert_array_equal(rows, [x, y])
    assert legend_of(ax)[2] == ("80% of the function" if latent else "80% of new observations")


def test_a_warped_curve_is_the_median_with_a_lopsided_band(ax):
    x, y = series()
    plot.fit(known(x, np.exp(y), warp="log"), ax)
    grid, centre = ax.lines[0].get_data()
    scale = np.exp(y).std() / y.std()
    mean, _ = by_hand(x, np.exp(y).mean() + scale * (y - y.mean()), grid)
    np.testing.assert_allclose(np.log(centre), y.mean() + (mean - np.exp(y).mean()) / scale)
    np.testing.assert_allclose(np.sqrt(np.prod(band(ax), axis=0)), centre)
    assert "median" in legend_of(ax)


def test_error_bars_are_drawn_and_dropped_rows_are_not(ax):
    x, y = series()
    y[3], weights = np.nan, 1.0 * (np.arange(30) != 5)
    plot.fit(known(x, y, y_error=0.1, weights=weights, missing="drop"), ax)
    kept = np.delete(y, [3, 5])
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), kept)
    bars = np.array(ax.collections[1].get_segments())[..., 1]
    np.testing.assert_allclose(bars, kept[:, None] + [-0.1, 0.1])


@pytest.mark.parametrize("library", [pd, pl])
def test_names_label_the_axes_and_stay_text(ax, library):
    x, y = series()
    frame = library.DataFrame({r"$\cost{$": x, "_$ per $^": y})
    fit = known(frame[[r"$\cost{$"]], frame["_$ per $^"])
    rendered(plot.fit(pickle.loads(pickle.dumps(fit.update([0.5], [0.1]))), ax))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\cost{$", "_$ per $^")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_are_dates(ax, zone):
    days = pd.date_range("2020-01-01", periods=30, freq="30D", tz=zone)
    end = pd.Timestamp("2023-01-01", tz=zone)
    fit = GP(pd.DataFrame({"day": days}), series()[1]).condition()
    rendered(plot.fit(fit, ax, limits=(None, end)))
    curve, rows = (line.get_xydata()[:, 0] for line in ax.lines)
    np.testing.assert_allclose(rows, date2num(days.to_pydatetime()), atol=1e-6, rtol=0)
    assert curve[-1] == pytest.approx(date2num(end), abs=1e-6)
    assert "2021" in [text.get_text() for text in ax.get_xticklabels()]
    assert ax.get_xlabel() == ("day (UTC)" if zone else "day")


def test_categories_have_their_labels_and_a_curve_each(ax):
    x, y = series()
    kinds = np.tile(["_low", r"$\high{$"], 15)
    y = y + 10 * (kinds != "_low")
    fit = GP(pd.DataFrame({"kind": kinds, "x": x}), y, mean="linear").fit()
    rendered(plot.fit(fit, ax))
    assert legend_of(ax) == [r"$\high{$", "_low"] and ax.get_xlabel() == "x"
    high, its_rows, low, _ = (line.get_ydata() for line in ax.lines)
    np.testing.assert_allclose(high - low, 10, atol=0.5)
    np.testing.assert_array_equal(its_rows, y[1::2])

    alone = Figure().add_subplot()
    rendered(plot.fit(GP(kinds, y).fit(), alone))
    assert [text.get_text() for text in alone.get_xticklabels()] == [r"$\high{$", "_low"]
    np.testing.assert_allclose(
        alone.lines[0].get_ydata(), [y[1::2].mean(), y[::2].mean()], atol=0.1
    )


def test_a_long_series_is_thinned_within_its_limits(ax):
    x, y = series(30_000)
    fit = GP(x, y, k.Matern52(0.5, 1.0), noise=0.04).condition()
    plot.fit(fit, ax, limits=(0.5, None))
    shown = ax.lines[1].get_xdata()
    assert len(shown) == 5000 and np.isin(shown, x).all() and shown.min() >= 0.5
    assert legend_of(ax)[0] == f"5,000 of {np.sum(x >= 0.5):,} rows"


@pytest.mark.parametrize("draw", [plot.fit, plot.effects, plot.samples])
def test_a_fast_cycle_is_not_drawn_as_a_slow_one(ax, draw):
    t = np.linspace(0, 1, 40)
    # Once a step of an even grid of 400, and once more over the whole.
    cycle = k.Periodic(1 / 400, lengthscale=1.0, variance=1.0)
    fit = GP(t, np.sin(800 * np.pi * t), cycle, noise=1e-4).condition()
    x, drawn = draw(fit, ax).lines[0].get_data()
    np.testing.assert_allclose(drawn, np.sin(800 * np.pi * x), atol=0.1)
    assert np.corrcoef(drawn[1:], drawn[:-1])[0, 1] < 0.5


def test_a_curve_follows_rows_that_crowd(ax):
    x, y = series()
    grid, centre = plot.fit(known(np.r_[x, 1e4], np.r_[y, 0]), ax).lines[0].get_data()
    np.testing.assert_allclose(np.interp(x, grid, centre), by_hand(x, y, x)[0], atol=1e-7)


def test_thinning_keeps_the_outliers(ax):
    x, y = series(30_000)
    y, odd = y + 50 * x, [7000, 15_000, 22_222]
    y[odd] += [8, -8, 8]
    fit = GP(x, y, k.Matern52(0.5, 100.0), noise=0.04).condition()
    _, faint, bold = plot.fit(fit, ax).lines
    assert sorted(bold.get_xdata()) == list(x[odd]) and bold.get_alpha() > faint.get_alpha()
    shown, scores = plot.residuals(fit, Figure().add_subplot()).lines[0].get_data()
    assert len(shown) == 5000
    np.testing.assert_array_equal(shown[np.abs(scores) > 20], x[odd])


@pytest.mark.parametrize(
    ("noise", "options", "words"),
    [
        (400 * NOISE, {"weights": np.tile([100, 400, 900], 10)}, "weight"),
        (0, {"y_error": np.tile([0.1, 0.2, 0.5], 10)}, "error bar"),
    ],
)
def test_the_band_is_for_an_observation_like_the_data(ax, noise, options, words):
    fit = GP(*series(), k.RBF(LENGTH, 1.0), noise=noise, **options).condition()
    latent = fit.predict(plot.fit(fit, ax).lines[0].get_xdata()).latent_std
    np.testing.assert_allclose(np.ptp(band(ax), axis=0), 2 * Z95 * np.sqrt(latent**2 + NOISE))
    assert legend_of(ax)[2] == f"95% of new observations of median {words}"


def test_limits_with_no_time_zone_are_read_as_the_axis_shows_them(ax):
    hours = pd.date_range("2024-03-09", periods=30, freq="3h", tz="America/New_York")
    plot.fit(GP(hours, series()[1]).condition(), ax, limits=("2024-03-10", hours[-2]))
    expected = date2num([pd.Timestamp("2024-03-10", tz="UTC"), hours[-2]])
    np.testing.assert_allclose(ax.lines[0].get_xydata()[[0, -1], 0], expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("family", [Linear, SparseBayes])
def test_linear_models_keep_the_name_of_y(ax, family):
    x, y = series()
    assert plot.fit(family(x, pd.Series(y, name="yield")).fit(), ax).get_ylabel() == "yield"
    if family is SparseBayes:
        both = family(x, pd.DataFrame({"wheat": y, "rye": -y})).fit()
        assert legend_of(plot.fit(both, Figure().add_subplot())) == ["wheat", "rye"]


def test_a_state_space_model_is_drawn_into_the_future(ax):
    def walk(step):
        return System(transition=1, observation=1, process_noise=step, observation_noise=0)

    y = series()[1]
    plot.fit(StateSpace(y, walk, {"step": 2.0}).condition(), ax, limits=(29, 39))
    np.testing.assert_allclose(ax.lines[0].get_data(), [np.arange(29, 40), [y[-1]] * 11])
    np.testing.assert_allclose(band(ax)[1] - y[-1], Z95 * np.sqrt(2 * np.arange(11)), atol=1e-6)


@pytest.mark.parametrize(("middle", "lowest"), [(180, -180), (0, 0)])
def test_a_map_is_not_cut_where_longitudes_wrap(ax, middle, lowest):
    X, y = noisy_surface()
    X = X + np.array([middle - 0.5, 0])
    kernel = k.Matern32(40.0, 1.0, metric="lonlat")
    whole = GP(X, y, kernel, noise=NOISE).condition()
    wrapped = np.c_[(X[:, 0] - lowest) % 360 + lowest, X[:, 1]]
    mesh = plot.mean(GP(wrapped, y, kernel, noise=NOISE).condition(), ax, points=5).collections[0]
    places = np.reshape(mesh.get_coordinates(), (-1, 2))
    np.testing.assert_allclose(places[[0, -1], 0], [X[:, 0].min(), X[:, 0].max()])
    np.testing.assert_allclose(mesh.get_array().ravel(), whole.predict(places).mean, atol=1e-7)


def test_a_slice_says_where_the_other_columns_are(ax):
    x, y = series()
    fit = GP(pd.DataFrame({"x": x, "soil": ["clay", "sand", "sand"] * 10}), y).condition()
    assert plot.samples(fit, ax, column="x").get_title("left") == "One slice: where soil is sand"
    area = plot.mean(known(*noisy_surface(columns=3)), Figure().add_subplot(), columns=[0, 2])
    assert area.get_title("left") == "Mean of y,\ncolumn 1 at its median"


def test_the_labels_of_many_categories_do_not_overlap(ax):
    sites = np.repeat([f"the field station at number {n}" for n in range(30)], 2)
    ax.figure.set(size_inches=(4, 4), dpi=100)
    labels = rendered(plot.fit(GP(sites, series(60)[1]).condition(), ax)).get_xticklabels()
    boxes = [text.get_window_extent() for text in labels]
    assert len({text.get_text() for text in labels}) == 30
    assert all(left.x1 <= right.x0 + 1 for left, right in pairwise(boxes))


@pytest.mark.parametrize("solver", ["dense", "vecchia"])
def test_a_vague_level_does_not_flatten_its_term(ax, solver):
    kernel = k.RBF(2.0, 1e6) + k.Constant(1e6)
    plot.components(GP(*series(), kernel, noise=NOISE, solver=solver).condition(), ax)
    assert np.ptp(ax.lines[0].get_ydata()) > 0.5 * np.ptp(ax.get_ylim())
    assert ("cut off" in ax.get_title("left")) == (solver == "vecchia")


def test_maps_hold_the_mean_and_the_uncertainty(ax):
    X, y = noisy_surface()
    fit = known(pd.DataFrame(X, columns=["east", "north"]), y)
    assert rendered(plot.fit(fit, ax, points=7)) is ax
    alone = plot.uncertainty(fit, Figure().add_subplot(), columns=["north", "east"], latent=False)
    for panel, part, order in ((ax, 0, 1), (ax.figure.axes[1], 1, 1), (alone, 1, -1)):
        mesh = panel.collections[0]
        expected = by_hand(X, y, np.reshape(mesh.get_coordinates(), (-1, 2))[:, ::order])[part]
        expected = np.sqrt(expected**2 + NOISE) if panel is alone else expected
        np.testing.assert_allclose(mesh.get_array().ravel(), expected, atol=1e-7)
        assert [panel.get_xlabel(), panel.get_ylabel()] == ["east", "north"][::order]


def test_a_map_takes_dates_and_categories(ax):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=30), "site": list("abc") * 10})
    y = np.tile([1.0, 5.0, 2.0], 10) + 0.01 * series()[1]
    rendered(plot.mean(GP(X, y).fit(), ax, points=4))
    np.testing.assert_allclose(ax.collections[0].get_array().T, [[1, 5, 2]] * 4, atol=0.05)
    assert [text.get_text() for text in ax.get_yticklabels()] == list("abc")


def test_effects_are_slices_through_the_medians(ax):
    X, y = noisy_surface(columns=3)
    rendered(plot.fit(known(np.c_[X, np.ones(50)], y), ax))
    assert [panel.get_xlabel() for panel in ax.figure.axes] == [f"column {c}" for c in range(3)]
    for column, panel in enumerate(ax.figure.axes):
        new = np.tile(np.median(X, axis=0), (len(panel.lines[0].get_xdata()), 1))
        new[:, column], centre = panel.lines[0].get_data()
        mean, std = by_hand(X, y, new)
        np.testing.assert_allclose([centre, band(panel)[1]], [mean, mean + Z95 * std], atol=1e-7)
        low, high = panel.get_ylim()
        assert low < band(panel)[0].min() and band(panel)[1].max() < high
    assert ax.get_title("left") == "Bands hold 95% of the function; other columns at their median"


@pytest.mark.parametrize("family", [Linear, SparseBayes])
def test_effects_keep_the_strongest_of_many_columns(family):
    rng = np.random.default_rng(0)
    X, slopes = rng.random((200, 15)), np.r_[0, 0, 0, np.arange(1, 13.0)]
    frame = pd.DataFrame(X, columns=list("abcdefghijklmno"))
    fit = family(frame, X @ slopes + 0.01 * rng.normal(size=200)).fit()
    figure = plot.effects(fit, Figure().add_axes((0.1, 0.1, 0.8, 0.8))).figure
    assert "".join(panel.get_xlabel() for panel in figure.axes) == "defghijklmno"
    drawn = [np.polyfit(*panel.lines[0].get_data(), 1)[0] for panel in figure.axes]
    np.testing.assert_allclose(drawn, slopes[3:], atol=0.02)


def test_an_evidence_draws_its_own_predictions(ax):
    x, y = series()
    evidence = Linear(x, y, prior=NormalGamma(0, 0.01, 1, 0.1)).evidence()
    grid, centre = plot.fit(evidence, ax).lines[0].get_data()
    np.testing.assert_allclose(centre, evidence.predict(grid).median)
    assert np.polyfit(grid, centre, 1)[0] < -1


def test_other_families_draw_each_output(ax):
    t = np.linspace(0, 2, 9)
    seen = {"a": np.exp(-t), "b": np.where(t == 1, np.nan, 1 - np.exp(-t))}
    model = ODE(t, seen, lambda t, y, r: (-r * y[0], r * y[0]), {"r": 1.0}, {"a": 1.0, "b": 0.0})
    plot.fit(model.condition(), ax)
    grid = ax.lines[0].get_xdata()
    curves = [line.get_ydata() for line in ax.lines[::2]]
    np.testing.assert_allclose(curves, [np.exp(-grid), 1 - np.exp(-grid)], atol=1e-5)
    assert legend_of(ax) == ["a", "b"]

    def level(noise):
        return System(transition=1, observation=1, process_noise=0, observation_noise=noise)

    y = series()[1]
    steps = plot.fit(StateSpace(y, level, {"noise": 1.0}).condition(), Figure().add_subplot())
    np.testing.assert_allclose(steps.lines[0].get_data(), [np.arange(30), [y.mean()] * 30])


@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_components_are_each_terms_share_about_its_average(ax, solver):
    X, y = noisy_surface()
    terms = [
        k.Matern52(0.5, 1.0, columns=1, name="slow"),
        k.Matern32(0.2, 1.0, columns=1 * (solver != "dense")),
    ]
    fit = GP(X, y, terms[0] + terms[1] + k.White(0.01), noise=NOISE, solver=solver).condition()
    rendered(plot.components(fit, ax, points=20))
    K = terms[0](X) + terms[1](X) + 0.05 * np.eye(50) + 1e6  # a vague constant stands for the mean
    for panel, term in zip(ax.figure.axes, terms, strict=True):
        grid, centre = panel.lines[0].get_data()
        new, centring = np.c_[grid, grid], np.eye(20) - 1 / 20
        cross = centring @ term(new, X)
        std = np.diag(centring @ term(new) @ centring - cross @ np.linalg.solve(K, cross.T)) ** 0.5
        mean = cross @ np.linalg.solve(K, y)
        np.testing.assert_allclose([centre, band(panel)[1]], [mean, mean + Z95 * std], atol=1e-5)
    assert ax.get_title("left").startswith("slow") and ax.get_xlabel() == "column 1"


def test_components_and_the_linear_mean_add_up_to_the_fit(ax):
    kernel = (k.RBF() + k.Matern12()) * k.Periodic() + k.Matern32()
    fit = GP(*series(), kernel, mean="linear").condition()
    grids, parts = zip(
        *(a.lines[0].get_data() for a in plot.components(fit, ax).figure.axes), strict=True
    )
    assert len(parts) == 3
    whole = fit.predict(grids[0]).mean
    np.testing.assert_allclose(sum(parts), whole - whole.mean(), atol=1e-9)


def test_samples_have_the_posteriors_moments(ax):
    x, y = series()
    plot.samples(known(x, y), ax, size=300, points=5, limits=(0, 1.6))
    paths = np.array([line.get_ydata() for line in ax.lines[:300]])
    mean, std = by_hand(x, y, ax.lines[0].get_xdata())
    assert (np.abs(paths.mean(axis=0) - mean) < 0.2 * std).all()
    np.testing.assert_allclose(paths.std(axis=0), std, rtol=0.15)


@pytest.mark.parametrize("warp", [None, "log"])
def test_residuals_and_calibration_are_those_of_refitting(ax, warp):
    x, y = series()
    fit = known(x, np.exp(y) if warp else y, warp=warp)
    y = np.exp(y).mean() + np.exp(y).std() * stats.zscore(y) if warp else y
    mean, std = np.hstack([by_hand(np.delete(x, i), np.delete(y, i), x[[i]]) for i in range(30)])
    scores = (y - mean) / np.sqrt(std**2 + NOISE)
    np.testing.assert_allclose(plot.residuals(fit, ax).lines[0].get_data(), [x, scores], atol=1e-6)
    assert f"{np.mean(np.abs(scores) < Z95):.1%}" in legend_of(ax)[0]
    levels, held = plot.calibration(fit, Figure().add_subplot()).lines[0].get_data()
    expected = [np.mean(2 * stats.norm.cdf(np.abs(scores)) - 1 < level) for level in levels]
    np.testing.assert_allclose(held, expected)


def test_held_out_rows_serve_any_regression(ax):
    X, y = noisy_surface(rows=60)
    y[-1] = np.nan
    fit = Linear(X[:40], y[:40]).fit()
    plot.residuals(fit, ax, X=X[40:], y=y[40:])
    old, new = np.c_[np.ones(40), X[:40]], np.c_[np.ones(19), X[40:59]]
    slopes, (squares,), *_ = np.linalg.lstsq(old, y[:40])
    std = np.sqrt(squares / 40 * (1 + np.diag(new @ np.linalg.solve(old.T @ old, new.T))))
    expected = [new @ slopes, (y[40:59] - new @ slopes) / std]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected, atol=1e-5)


def test_profiles_of_a_bowl(ax):
    fit = bowl().fit()
    a, rise = plot.profile(fit, "a", values=[3, 1, 0], ax=ax).lines[0].get_data()
    np.testing.assert_allclose([a, rise], [[0, 1, 3], [0.75, 0, 3]], atol=1e-5)
    assert ax.lines[1].get_ydata()[0] == pytest.approx(stats.chi2(1).ppf(0.95) / 2)

    found = fit.profile("a", "b", values=[np.linspace(-2, 4, 25), np.linspace(-5, 2, 29)])
    plane = rendered(plot.profile(found, ax=Figure().add_subplot()))
    a, b = (plane.collections[1].get_paths()[0].vertices - [1, -2]).T
    np.testing.assert_allclose(a * a + a * b + b * b, stats.chi2(2).ppf(0.95) / 2, atol=0.02)
    assert (plane.get_xlabel(), plane.get_ylabel()) == ("a", "b")


def test_the_path_runs_downhill_from_the_start(ax):
    fit = bowl().fit(starts=1)
    a, b = plot.path(fit, "a", "b", ax=ax).lines[0].get_xydata().T
    np.testing.assert_allclose([a[[0, -1]], b[[0, -1]]], [[3, 1], [2, -2]], atol=1e-2)
    energies = (a - 1) ** 2 + (a - 1) * (b + 2) + (b + 2) ** 2
    heights = rendered(plot.path(fit, ax=Figure().add_subplot())).lines[0].get_ydata()
    np.testing.assert_allclose(heights, energies - energies[-1], atol=1e-9)
    assert (np.diff(heights) < 0).all()
    np.testing.assert_allclose(
        plot.path(fit, "b", ax=Figure().add_subplot()).lines[0].get_ydata(), b
    )


def test_a_path_has_every_stage_and_start(ax):
    fit = GP(*noisy_surface(rows=200)).fit(starts=3)
    plot.path(fit, "noise", ax=ax)
    runs = [line for line in ax.lines if line.get_marker() != "None"]
    assert [text.get_text() for text in ax.texts] == ["stage 1", "2"] and len(runs) >= 4
    last = [line for line in runs if line.get_marker() == "o"][-1]
    assert last.get_ydata()[-1] == pytest.approx(fit.parameters["noise"], rel=0.02)


def test_the_path_of_em_is_its_history(ax):
    fit = two_lines(1)
    np.testing.assert_allclose(
        plot.path(fit, ax=ax).lines[0].get_ydata(), fit.history[-1] - fit.history
    )


def test_the_gate_and_the_experts_divide_at_the_jump(ax):
    fit = two_lines(1)
    (x, first), (_, second) = (line.get_data() for line in plot.gate(fit, ax).lines)
    np.testing.assert_allclose(first + second, 1)
    assert x[np.abs(first - 0.5).argmin()] == pytest.approx(0.4, abs=0.02)
    lines = rendered(plot.experts(fit, Figure().add_subplot())).lines
    for (x, centre), (rows, _) in ((a.get_data(), b.get_data()) for a, b in (lines[:2], lines[2:])):
        left, drawn = rows.mean() < 0.4, np.isfinite(centre)
        assert ((rows < 0.4) == left).all() and not drawn[-1 if left else 0]
        np.testing.assert_allclose(centre[drawn], (x if left else 5 - 2 * x)[drawn], atol=0.05)


def test_the_gate_in_more_columns(ax):
    colours = rendered(plot.gate(two_lines(2), ax, points=11)).collections[0].get_array()
    blue = colours[..., 2] > colours[..., 0]
    assert (blue[:, :4] == blue[0, 0]).all() and (blue[:, 5:] != blue[0, 0]).all()
    panels = plot.gate(two_lines(3), Figure().add_subplot()).figure.axes
    assert [np.ptp(panel.lines[0].get_ydata()) > 0.99 for panel in panels] == [True, False, False]


def test_a_gate_over_categories_names_each_region_inside_it(ax):
    X = pd.DataFrame({"x": series(60)[0], "site": list("abc") * 20})
    fit = Experts(X, series(60)[1] * np.where(X.site == "b", 9, 0.1), 2, "linear").fit(starts=4)
    sites = {text.get_text(): text.get_position()[1] for text in plot.gate(fit, ax, points=5).texts}
    assert sites[f"expert {1 + fit.gate(X[1:2]).argmax()}"] == 1
    marks = plot.gate(fit, Figure().add_subplot(), columns="site").lines[0]
    np.testing.assert_allclose(np.abs(np.diff(marks.get_ydata())), 1, atol=0.1)


def test_the_tempering_curve_is_the_power_posteriors(ax):
    data = np.array([0.3, 1.1, 0.7])
    evidence = normal_mean().evidence("stepping-stone", stones=5, length=1000)
    powers, means = rendered(plot.tempering(evidence, ax)).lines[0].get_data()
    variance = 1 / (1 + 3 * powers)
    gaps = np.subtract.outer(powers * data.sum() * variance, data)
    np.testing.assert_allclose(
        means, stats.norm.logpdf(gaps).sum(axis=1) - 1.5 * variance, atol=0.4
    )
    assert (powers[0], powers[-1]) == (0, 1)


def test_draws_show_the_posterior(ax):
    rendered(plot.draws(normal_mean().evidence(), ax=ax))
    marks = [line.get_xdata()[0] for line in ax.lines]
    np.testing.assert_allclose(marks, stats.norm(2.1 / 4, 0.5).ppf([0.5, 0.025, 0.975]), atol=0.1)
    counts, edges, _ = ax.patches[0].get_data()
    assert np.average(edges[1:] + edges[:-1], weights=counts) / 2 == pytest.approx(0.525, abs=0.05)

    evidence = Linear(*series(), prior=NormalGamma(0, 0.01, 1, 0.1)).evidence()
    pair = plot.draws(evidence, "slope", "noise", ax=Figure().add_subplot())
    expected = [evidence.draws[name][0] for name in ("slope", "noise")]
    np.testing.assert_array_equal(pair.lines[0].get_data(), expected)


def test_a_comparison_has_gaps_and_error_bars(ax):
    result = compare({"$worse{$": normal_mean(shift=-3), "better": normal_mean()})
    rendered(plot.comparison(result, ax))
    assert [text.get_text() for text in ax.get_yticklabels()] == ["better", "$worse{$"]
    for bars, gap, each in zip(ax.collections, (0, -3), result.evidences.values(), strict=True):
        expected = [gap - 2 * each.error, gap + 2 * each.error]
        np.testing.assert_allclose(bars.get_segments()[0][:, 0], expected, atol=1e-4)


def test_bounds_are_not_drawn_as_bayes_factors(ax):
    fixed = [Parameter(value, fixed=True) for value in (LENGTH, 1.0, NOISE)]
    model = GP(*series(), k.RBF(*fixed[:2]), noise=fixed[2], mean="zero", solver=Inducing(30))
    plot.comparison(compare({"sparse": model}), ax)
    x, y = series()
    exact = stats.multivariate_normal(cov=rbf(x, x) + NOISE * np.eye(30)).logpdf(y)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(exact, abs=0.01)
    assert ax.get_yticklabels()[0].get_text() == "sparse (lower bound)"


def test_a_figure_is_made_if_needed_and_no_setting_changes():
    matplotlib.use("Agg")
    from matplotlib import pyplot

    before = dict(matplotlib.rcParams)
    ax = rendered(plot.fit(known(*noisy_surface())))
    assert pyplot.gcf() is ax.figure and dict(matplotlib.rcParams) == before
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda fit: plot.fit(fit.model), r"given a GP. Pass what its fit\(\)"),
        (lambda fit: plot.fit(fit, ax=[1, 2]), "ax is a list"),
        (lambda fit: plot.fit(fit, limits=(2, 1)), "two numbers in order"),
        (lambda fit: plot.fit(fit, limits=("soon", None)), "two numbers in order"),
        (lambda fit: plot.fit(fit, limits=3), "two numbers in order"),
        (lambda fit: plot.fit(fit, level=95), "level is 95"),
        (lambda fit: plot.fit(bowl().fit()), "does not predict y"),
        (lambda fit: plot.fit(Linear(None, [1, 2, 4]).fit()), "no inputs"),
        (lambda fit: plot.mean(fit), "two columns, and has 1"),
        (lambda fit: plot.effects(fit, columns="age"), "asks for column 'age'"),
        (lambda fit: plot.samples(known(*noisy_surface())), "Choose with column="),
        (lambda fit: plot.gate(fit), "a fit of Experts"),
        (lambda fit: plot.components(two_lines(1)), "a GP's fit"),
        (lambda fit: plot.residuals(two_lines(1)), "as X= and y="),
        (lambda fit: plot.calibration(fit, X=[1]), "both X and y"),
        (lambda fit: plot.path(fit), "no record of a search"),
        (lambda fit: plot.path(GP(*series()).fit(), "mean.constant"), "solved for exactly"),
        (lambda fit: plot.draws(fit), "plot.samples"),
        (lambda fit: plot.profile(fit, "noise", Figure().add_subplot()), "the axes as ax="),
        (lambda fit: plot.samples(normal_mean().evidence()), "given an Evidence"),
        (lambda fit: plot.draws(normal_mean().evidence(), "b"), "Choose from 'a'"),
        (lambda fit: plot.tempering(normal_mean().evidence()), "stepping-stone"),
        (lambda fit: plot.comparison({}), "what compare returned"),
    ],
)
def test_a_picture_that_makes_no_sense_says_why(draw, words):
    with pytest.raises((TypeError, ValueError), match=words):
        draw(known(*series()))


def test_results_show_as_html_with_the_words_of_their_summaries():
    X, y = noisy_surface()
    model = Linear(pd.DataFrame(X, columns=["<b>&", "$a$"]), y)
    fit, evidence = model.fit(), model.evidence()
    profile, ranking = fit.profile("slope[<b>&]", points=3), compare({"<i>": evidence})
    for result in (fit, evidence, profile, ranking, two_lines(1), known(X, y)):
        page = ElementTree.fromstring(result._repr_html_().replace("<br>", " "))
        assert page.find(".//table") is not None and "mathjax_ignore" in page.get("class")
        words = [word for word in str(result).split() if word.strip("-") or len(word) == 1]
        assert " ".join(page.itertext()).split() == words
    cells = ElementTree.fromstring(fit._repr_html_().replace("<br>", "")).findall(".//tr")[2]
    assert cells[0].text == "slope[<b>&]"
    slope = np.linalg.lstsq(np.c_[X, np.ones(50)], y)[0][0]
    assert float(cells[1].text) == pytest.approx(slope, rel=1e-4)


def test_a_parameter_without_effect_is_undetermined_and_not_at_a_limit():
    sequences = {"a": "AACGTTAC", "b": "AACGTTAC", "c": "AACGTAAT", "d": "AGCGCAAT", "gap": "-" * 8}
    fit = Phylogeny(sequences, "((((a,gap),b),c),d);").fit()
    rows = {line.split()[0]: line for line in str(fit).splitlines() if line}
    assert rows["lengths[gap]"].endswith("undetermined") and "lower limit" in rows["lengths[b]"]

    starts = {"a": Parameter(0.5, bounds=(0, 1)), "idle": Parameter(1.0, bounds=(0, 1))}
    errors = Model.from_function(lambda a, idle: 1e-3 * a, starts).fit(starts=1).standard_errors
    assert np.isnan(errors["a"]) and errors["idle"] == np.inf


@pytest.mark.parametrize("width", [3, 9])
def test_any_span_of_dates_gets_ticks(width):
    ax = Figure(figsize=(width, 2)).add_subplot()
    days = pd.date_range("2020-01-01", periods=30)
    start = plot.fit(GP(days, series()[1]).condition(), ax).get_xlim()[0]
    for span in np.geomspace(1e-4, 1e5, 300):
        ax.set_xlim(start, start + span)
        assert 2 <= len(ax.get_xticks()) <= 15
