"""Kernel search, mixtures of experts and pictures. Sizes are training rows."""

from functools import cache, partial
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression

from benchmarks.common import peer_kernels as theirs
from benchmarks.common import sklearn_matern
from benchmarks.sweep.case import Case, process
from gpevidence import GP, Experts, ExpertsRegressor, compare, plot, search
from gpevidence.kernels import Matern12, Matern32, Periodic
from gpevidence.models import Linear

SIZES, MOST_ROWS_OF_A_PEER = (30, 200, 2000), 200
GREEDY, HARD_EM = "a greedy search on scikit-learn", "EM on scikit-learn"


@cache
def data(kind, rows):
    rng = np.random.default_rng([rows, len(kind)])
    X, noise = rng.random((rows, 1 if kind == "series" else 2)), rng.normal(size=rows)
    if kind == "series":
        return X, 3 * X[:, 0] ** 2 + np.sin(40 * X[:, 0]) + 0.2 * noise
    if kind == "table":
        return X, np.sin(6 * X[:, 0]) + X[:, 1] + 0.1 * noise
    beyond = X.sum(axis=1) > 1
    return X, np.sin(3 * X[:, 0]) * X[:, 1] + beyond + np.where(beyond, 0.2, 0.05) * noise


def greedy(X, y):
    """Add or multiply by a base kernel while Schwarz's criterion improves."""
    width = X.shape[1]
    bases = [theirs.RBF(np.ones(width)), theirs.Matern(np.ones(width)), theirs.DotProduct()]
    bases += [theirs.ExpSineSquared(periodicity=0.2)] * (width == 1)

    def fitted(kernel):
        fit = GaussianProcessRegressor(kernel + theirs.WhiteKernel(), normalize_y=True).fit(X, y)
        price = 0.5 * np.log(len(y)) * len(fit.kernel_.theta)
        return fit.log_marginal_likelihood_value_ - price, fit.kernel_.k1

    score, best = fitted(theirs.ConstantKernel())
    while True:
        children = [child for base in bases for child in (best + 1.0 * base, best * base)]
        if (leader := max(map(fitted, children), key=lambda each: each[0]))[0] <= score:
            return best
        score, best = leader


def hard_em(X, y, kernel):
    """Two experts, from four starts. Each row goes to the expert that explains it best."""
    ends = []
    for seed in range(4):
        labels = KMeans(2, random_state=seed).fit_predict(np.c_[X, seed * y / 3])
        for _ in range(10):
            new = BayesianRidge if kernel else partial(sklearn_matern, 2, normalize_y=True)
            experts = [new().fit(X[labels == k], y[labels == k]) for k in range(2)]
            gate = LogisticRegression(C=100).fit(X, labels)
            weights, means, stds = hard_mixture(gate, experts, X)
            joint = np.log(weights / stds + 1e-300) - 0.5 * ((y - means) / stds) ** 2
            labels, before = joint.argmax(axis=0), labels
            if (labels == before).all() or np.bincount(labels, minlength=2).min() < 5:
                break
        ends.append((joint.max(axis=0).sum(), gate, experts))
    return max(ends, key=lambda end: end[0])[1:]


def hard_mixture(gate, experts, X):
    means, stds = zip(*(expert.predict(X, return_std=True) for expert in experts), strict=True)
    return gate.predict_proba(X).T, np.array(means), np.array(stds)


def hard_draws(gate, experts, X):
    (weights, means, stds), rng = hard_mixture(gate, experts, X), np.random.default_rng(0)
    which = 1 * (rng.random((100, len(X))) > weights[0]), np.arange(len(X))
    return rng.normal(means[which], stds[which])


def racing(ours, peer, kind, most=MOST_ROWS_OF_A_PEER):
    return lambda n: (
        partial(ours, *data(kind, n)),
        partial(peer, *data(kind, n)) if n <= most else None,
    )


@cache
def mixtures(rows):
    X, y = data("cliff", rows)
    return ExpertsRegressor(2).fit(X, y), rows <= MOST_ROWS_OF_A_PEER and hard_em(X, y, None)


