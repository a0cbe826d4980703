"""The exact Gaussian process: each verb, kernel, warp and option. Sizes are training rows."""

from functools import cache, partial

import gpflash
import numpy as np
import pandas as pd
from scipy.linalg import blas, lapack
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import cross_val_score

from benchmarks.common import peer_kernels as theirs
from benchmarks.common import sklearn_matern
from benchmarks.sweep.case import Case, process
from gpevidence import GP, GPRegressor, LinearMean, Mean, Noise, kernels

SIZES, FEWER, CUBIC, SQUARE = (30, 200, 2000), (30, 100, 1000), (3, 2), (2, 2)
QUERIES = 1000


@cache
def data(rows, columns=5):
    """A few random waves in the first three columns, with noise."""
    rng = np.random.default_rng([rows, columns])
    X = rng.random((rows, columns))
    waves = np.sin(X[:, :3] @ rng.normal(0, 3, (min(columns, 3), 6)) + rng.uniform(0, 6, 6))
    return X, waves.sum(axis=1) + 0.2 * rng.normal(size=rows)


def flash(X, y, kernel="Matern52"):
    options = gpflash.OptzOptions()
    options.model_options.kernel_id = getattr(gpflash.KernelId, kernel)
    return gpflash.GaussianProcess(options).fit(X, y, sig2_f_val=-1.0)


@cache
def fitted(rows):
    """Our estimator, gpflash's model and scikit-learn's, whose values do not affect its time."""
    X, y = data(rows)
    return GPRegressor().fit(X, y), flash(X, y), sklearn_matern(5, optimizer=None).fit(X, y)


