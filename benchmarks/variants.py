"""Sparse Bayes against scikit-learn and fastrvm, and the cost of experts and of warps.

ARDRegression's likelihood is our formula at its precisions and noise. fastrvm's is its own last
score, with the constant that it leaves out. It is given the kernel's width, and so are we.
"""

import time

import fastrvm
import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.linear_model import ARDRegression

from benchmarks.common import race, report, uci
from gpevidence import GP, Experts, RVMRegressor, SparseBayesRegressor
from gpevidence.kernels import RBF


def compared(name, ours, peer, X, y, their_likelihood):
    (ours, seconds), (peer, theirs) = race(lambda: ours.fit(X, y), lambda: peer.fit(X, y))
    gain = ours.log_marginal_likelihood_ - their_likelihood(peer, ours.fit_.model)
    return [name, f"{seconds:.3f}", f"{theirs:.3f}", f"{theirs / seconds:.1f}", f"{gain:+.2f}"]


def ard(useful):
    rng = np.random.default_rng(useful)
    X = rng.normal(size=(2000, 500))
    y = X[:, :useful] @ rng.normal(size=useful) + rng.normal(size=2000)

    def likelihood(peer, model):
        precision = np.where(peer.coef_, peer.lambda_, 1e99)
        return -model.energy({"precision": precision, "noise": 1 / peer.alpha_})

    name = f"ARDRegression, 2,000 x 500, {useful} useful"
    return compared(name, SparseBayesRegressor(), ARDRegression(), X, y, likelihood)


def rvm(name, X, y, gamma):
    def likelihood(peer, model):
        return peer.scores_[-1] - len(y) / 2 * np.log(2 * np.pi)

    ours = RVMRegressor(RBF((2 * gamma) ** -0.5), fit_intercept=False)
    return compared(f"fastrvm, {name}", ours, fastrvm.RVR(gamma=gamma), X, y, likelihood)


def rvm_problems(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    x, X = rng.uniform(-10, 10, (rows, 1)), rng.uniform(-3, 3, (rows, 2))
    noise = 0.1 * rng.normal(size=rows)
    yield "sinc", x, np.sinc(x[:, 0] / np.pi) + noise, 0.1
    yield "waves in 2-D", X, np.sin(X[:, 0]) * np.cos(2 * X[:, 1]) + noise, 1.0
    yield "Friedman", *make_friedman1(rows, 5, noise=1, random_state=seed), 2.4
    yield "power", *uci("power", rows, seed), 0.25


def experts(name, rows):
    rng, count = np.random.default_rng(0), rows // 1250
    if name == "kin40k":
        X, y = uci(name, rows + 1000)
    else:
        X = rng.random((rows + 1000, 2))
        y = np.sin(12 * X[:, 0] ** 2) * np.cos(9 * X[:, 1]) + (X.sum(axis=1) > 1)
        y += (0.05 + 0.2 * X[:, 0]) * rng.normal(size=len(y))
    start = time.perf_counter()
    fit = Experts(X[:rows], y[:rows], count).fit()
    seconds, density = time.perf_counter() - start, fit.predict(X[rows:]).log_density(y[rows:])
    return [name, f"{rows:,}", str(len(fit.experts)), f"{seconds:.1f}", f"{density.mean():.3f}"]


def warp(name, X, y):
    (plain, base), (fit, seconds) = race(GP(X, y).fit, GP(X, y, warp=name).fit)
    return [
        name,
        f"{seconds:.2f}",
        f"{seconds / base:.1f}",
        f"{fit.log_likelihood - plain.log_likelihood:+.0f}",
    ]


if __name__ == "__main__":
    rows = [ard(10), ard(100), *(rvm(*problem) for problem in rvm_problems())]
    report(["peer and problem", "seconds", "peer's", "x faster", "our likelihood, less its"], rows)
    rows = [experts(name, n) for name in ("cliff", "kin40k") for n in (5000, 10_000, 20_000)]
    report(["data", "rows", "experts", "seconds", "held-out log density"], rows)
    X, y = uci("power", 1000)
    rows = [warp(name, X, np.exp(y / 2)) for name in ("log", "boxcox", "sinh-arcsinh", "tanh")]
    report(["warp", "seconds", "x a plain fit", "gain in likelihood"], rows)