def experts():
    for kernel, gate, count in [
        (None, "softmax", 2),
        (None, "softmax", "auto"),
        ("linear", "softmax", 2),
        ("linear", "gaussian", 2),
    ]:
        options = {"experts": count, "kernel": kernel, "gate": gate}
        ways = {"script": lambda X, y, options=options: Experts(X, y, **options).fit()}
        if (gate, count) == ("softmax", 2):
            ways["estimator"] = ExpertsRegressor(**options).fit

        def peer(X, y, kernel=kernel, tries=3 if count == "auto" else 1):
            """To choose, it would have to try three counts at least."""
            return [hard_em(X, y, kernel) for _ in range(tries)]

        for through, fit in ways.items():
            jobs = racing(fit, peer, "cliff", np.inf if kernel else MOST_ROWS_OF_A_PEER)
            feature = f"experts: fit {count} {kernel or 'GP'}, {gate} gate"
            sizes = SIZES if through == "script" else SIZES[1:2]
            yield Case(feature, through, HARD_EM, sizes, jobs, (1, 1) if kernel else (3, 2))
    new = data("cliff", 1000)[0]
    for feature, through, ours, peer in [
        ("predict", "script", lambda own: own.fit_.predict(new).std, hard_mixture),
        ("predict", "estimator", lambda own: own.predict(new, return_std=True), hard_mixture),
        ("100 draws", "script", lambda own: own.fit_.predict(new).sample(100), hard_draws),
        ("100 draws", "estimator", lambda own: own.sample_y(new, 100), hard_draws),
    ]:

        def jobs(rows, ours=ours, peer=peer):
            own, plain = mixtures(rows)
            return partial(ours, own), partial(peer, *plain, new) if plain else None

        yield Case(f"experts: {feature} of 1,000 rows", through, HARD_EM, SIZES, jobs, (2, 2))


@cache
def series(rows):
    return GP(*data("series", rows), Matern32() + Periodic()).fit()


@cache
def surface(rows):
    return GP(*data("table", rows)).fit()


@cache
def ranking(rows):
    X, y = data("series", rows)
    return compare({"rough": GP(X, y, Matern12()), "line": Linear(X, y)}, tolerance=0.2)


def stones(rows):
    return Linear(*data("series", rows)).evidence("stepping-stone", stones=10, length=500)


def pictures():
    def rendered(figure):
        figure.savefig(BytesIO(), format="raw")
        return figure

    for name, subject, options in [
        ("fit", series, {}),
        ("components", series, {}),
        ("samples", series, {}),
        ("residuals", series, {}),
        ("calibration", series, {}),
        ("path", series, {}),
        ("profile", lambda rows: series(rows).profile("noise", points=5), {}),
        ("mean", surface, {}),
        ("uncertainty", surface, {}),
        ("effects", surface, {}),
        ("experts", lambda rows: mixtures(rows)[0].fit_, {"column": 0}),
        ("gate", lambda rows: mixtures(rows)[0].fit_, {}),
        ("comparison", ranking, {}),
        ("draws", lambda rows: ranking(rows)["rough"], {}),
        ("tempering", stones, {}),
    ]:

        def jobs(rows, name=name, subject=subject, options=options):
            draw = partial(getattr(plot, name), subject(rows), **options)

            def ours():
                return rendered(draw(ax=Figure(layout="constrained").add_subplot()).figure)

            return ours, partial(rendered, ours())

        # Few rows cost what the usual number do, and some pictures show none.
        rowless = name in ("comparison", "draws", "tempering", "path", "profile")
        sizes = SIZES if name == "fit" else SIZES[1:2] if rowless else SIZES[1:]
        floor = "floor: rendering the finished figure"
        yield Case(f"picture: {name}", "script", floor, sizes, jobs, (2, 2))


def cases():
    for kind in ("series", "table"):
        jobs = racing(partial(search, seconds=np.inf), greedy, kind)
        yield Case(f"search of a {kind}", "script", GREEDY, SIZES, jobs, (3, 2))
    yield from experts()
    yield from pictures()
    start = "import numpy as np; x = np.arange(30.0); y = np.sin(x) + np.cos(x * x) / 5; "
    of_a_fit = "from sklearn.gaussian_process import GaussianProcessRegressor as G; "
    of_a_fit += "G().fit(x[:, None], y)"
    of_a_line = "from matplotlib import pyplot as p; p.plot(x, y); p.gcf().canvas.draw()"
    for name, ours, what, floor in [
        ("search", "g.search(x, y)", "one fit by scikit-learn", of_a_fit),
        ("experts", "g.Experts(x, y, 2).fit()", "one fit by scikit-learn", of_a_fit),
        ("picture", "g.plot.fit(g.GP(x, y).fit()).figure.canvas.draw()", "one line", of_a_line),
    ]:
        codes = f"import gpevidence as g; {ours}", floor
        both = [process("-c", start + code, MPLBACKEND="Agg") for code in codes]
        yield Case(f"{name}: cold", "script", f"floor: {what}", (30,), lambda _, both=both: both)
