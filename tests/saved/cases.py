"""The fits in this folder, made from simulated data. Their files are never written again.

`python -m tests.saved.cases` writes those that have no file yet, in today's version of the format.
"""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import stats

from gpevidence import (
    GP,
    Experts,
    Inducing,
    LinearMean,
    Mean,
    Model,
    Noise,
    Parameter,
    Vecchia,
    save,
)
from gpevidence import kernels as k
from gpevidence import warps as w
from gpevidence.checks.columns import Column
from gpevidence.checks.table import Table
from gpevidence.io.saved.archive import VERSION
from gpevidence.models import ODE, Linear, NormalGamma, SparseBayes, StateSpace, System

FOLDER = Path(__file__).parent


class Cauchy(k.Stationary):
    def profile(self, squared_distance):
        value = 1 / (1 + squared_distance)
        return value, -(value**2)


def drift(X, rate):
    return rate * X[:, 0]


def level(noise, step):
    return System(transition=1, observation=1, process_noise=step, observation_noise=noise)


def decay(t, y, rate):
    return [-rate * y[0], rate * y[0]]


def counts(shares):
    return np.log(shares) @ [5, 2, 1]


OWN = {
    "function": {"log_likelihood": counts},
    "own": {"Cauchy": Cauchy, "drift": drift},
    "statespace": {"system": level},
    "ode": {"rhs": decay},
}
POINTS = np.array([[0.1, 0.9], [0.5, 0.4], [1.2, 0.2]])
LABELS = [
    ["é", "\ud800", "$"],
    [3, 2**70, 2.5, np.inf],
    [b"\xff", (1, ("a", None)), frozenset([1, 2]), 1j],
    [date(2020, 1, 2), timedelta(1, 2, 3), datetime(2020, 1, 2, 3, tzinfo=UTC), "never"],
    [Decimal("1.10"), Fraction(1, 3), UUID(int=5)],
    [np.int8(1), np.float32(0.1), np.str_("a"), np.datetime64("2020-03"), np.bool(False)],
    pd.interval_range(0.0, 1.5, 3),
    pd.period_range("2020-01", periods=3, freq="Q"),
    pd.date_range("2020-03-28 12:00:00.000000001", periods=3, tz="Europe/Oslo"),
    pd.to_timedelta([1, 2, 3], "ns"),
]


def categories(levels, rows):
    levels = pd.Index(levels, object, tupleize_cols=False) if isinstance(levels, list) else levels
    return pd.Categorical.from_codes(np.arange(rows) % len(levels), levels)


def labelled(rows):
    return pd.DataFrame(dict(enumerate(categories(levels, rows) for levels in LABELS)))


def frame(rows, seed):
    rng = np.random.default_rng(seed)
    days = pd.to_timedelta(rng.uniform(0, 60, rows).round(2), "D")
    table = {
        "when": pd.Timestamp("2024-03-01", tz="Europe/Oslo") + days,
        "site": np.resize(["north", "south"], rows),
        "dose": rng.random(rows),
    }
    y = np.exp(np.sin(days.days / 9) + table["dose"] + 0.1 * rng.normal(size=rows))
    return pd.DataFrame(table), pd.Series(np.array(y), name="yield")


