"""Vecchia, inducing points, the default beyond the dense solver, and a cluster. Sizes are rows.

GPyTorch cannot share a process with GPBoost, so `benchmarks.large` compares with it.
"""

from contextlib import ExitStack
from functools import cache, partial

import gpboost
import joblib
import numpy as np
from dask.distributed import Client
from scipy.linalg import blas

from benchmarks.sweep.case import Case, process
from gpevidence import GP, GPRegressor, Inducing, Vecchia, kernels

SIZES, FEWER, BEYOND_DENSE = (100, 2000, 20_000), (100, 500, 5000), (11_000, 110_000)
NEIGHBOURS, POINTS = 20, 200
VECCHIA, INDUCING = Vecchia(NEIGHBOURS), Inducing(POINTS)
NEW = np.random.default_rng(0).random((1000, 2))
PEER = {"cov_function": "matern_ard", "cov_fct_shape": 2.5, "num_neighbors": NEIGHBOURS}


@cache
def data(rows, frequency=20):
    rng = np.random.default_rng([rows, frequency])
    X, waves = rng.random((rows, 2)), frequency * rng.standard_t(5, (2, 40))
    f = np.cos(X @ waves + rng.uniform(0, 7, 40)).sum(axis=1) / np.sqrt(20)
    return X, f + 0.2 * rng.normal(size=rows)


def peer(X, approximation="vecchia"):
    points = min(POINTS, len(X) // 2)
    return gpboost.GPModel(gp_coords=X, gp_approx=approximation, num_ind_points=points, **PEER)


@cache
def conditioned(rows, solver):
    kernel = kernels.Matern52([0.1, 0.1], 1.0)
    return GP(*data(rows), kernel, noise=0.04, solver=solver).condition()


def beside_gpboost(name, solver, approximation, frequency):
    values = np.array([0.04, 1.0, 0.1, 0.1])

    def fits(through, rows):
        X, y = data(rows, frequency)
        ours = {
            "script": lambda: GP(X, y, solver=solver).fit(),
            "estimator": lambda: GPRegressor(solver=solver).fit(X, y),
        }
        theirs = lambda: peer(X, approximation).fit(y=y, X=np.ones((rows, 1)))  # noqa: E731
        return ours[through], theirs if rows < FEWER[-1] else None

    def value(rows):
        X, y = data(rows)
        theirs = partial(peer(X, approximation).neg_log_likelihood, values, y)
        return conditioned(rows, solver).model.energy, theirs

    def prediction(rows):
        X, y = data(rows)
        model = peer(X, approximation)
        model.set_prediction_data(num_neighbors_pred=VECCHIA.prediction_neighbours)
        theirs = partial(model.predict, y=y, gp_coords_pred=NEW, cov_pars=values, predict_var=True)
        return partial(conditioned(rows, solver).predict, NEW), theirs

    for through in ("script", "estimator"):
        yield Case(f"{name}: fit", through, "GPBoost", FEWER, partial(fits, through))
    yield Case(f"{name}: value", "script", "GPBoost", SIZES, value)
    yield Case(
        f"{name}: mean and std of 1,000 rows", "script", "GPBoost", SIZES, prediction, (0, 0)
    )


def beside_itself(name, solver):
    def verb(feature, floor, ours, other, sizes=SIZES, needs=(1, 1)):
        def jobs(rows):
            return [partial(job, conditioned(rows, solver)) for job in (ours, other)]

        return Case(f"{name}: {feature}", "script", f"floor: {floor}", sizes, jobs, needs)

    def value(fit):
        return fit.model.energy()

    def at_new(fit):
        return fit.predict(NEW)

    def at_old(fit):
        return fit.predict(fit.model.X)

    def afresh(fit):
        return GP(fit.model.X, fit.model.y, fit.kernel, solver=solver).condition()

    def in_strips(count, fit):
        return fit.loo((fit.model.X[:, 0] * count).astype(int))

    yield verb("value and gradient", "value", lambda fit: fit.model.energy(gradient=True), value)
    for feature, job in {
        "gradients at 1,000 rows": lambda fit: fit.predict(NEW, gradient=True),
        "10 paths on 1,000 rows": lambda fit: fit.sample(NEW, 10),
        "covariance of 1,000 rows": lambda fit: fit.predict(NEW, covariance=True),
    }.items():
        yield verb(feature, "mean and std", job, at_new, needs=(0, 0))
    for feature, job in {
        "leave-one-out": lambda fit: fit.loo(),
        "leave out 5 groups": partial(in_strips, 5),
        "leave out 200 groups": partial(in_strips, 200),
    }.items():
        yield verb(feature, "predicting the rows", job, at_old, FEWER)
    yield verb("update by one row", "condition", lambda fit: fit.update(NEW[0], 0.0), afresh)
    yield verb("condition and summary", "condition", lambda fit: str(afresh(fit)), afresh)


def others():
    def products(rows):
        A, L = np.ones((POINTS, rows), order="F"), np.eye(POINTS, order="F")
        floor = lambda: blas.dsyrk(1.0, blas.dtrsm(1.0, L, A, lower=1))  # noqa: E731
        return conditioned(rows, INDUCING).model.energy, floor

    def default(frequency, rows):
        X, y = data(rows, frequency)
        return lambda: GP(X, y).fit(), lambda: GP(X, y, solver="vecchia").energy(gradient=True)

    def evidence(rows):
        energy = conditioned(rows, VECCHIA).model.energy
        ours = lambda: GP(*data(rows), solver=VECCHIA).evidence()  # noqa: E731
        return ours, lambda: [energy() for _ in range(100)]

    def cold(rows):
        made = f"from numpy import *; X = random.default_rng(0).random(({rows}, 2)); "
        made += "y = sin(30 * X).sum(axis=1) + 0.2 * sin(1e4 * X[:, 1]); "
        ours = f"from gpevidence import *; GP(X, y, solver={VECCHIA}).fit()"
        theirs = (
            f"import gpboost as g; g.GPModel(gp_coords=X, gp_approx='vecchia', **{PEER}).fit(y)"
        )
        return process("-c", made + ours), process("-c", made + theirs)

    yield Case("inducing: value", "script", "floor: trsm and syrk", SIZES, products)
    for name, frequency in (("smooth", 2), ("rough", 100)):
        jobs = partial(default, frequency)
        yield Case(f"default fit, {name}", "script", "floor: one gradient", BEYOND_DENSE, jobs)
    yield Case("vecchia: evidence", "script", "floor: 100 values", (200, 2000), evidence)
    yield Case("vecchia: cold fit", "script", "GPBoost", (200, 2000), cold)


def on_a_cluster():
    with ExitStack() as stack:

        @cache
        def client():
            local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            return stack.enter_context(Client(**local, threads_per_worker=1))

        def jobs(solver, rows):
            step = partial(conditioned(rows, solver).model.energy, gradient=True)

            def spread():
                with client().as_current(), joblib.parallel_config(backend="dask"):
                    step()

            return spread, step

        for solver in (VECCHIA, INDUCING):
            feature, sizes = f"{solver.name}: value and gradient on Dask", (10_000, 100_000)
            yield Case(feature, "script", "floor: threads", sizes, partial(jobs, solver))


def cases():
    for solver, approximation, frequency in ((VECCHIA, "vecchia", 20), (INDUCING, "fitc", 3)):
        yield from beside_gpboost(solver.name, solver, approximation, frequency)
        yield from beside_itself(solver.name, solver)
    yield from others()
    yield from on_a_cluster()
