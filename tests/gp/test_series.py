"""Gaussian processes through the state-space solver, as users meet it."""

import _thread
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpevidence import GP, GPRegressor, NumericalError, Parameter
from gpevidence import kernels as k
from gpevidence.numerics import kalman
from tests.support import reference_data, rms


def signal(t):
    return np.sin(t / 3 + np.sin(t / 11)) + 0.5 * np.sin(t / 40)


def series(rows, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, rows / 2, rows)
    return t, signal(t) + noise * rng.normal(size=rows)


def markov_kernel(rng, depth=2):
    if depth and rng.random() < 0.7:
        a, b = markov_kernel(rng, depth - 1), markov_kernel(rng, 0)
        return a + b if rng.random() < 0.6 else a * b
    kinds = (k.Matern12, k.Matern32, k.Matern52, k.SHO, k.Brownian, k.Linear, k.Constant)
    return kinds[rng.integers(len(kinds))](columns=1)


@pytest.mark.parametrize("seed", range(12))
def test_any_model_equals_dense(seed):
    rng, (t, y) = np.random.default_rng(seed), series(70, seed)
    X, new = np.c_[rng.normal(size=70), t.round()], rng.uniform(-5, 40, (9, 2))
    options = {
        "mean": ["zero", "constant", "linear", 0.3][seed % 4],
        "y_error": rng.uniform(0, 0.3, 70) if seed % 3 == 0 else None,
        "weights": rng.integers(0, 4, 70) if seed % 2 else None,
    }
    kernel = markov_kernel(rng)

    def results(solver):
        model = pickle.loads(pickle.dumps(GP(X, y, kernel, solver=solver, **options)))
        fit, (energy, gradient) = model.condition(), model.energy(gradient=True)
        fit = pickle.loads(pickle.dumps(fit))
        joint, loo = fit.predict(new, covariance=True), fit.loo()
        slopes = np.hstack([gradient[name] * fit.parameters[name] for name in gradient])
        return energy, slopes, joint.mean, joint.covariance, loo.mean, loo.std

    for got, expected in zip(results("statespace"), results("dense"), strict=True):
        assert_allclose(got, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("kernel", [k.Matern52(3.0), k.Brownian(origin=20.0) + k.Periodic(9.0)])
@pytest.mark.parametrize("grouping", ["blocks", "folds", "scattered", "all"])
def test_groups_left_out_equal_dense(kernel, grouping, monkeypatch):
    monkeypatch.setattr("gpevidence.numerics.kalman._MOST_STEPS", 17)
    t, y = series(90)
    scattered = np.random.default_rng(0).integers(0, 40, 90)
    groups = {"blocks": t // 4, "folds": np.arange(90) % 3, "scattered": scattered, "all": 0 * t}
    mean = "zero" if grouping == "all" else "linear"
    ours, dense = (
        GP(t.round(), y, kernel, noise=0.05, mean=mean, solver=solver)
        .condition()
        .loo(groups=groups[grouping])
        for solver in ("statespace", "dense")
    )
    assert_allclose([ours.mean, ours.std], [dense.mean, dense.std], atol=1e-8)


@pytest.mark.parametrize("kernel", [None, k.SHO() + k.Matern12()], ids=repr)
def test_the_fit_is_the_dense_one(kernel):
    t, y = series(300)
    ours, dense = (GP(t, y, kernel, solver=solver).fit() for solver in ("statespace", "dense"))
    assert ours.log_likelihood > dense.log_likelihood - 0.01
    assert "statespace solver (exact)" in str(ours)
    assert ours.standard_errors["noise"] == pytest.approx(dense.standard_errors["noise"], rel=0.05)


@pytest.mark.parametrize("kernel", [k.Matern52(), k.Matern32() * k.Periodic(9.0), k.Brownian()])
def test_with_no_noise_it_interpolates(kernel):
    t = np.r_[np.linspace(0, 30, 80), 7 + 1e-9 * np.arange(5)]
    fit = GP(t, np.sin(t), kernel, noise=0, solver="statespace").fit()
    prediction = fit.predict(t)
    assert_allclose(prediction.mean, np.sin(t), atol=1e-5)
    assert prediction.std.max() < 1e-3


def test_steps_of_a_billionth_of_a_lengthscale_do_not_pile_up_rounding():
    """The function is then a constant, and the likelihood has a closed form."""
    n, noise = 200_000, 1e-4
    y = 0.7 + noise**0.5 * np.random.default_rng(0).normal(size=n)
    model = GP(np.arange(n) * 1e-14, y, k.Matern52(1.0, 1.0), noise=noise, mean="zero")
    misfit = n * y.var() / noise + n * y.mean() ** 2 / (n + noise)
    expected = 0.5 * (misfit + n * np.log(2 * np.pi * noise) + np.log1p(n / noise))
    assert model.energy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("times", [12, 400])
def test_sample_paths_have_the_predicted_moments(times):
    t, y = series(40)
    kernel = k.Matern52(2.0) + k.Brownian(0.05, origin=5.0) + k.Constant()
    fit = GP(t, y, kernel, solver="statespace").condition()
    new = np.random.default_rng(0).permutation(np.linspace(-5, 30, times))
    paths, expected = fit.sample(new, 4000), fit.predict(new, covariance=True)
    scale = np.outer(expected.latent_std, expected.latent_std)
    assert np.abs((paths.mean(axis=0) - expected.mean) / expected.latent_std).max() < 0.07
    assert np.abs((np.cov(paths.T) - expected.latent_covariance) / scale).max() < 0.1


def test_auto_filters_long_series_only():
    t, y = series(40_000)
    assert "dense" in GP(t[:2000], y[:2000])._title()
    assert "dense" in GP(t[:3000], y[:3000], k.RBF())._title()
    fit = GP(t, y).fit()
    assert "statespace" in str(fit) and fit.converged
    assert fit.profile("noise", points=3).energy.min() == pytest.approx(fit.energy, abs=0.01)
    new = np.linspace(0, 20_000, 30_000)
    prediction = fit.predict(new)
    assert 0.7 < rms((prediction.mean - signal(new)) / prediction.latent_std) < 1.1
    assert GPRegressor().fit(t[:, None], y).score(t[:, None], y) > 0.9


def test_threads_share_a_fit():
    t, y = series(30_000)
    model = GP(t, y, k.Matern52(5.0, 1.0), noise=0.04)
    queries = np.linspace(0, 15_000, 400).reshape(4, -1)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.condition().predict, queries))
    alone = model.condition().predict(queries.ravel())
    assert_allclose(np.ravel([each.mean for each in together]), alone.mean, atol=1e-10)
    assert_allclose(np.ravel([each.std for each in together]), alone.std, atol=1e-10)