def fits():
    rng = np.random.default_rng(0)
    X = rng.random((30, 2))
    y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=30)
    tied = Parameter(0.4, prior=stats.lognorm(1.0, scale=0.5))
    kernel = k.Kumaraswamy(k.RBF(tied)) + k.Matern32(tied, columns=0) * k.Linear(columns=1)
    yield "kernels", GP(X, y, kernel, y_error=0.05, mean="linear", reml=True).fit()
    options = {"noise": Noise(by="site"), "mean": LinearMean("dose"), "warp": w.BoxCox()}
    yield "frame", GP(*frame(30, 1), **options).fit()
    yield "updated", GP(X[:20], y[:20], warp="sinh-arcsinh").fit().update(X[20:], y[20:])
    yield "own", GP(X, y, Cauchy(), mean=Mean(drift, rate=1.0) + "constant").fit()
    yield "series", GP(X, y, k.Matern32(columns=0), solver="statespace").fit()
    # Rows enough for the order, the neighbours and the shells of a prediction all to count.
    many = rng.random((200, 2))
    heights = np.sin(9 * many).sum(axis=1) + 0.1 * rng.normal(size=200)
    yield "vecchia", GP(many, heights, solver=Vecchia(5)).fit()
    wavy = k.Periodic(0.7, columns=0) * k.RBF(2.0) + k.Matern32(0.3, 0.2, metric="rotated")
    yield "metric", GP(many, heights, wavy, solver=Vecchia(4, 10)).condition()
    groups = pd.DataFrame({"x": many[:, 0], "group": list("abcde") * 40})
    yield "groups", GP(groups, heights, solver=Vecchia(4, 10)).condition()
    every = k.ChangePoint(k.Matern12(), k.Matern(0.8) * k.Polynomial(), columns=0) + k.White()
    every += k.Periodic() + k.SpectralMixture(columns=0) + k.SHO(columns=1) + k.Brownian(columns=0)
    every += k.RationalQuadratic(metric="rotated") + k.Spherical(metric="lonlat") + k.Constant()
    yield "every", GP(X, y, every, warp=[w.Logit(-3, 4), w.YeoJohnson(), w.Tanh()]).condition()
    yield "labels", GP(labelled(30), y + 3, warp="log").condition()
    yield "inducing", GP(X, y, solver=Inducing(10)).fit()
    yield "experts", Experts(X, y + 4 * (X[:, 1] > 0.5), kernel=["linear", k.RBF(0.3)]).fit()
    yield "linear", Linear(X, y, prior=NormalGamma(0.0, 0.1, 2.0, 1.0)).fit()
    yield "sparse", SparseBayes(X, y, k.RBF()).fit()
    shares = {"shares": Parameter(prior=stats.dirichlet([2, 2, 2]))}
    yield "function", Model.from_function(counts, shares, observations=[5, 2, 1]).fit()
    yield "statespace", StateSpace(np.cumsum(y), level, ["noise", "step"]).fit()
    t = np.linspace(0, 4, 12)
    seen, initial = np.exp(-t) + 0.01 * y[:12], {"a": None, "b": Parameter(0.0, fixed=True)}
    yield "ode", ODE(t, {"a": seen}, decay, {"rate": 1.0}, initial).fit(starts=1)
    yield "units", GP(Table(X, (Column(unit="%"), Column()), ("share", "x")), y).condition()
    jump = groups.assign(y=heights + 4 * (many[:, 0] > 0.5))[:40]
    yield "gate", Experts(jump[["x", "group"]], jump.y, kernel=["linear", k.RBF(0.3)]).fit()


def answers(name, fit):
    """What a user would notice."""
    if name == "function":
        return {"likelihood": fit.log_likelihood, "shares": fit.parameters["shares"].tolist()}
    if name == "statespace":
        prediction = fit.forecast(3)
    else:
        inputs = {"frame": frame(3, 2)[0], "labels": labelled(3), "ode": [0.5, 5.0]}
        groups = pd.DataFrame({"x": POINTS[:, 0], "group": ["a", "d", "new"]})
        inputs |= {"groups": groups, "gate": groups}
        prediction = fit.predict(inputs.get(name, POINTS))
    found = {"mean": prediction.mean, "std": prediction.std, "likelihood": fit.log_likelihood}
    found["interval"] = prediction.interval(0.999)  # which reaches a warp's tails
    if isinstance(fit.model, GP):
        found["loo"] = fit.loo().std[:5]
    if name in ("frame", "own", "series", "vecchia", "inducing", "linear", "statespace"):
        found |= {f"error of {key}": value for key, value in fit.standard_errors.items()}
    return {key: np.asarray(value).tolist() for key, value in (found | fit.parameters).items()}


if __name__ == "__main__":
    record = FOLDER / f"v{VERSION}.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name, fit in fits():
        if not any(FOLDER.glob(f"v*-{name}.gpe")):
            save(fit, FOLDER / f"v{VERSION}-{name}.gpe")
            expected[name] = answers(name, fit)
    record.write_text(json.dumps(expected, indent=1))
