"""Evidence by each method, comparison, averaged predictions, and models of a user's function."""

from functools import cache, partial

import numpy as np
from scipy import optimize, stats
from scipy.linalg import lapack

from benchmarks.evidence import nested
from benchmarks.sweep.case import Case, process
from gpevidence import GP, Mean, Model, Parameter, compare, kernels
from gpevidence.inference.evidence import METHODS
from gpevidence.models import Linear

CALLS = "floor: its likelihood calls"
COLD = """
import numpy as np
from scipy import stats
def f(a): return -0.5 * ((a - 1) ** 2).sum()
"""
OURS = """
from gpevidence import Model, Parameter
Model.from_function(f, {"a": Parameter(prior=stats.uniform([-5, -5], 10))}).evidence()
"""
THEIRS = """
import dynesty
dynesty.NestedSampler(f, lambda u: 10 * u - 5, 2).run_nested(print_progress=False)
"""


@cache
def surface(rows, columns=1):
    rng = np.random.default_rng([rows, columns])
    X = rng.random((rows, columns))
    return X, np.sin(X @ rng.normal(4, 1, columns) / columns**0.5) + 0.2 * rng.normal(size=rows)


@cache
def logistic(size, vectorized=False):
    """A logistic regression of 200 rows on so many columns, and its likelihood."""
    rng = np.random.default_rng(size)
    X = rng.normal(size=(200, size)) / size**0.5
    X *= np.sign(X @ rng.normal(0, 2, size) + rng.logistic(size=200))[:, None]

    def log_likelihood(slopes):
        return -np.log1p(np.exp(-slopes @ X.T)).sum(axis=-1)

    priors = {"slopes": Parameter(prior=stats.norm(np.zeros(size), 2))}
    return Model.from_function(log_likelihood, priors, vectorized=vectorized), log_likelihood


def method(name, size):
    """Beside as many points as it evaluates, in batches that suit the likelihood."""
    model, log_likelihood = logistic(size, vectorized=True)
    job = partial(model.evidence, name, **({"length": 1000} if name in METHODS[4:6] else {}))
    points, batches = np.full((128, size), 0.1), job().calls // 128 + 1
    return job, lambda: [log_likelihood(points) for _ in range(batches)]


def function_evidence(vectorized, size):
    model, log_likelihood = logistic(size, vectorized)
    return model.evidence, partial(nested, model, log_likelihood) if size < 10 else None


def function_fit(vectorized, size):
    """SciPy descends from as many starts as ours does, and with `starts=1` from one."""
    model, log_likelihood = logistic(size, vectorized)
    starts = np.random.default_rng(0).normal(0, 2, (8, size))

    def energy(slopes):
        return slopes @ slopes / 8 - log_likelihood(slopes)

    return model.fit, lambda: [optimize.minimize(energy, x, method="L-BFGS-B") for x in starts]


def factorisations(X, count, queries=None):
    """So many times: a kernel's exponentials, a Cholesky factor, and a solve for the queries."""
    squares = np.square(X[:, None] - X).sum(axis=-1)
    cross = None if queries is None else np.square(queries[:, None] - X).sum(axis=-1).T
    for _ in range(count):
        L = lapack.dpotrf(np.exp(-squares) + np.eye(len(X)), lower=1)[0]
        if cross is not None:
            lapack.dtrtrs(L, np.exp(-cross), lower=1)


def gp_evidence(rows, columns):
    X, y = surface(rows, columns)
    model = GP(X, y, solver="dense")
    return model.evidence, partial(factorisations, X, model.evidence().calls)


def gp_against_dynesty(rows):
    model = GP(*surface(rows))
    return model.evidence, partial(nested, model)


def wave(X, period, height, phase):
    return height * np.sin(2 * np.pi * X[:, 0] / period + phase)


def surplus_wave(rows):
    """The data have none. A model keeps its best fit, so each turn builds its own."""
    X, y = surface(rows)
    priors = {"period": stats.loguniform(0.005, 0.5), "height": stats.loguniform(0.03, 3)}
    own = {name: Parameter(prior=prior) for name, prior in priors.items()}

    def job():
        return GP(X, y, mean=Mean(wave, phase=Parameter(circular=True), **own)).evidence()

    return job, partial(factorisations, X, job().calls)


def rivals(rows):
    X, y = surface(rows)
    smooth, rough = (GP(X, y, k, solver="dense") for k in (kernels.RBF(), kernels.Matern32()))
    return {"smooth": smooth, "rough": rough, "line": Linear(X, y)}


@cache
def compared(rows):
    return compare(rivals(rows))


def comparison(rows):
    models = rivals(rows)
    return lambda: str(compare(models)), lambda: [model.evidence() for model in models.values()]


def averaged(over, queries):
    result, new = compared(60), np.linspace(0, 1, queries)[:, None]
    source, draws = (result, 400) if over == "models" else (result["smooth"], 200)
    floor = partial(factorisations, surface(60)[0], draws, new)
    return lambda: source.predict(new).interval(), floor


def drawn(size):
    prediction, rng = compared(60).predict(np.linspace(0, 1, 300)), np.random.default_rng(0)
    return partial(prediction.sample, size), partial(rng.standard_normal, (size, 300))


def line_averaged(queries):
    result, new = compared(60)["line"], np.linspace(0, 1, queries)[:, None]
    return lambda: result.predict(new).std, lambda: (np.ones((2000, 1)) * new.T).std(axis=0)


def cases():
    def case(feature, beside, sizes, jobs, needs=(1, 1)):
        return Case(feature, "script", beside, sizes, jobs, needs)

    for name in METHODS:
        yield case(f"{name}, by parameters", CALLS, (1, 3, 10), partial(method, name), (2, 2))
    for vectorized, kind in enumerate(("plain", "vectorised")):
        jobs = partial(function_evidence, vectorized)
        yield case(f"evidence of a {kind} function", "dynesty", (1, 3, 30), jobs, (2, 2))
        jobs = partial(function_fit, vectorized)
        yield case(f"fit of a {kind} function", "scipy.optimize", (1, 5, 50), jobs, (2, 2))
    floor = "floor: its factorisations"
    yield case("GP evidence", "dynesty", (60,), gp_against_dynesty)
    yield case("GP evidence, by rows", floor, (20, 60, 400), lambda n: gp_evidence(n, 1), (3, 2))
    yield case("GP evidence, by columns", floor, (2, 12), partial(gp_evidence, 100), (2, 2))
    yield case("GP evidence with a surplus wave", floor, (60,), surplus_wave)
    yield case("compare, by rows", "floor: the evidences", (20, 200), comparison, (3, 2))
    for over in ("draws", "models"):
        jobs = partial(averaged, over)
        yield case(f"intervals averaged over {over}", floor, (1, 300, 3000), jobs)
    yield case("draws averaged over models", "floor: the deviates", (1, 100, 1000), drawn)
    yield case("a line averaged over draws", "floor: the lines", (1, 300, 3000), line_averaged)
    jobs = process("-c", COLD + OURS), process("-c", COLD + THEIRS)
    yield case("cold evidence of a function", "dynesty", (2,), lambda size: jobs)