def test_ctrl_c_waits_for_one_short_stretch_at_most(monkeypatch):
    lengths, run_filter = [], kalman.run_filter

    def interrupted(stretch, *others):
        lengths.append(stretch.data.shape[-1])
        if len(lengths) == 2:
            (thread := threading.Thread(target=_thread.interrupt_main)).start()
            thread.join()
        return run_filter(stretch, *others)

    monkeypatch.setattr(kalman, "run_filter", interrupted)
    with pytest.raises(KeyboardInterrupt):
        GP(*series(100_000), k.Periodic(7.0, 0.3)).energy()
    assert len(lengths) == 2 and max(lengths) < 1000


def test_a_fast_cycle_in_a_long_series_is_found():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 120_000, 120_000))
    y = np.sin(2 * np.pi * t / 5.3) + rng.normal(size=len(t))
    assert GP(t, y, k.SHO()).fit().parameters["sho.period"] == pytest.approx(5.3, rel=1e-5)


def test_sunspots_have_their_cycle():
    fit = GP(*reference_data("sunspots_monthly").T, k.SHO() + k.Matern12()).fit()
    assert "statespace" in str(fit)
    assert fit.parameters["sho.period"] == pytest.approx(10.6, abs=0.7)


def test_evidence_is_the_same_with_either_solver():
    t, y = series(60)
    ours, dense = (GP(t, y, solver=solver).evidence() for solver in ("statespace", "dense"))
    assert abs(ours.log_evidence - dense.log_evidence) < 3 * np.hypot(ours.error, dense.error)
    assert_allclose(ours.predict([3.0]).mean, dense.predict([3.0]).mean, atol=0.02)


class Stretched(k.Matern32):
    def profile(self, squared_distance):
        return super().profile(4 * squared_distance)


@pytest.mark.parametrize(
    ("kernel", "named"),
    [
        (k.Matern32(columns=0) + k.RBF(columns=0), "RBF has none"),
        (k.Matern(0.8, columns=0), "Matern with nu=0.8"),
        (k.ChangePoint(k.White(), k.White(), columns=0), "ChangePoint"),
        (Stretched(columns=0), "Stretched"),
        (k.Matern32(), "2 columns"),
    ],
)
def test_a_kernel_with_no_such_form_is_named(kernel, named):
    with pytest.raises(ValueError, match=named):
        GP(np.eye(2), [1, 2], kernel, solver="statespace")


def test_too_many_harmonics_go_to_the_dense_solver_or_are_refused():
    (t, y), spiky = series(1_000_000), k.Periodic(7.0, Parameter(1e-3, fixed=True))
    ours, dense = (GP(t[:50], y[:50], spiky, solver=s).energy() for s in ("statespace", "dense"))
    assert ours == dense
    with pytest.raises(NumericalError, match="states, over the limit"):
        GP(t, y, k.Periodic(7.0, 1e-3)).energy()


def test_compiled_code_is_cached(tmp_path):
    code = (
        "from gpevidence.numerics.recursions import tangent;print(len(tangent(0).stats.cache_hits))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in "12"]
    assert list(map(int, runs)) == [0, 1]


@pytest.mark.parametrize(
    ("rows", "size", "scale"), [(5000, 0.3, 8), (40_000, 0.2, 8), (200_000, 0.1, 100)]
)
def test_a_faint_signal_is_not_lost_with_the_subsample(rows, size, scale):
    t = np.arange(rows)
    y = size * np.sin(t / scale) + np.random.default_rng(0).normal(size=rows)
    informed = GP(t, y, k.Matern52(scale, size**2), noise=1.0).fit(starts=1)
    assert GP(t, y).fit().log_likelihood > informed.log_likelihood - 0.5


@pytest.mark.parametrize("seed", range(5))
def test_a_sum_keeps_its_fine_term(seed):
    t = np.arange(40_000)
    y = 0.3 * np.sin(t / 3) + np.sin(t / 100) + np.random.default_rng(seed).normal(0, 0.3, len(t))
    informed = GP(t, y, k.Matern52(5, 0.1) + k.Matern52(300, 1)).fit(starts=1)
    assert (
        GP(t, y, k.Matern52() + k.Matern52()).fit().log_likelihood > informed.log_likelihood - 0.5
    )