def verbs():
    def verb(feature, beside, ours, peer, through="script", needs=SQUARE):
        """`ours` takes the fit or estimator; `peer` gpflash's model and scikit-learn's."""

        def jobs(rows):
            estimator, *peers = fitted(rows)
            own = estimator if through == "estimator" else estimator.fit_
            return partial(ours, own), partial(peer, *peers)

        return Case(feature, through, beside, SIZES, jobs, needs)

    for through, fit in (("script", lambda X, y: GP(X, y).fit()), ("estimator", GPRegressor().fit)):
        jobs = lambda n, fit=fit: (partial(fit, *data(n)), partial(flash, *data(n)))  # noqa: E731
        yield Case("fit", through, "gpflash", SIZES, jobs, CUBIC)
    new = data(QUERIES + 1)[0][1:]
    for name, X in ((f"{QUERIES:,} rows", new), ("one row", new[:1])):
        both, what = lambda peer, _, X=X: peer.predict(X), f"mean and std of {name}"
        yield verb(what, "gpflash", lambda fit, X=X: fit.predict(X), both)
        yield verb(what, "gpflash", lambda e, X=X: e.predict(X, return_std=True), both, "estimator")
    yield verb(
        f"mean of {QUERIES:,} rows",
        "gpflash",
        lambda estimator: estimator.predict(new),
        lambda peer, _: peer.predict(new, return_var=False),
        "estimator",
        (1, 1),
    )
    yield verb(
        f"gradients at {QUERIES:,} rows",
        "gpflash",
        lambda fit: fit.predict(new, gradient=True),
        lambda peer, _: peer.predict(new, return_mean_gradient=True, return_var_gradient=True),
    )
    yield verb(
        "covariance of 300 rows",
        "scikit-learn",
        lambda fit: fit.predict(new[:300], covariance=True).covariance,
        lambda _, peer: peer.predict(new[:300], return_cov=True),
    )
    for through, sample in (("script", "sample"), ("estimator", "sample_y")):
        yield verb(
            "10 paths on 300 rows",
            "scikit-learn",
            lambda fit, sample=sample: getattr(fit, sample)(new[:300], 10),
            lambda _, peer: peer.sample_y(new[:300], 10),
            through,
        )
    yield verb(
        "value and gradient",
        "gpflash",
        lambda fit: fit.model.energy(fit.parameters, gradient=True),
        lambda peer, other: peer.eval_mll(
            other.X_train_,
            other.y_train_,
            peer.hp_val_struct(),
            return_mll_gradient=True,
            sig2_f_val=-1.0,
        ),
        needs=CUBIC,
    )
    yield verb(
        "update by one row",
        "gpflash",
        lambda fit: fit.update(new[0], 0.0),
        lambda peer, other: gpflash.GaussianProcess().make_posterior(
            np.r_[other.X_train_, new[:1]],
            np.r_[other.y_train_, 0.0],
            peer.hp_val_struct(),
            sig2_f_val=-1.0,
        ),
    )

    def inverse(_, peer):
        return np.square(lapack.dtrtri(peer.L_, lower=1)[0]).sum(axis=0)

    def blocks(_, peer):
        return blas.dsyrk(1.0, lapack.dtrtri(peer.L_, lower=1)[0][:, :10], trans=1)

    def in_tens(fit):
        return fit.loo(groups=np.arange(len(fit.model.y)) // 10)

    yield verb("leave-one-out", "floor: trtri", lambda fit: fit.loo(), inverse, needs=CUBIC)
    yield verb("leave out groups of ten", "floor: trtri", in_tens, blocks, needs=CUBIC)


def others():
    def summary(rows):
        model = GP(*data(rows))
        return lambda: str(model.fit()), model.fit

    def profile(rows):
        fit = GP(*data(rows)).fit()
        step = partial(fit.model.energy, fit.parameters, gradient=True)
        return partial(fit.profile, "noise"), lambda: [step() for _ in range(21)]

    def folds(rows):
        score = partial(cross_val_score, X=data(rows)[0], y=data(rows)[1], cv=3)
        peer = partial(score, sklearn_matern(5)) if rows < 1000 else None
        return partial(score, GPRegressor()), peer

    def cold(rows):
        made = f"from numpy import *; X = random.default_rng(0).random(({rows}, 5)); y = X[:, 0]"
        made += " + 0.1 * sin(1e4 * X[:, 1]); "
        ours = "from gpevidence import GP; GP(X, y).fit().predict(X)"
        peer = "import gpflash; gpflash.GaussianProcess().fit(X, y, sig2_f_val=-1.0).predict(X)"
        return process("-c", made + ours), process("-c", made + peer)

    yield Case("fit and summary", "script", "floor: the fit", SIZES, summary, CUBIC)
    yield Case("profile of 21 points", "script", "floor: 21 gradients", FEWER, profile, CUBIC)
    yield Case("three-fold validation", "estimator", "scikit-learn", SIZES, folds, CUBIC)
    yield Case("cold fit and prediction", "script", "gpflash", SIZES, cold, CUBIC)


def each_kernel():
    """Beside gpflash's kernel of that name, or scikit-learn's, or else our own default."""
    k, ones = kernels, np.ones(2)
    peers = {
        "RBF": (k.RBF(), 5, "SqExp"),
        "Matern32": (k.Matern32(), 5, "Matern32"),
        "RationalQuadratic": (k.RationalQuadratic(), 5, "RatQuad"),
        "Linear": (k.Linear(), 5, "Linear"),
        "Polynomial": (k.Polynomial(2), 5, "Quadratic"),
        "Periodic": (k.Periodic(), 1, "Periodic"),
        "Matern12": (k.Matern12(), 2, theirs.Matern(ones, nu=0.5)),
        "Matern(1.2)": (k.Matern(1.2), 2, theirs.Matern(ones, nu=1.2)),
        "RBF + RBF * Periodic": (
            k.RBF() + k.RBF() * k.Periodic(),
            1,
            theirs.RBF() + 1.0 * theirs.RBF() * theirs.ExpSineSquared(),
        ),
        "Spherical": (k.Spherical(), 2, None),
        "SpectralMixture": (k.SpectralMixture(2), 1, None),
        "SHO": (k.SHO(), 1, None),
        "Brownian + Constant": (k.Brownian() + k.Constant(), 1, None),
        "ChangePoint": (k.ChangePoint(k.RBF(), k.Matern32()), 1, None),
        "Kumaraswamy": (k.Kumaraswamy(k.Matern52()), 2, None),
        "rotated": (k.Matern52(metric="rotated"), 2, None),
        "lonlat": (k.Matern52(metric="lonlat"), 2, None),
    }

    def jobs(kernel, columns, peer, rows):
        X, y = data(rows, columns)
        if isinstance(peer, str):
            other = partial(flash, X, y, peer)
        elif peer is None:
            other = lambda: GP(X, y).fit()  # noqa: E731
        else:
            model = GaussianProcessRegressor(1.0 * peer + theirs.WhiteKernel())
            other = partial(model.fit, X, y) if rows < 1000 else None
        return lambda: GP(X, y, kernel).fit(), other

    for name, (kernel, columns, peer) in peers.items():
        beside = {str: "gpflash", type(None): "floor: default fit"}.get(type(peer), "scikit-learn")
        own = partial(jobs, kernel, columns, peer)
        yield Case(f"fit, {name}", "script", beside, FEWER, own, CUBIC)


def each_option():
    """No peer has these, so the floor is the default model of the same rows."""

    def wave(X, size, rate):
        return size * np.sin(rate * X["a"])

    warps = ("log", "boxcox", "yeojohnson", "logit", "sinh-arcsinh", "tanh")
    options = {f"{warp} warp": {"warp": warp} for warp in warps} | {
        "REML with a covariate": {"mean": LinearMean("a"), "reml": True},
        "own mean": {"mean": Mean(wave, size=0.1, rate=3.0) + "constant"},
        "noise by group": {"noise": Noise(by="group")},
        "error bars": {"y_error": 0.005},
        "categories": {},
    }

    def models(name, rows):
        X, y = data(rows, 3)
        frame, y = pd.DataFrame(X, columns=list("abc")), np.exp(y / 2) / np.exp(y.max() / 2 + 0.1)
        grouped = frame.assign(group=np.resize(list("pqr"), rows))
        own = grouped if name in ("noise by group", "categories") else frame
        return lambda: GP(own, y, **options[name]).fit(), lambda: GP(X, y).fit()

    def predictions(name, rows):
        new = data(QUERIES, 3)[0]
        return [lambda fit=job(): fit.predict(new).std for job in models(name, rows)]  # noqa: B008

    for name in options:
        yield Case(f"fit, {name}", "script", "floor: default", FEWER, partial(models, name), CUBIC)
    for name in list(options)[: len(warps)]:
        jobs = partial(predictions, name)
        yield Case(f"mean and std, {name}", "script", "floor: default", FEWER, jobs, SQUARE)


def cases():
    for group in (verbs, others, each_kernel, each_option):
        yield from group()
