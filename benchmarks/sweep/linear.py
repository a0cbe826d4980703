"""Linear regression, sparse Bayes and the relevance vector machine."""

from functools import partial

import fastrvm
import numpy as np
from sklearn.linear_model import ARDRegression, BayesianRidge
from statsmodels.regression.linear_model import OLS

from benchmarks.sweep.case import Case, process
from gpevidence import RVMRegressor, SparseBayesRegressor
from gpevidence.kernels import RBF
from gpevidence.models import Linear, NormalGamma, SparseBayes

ROWS, KERNEL_ROWS, GAMMA = (30, 2000, 20_000), (30, 400, 4000), 0.5
COLD = "import numpy as np; X = np.sin(np.arange(500.0) ** 2).reshape(-1, 5); y = X[:, 0] ** 3;"


def table(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return X, 3 + X[:, :3] @ [1, -2, 0.5] + rng.normal(size=rows)


def linear(verb, rows):
    X, y = table(rows, 8)
    design, prior = np.c_[np.ones(rows), X], NormalGamma(0, 0.1, 2, 1)
    fit, peer = Linear(X, y).fit(), OLS(y, design).fit()
    return {
        "fit": (lambda: Linear(X, y).fit(), lambda: OLS(y, design).fit().llf),
        "predict": (lambda: fit.predict(X), lambda: peer.get_prediction(design).se_obs),
        "exact evidence": (
            lambda: Linear(X, y, prior=prior).evidence(),
            lambda: OLS(y, design).fit().llf,
        ),
        "evidence": (lambda: Linear(X, y).evidence(), lambda: OLS(y, design).fit().llf),
    }[verb]


def sparse(verb, through, shared, rows):
    X, y = table(rows, 10 if rows < 100 else 100)
    peer = (BayesianRidge if shared else ARDRegression)().fit(X, y)
    estimator = SparseBayesRegressor(shared=shared).fit(X, y)
    return {
        ("fit", "script"): lambda: SparseBayes(X, y, shared=shared).fit(),
        ("fit", "estimator"): lambda: estimator.fit(X, y),
        ("predict", "script"): lambda: estimator.fit_.predict(X),
        ("predict", "estimator"): lambda: estimator.predict(X, return_std=True),
        ("evidence", "script"): lambda: SparseBayes(X, y, shared=shared).evidence(),
    }[verb, through], partial(peer.predict, X, True) if verb == "predict" else partial(
        peer.fit, X, y
    )


def wide(columns):
    X, y = table(100, columns)
    return lambda: SparseBayes(X, y).fit(), lambda: ARDRegression().fit(X, y)


def rvm(verb, through, rows):
    rng, kernel = np.random.default_rng(rows), RBF((2 * GAMMA) ** -0.5)
    X = rng.uniform(-3, 3, (rows, 2))
    y = np.cos(np.hypot(*X.T) * 1.5) + 0.3 * X[:, 0] + 0.2 * rng.normal(size=rows)
    estimator, peer = RVMRegressor(kernel, fit_intercept=False), fastrvm.RVR(gamma=GAMMA)
    if verb == "predict":
        estimator.fit(X, y), peer.fit(X, y)
    return {
        ("fit", "script"): lambda: SparseBayes(X, y, kernel, intercept=False).fit(),
        ("fit", "estimator"): lambda: estimator.fit(X, y),
        ("fit and width", "estimator"): lambda: RVMRegressor().fit(X, y),
        ("predict", "script"): lambda: estimator.fit_.predict(X),
        ("predict", "estimator"): lambda: estimator.predict(X, return_std=True),
    }[verb, through], partial(peer.predict, X, True) if verb == "predict" else partial(
        peer.fit, X, y
    )


def cold(size):
    ours = "from gpevidence.models import SparseBayes; SparseBayes(X, y).fit()"
    theirs = "from sklearn.linear_model import ARDRegression; ARDRegression().fit(X, y)"
    return process("-c", COLD + ours), process("-c", COLD + theirs)


def cases():
    for verb in ("fit", "predict", "exact evidence", "evidence"):
        beside = "floor: an OLS fit" if "evidence" in verb else "statsmodels"
        yield Case(f"Linear {verb}", "script", beside, ROWS, partial(linear, verb))
    for verb in ("fit", "predict"):
        for through in ("script", "estimator"):
            for shared, name in enumerate(("ARDRegression", "BayesianRidge")):
                feature = f"SparseBayes {verb}{', shared' * shared}"
                yield Case(feature, through, name, ROWS, partial(sparse, verb, through, shared))
            needs = (2, 2) if verb == "fit" else (1, 1)
            jobs = partial(rvm, verb, through)
            yield Case(f"RVM {verb}", through, "fastrvm", KERNEL_ROWS, jobs, needs)
    jobs, floor = partial(rvm, "fit and width", "estimator"), "floor: fastrvm, given the width"
    yield Case("RVM fit and width", "estimator", floor, KERNEL_ROWS, jobs, (2, 2))
    yield Case("SparseBayes fit, by columns", "script", "ARDRegression", (100, 500, 5000), wide)
    jobs = partial(sparse, "evidence", "script", True)
    yield Case("SparseBayes evidence, shared", "script", "floor: a BayesianRidge fit", ROWS, jobs)
    yield Case("cold SparseBayes fit", "script", "ARDRegression", (100,), cold)
