"""The state-space solver beside celerite2, and `StateSpace` beside statsmodels."""

import tempfile
import warnings
from functools import partial

import celerite2
import numpy as np
from celerite2 import terms
from scipy.optimize import minimize
from statsmodels.tsa.statespace.structural import UnobservedComponents

from benchmarks.statespace import local_level, simulated, structural
from benchmarks.sweep.case import Case, process
from gpevidence import GP, GPRegressor
from gpevidence import kernels as k
from gpevidence.models import StateSpace, System

ROWS, STEPS, NOISE = (100, 10_000, 100_000), (100, 1000, 10_000), 0.1
MATERN = terms.Matern32Term(sigma=1.0, rho=20.0, eps=1e-5)
DECAY = terms.RealTerm(a=1.0, c=0.05)


def harmonics(decay):
    """As many as `Periodic` takes at lengthscale 1."""
    cycles = (terms.ComplexTerm(a=2.0**-j, b=0, c=decay, d=j / 5) for j in range(1, 15))
    return sum(cycles, terms.RealTerm(a=1.0, c=decay))


# celerite2 lacks some kernels, and then takes one with as many states.
KERNELS = {
    "Matern12": (k.Matern12(20.0), DECAY),
    "Matern32": (k.Matern32(20.0), MATERN),
    "Matern52": (k.Matern52(20.0), MATERN + DECAY),
    "SHO": (k.SHO(30.0, 2.0), terms.SHOTerm(sigma=1.0, rho=30.0, Q=2.0)),
    "Brownian + Linear + Constant": (k.Brownian() + k.Linear() + k.Constant(), MATERN + DECAY),
    "Periodic": (k.Periodic(30.0, 1.0), harmonics(1e-9)),
    "Matern12 * Periodic": (k.Matern12(200.0) * k.Periodic(30.0, 1.0), harmonics(0.005)),
}
COLD = "import numpy as np; t = np.arange(3000.0); y = np.sin(t / 9) + np.sin(t * t);"
COLD_GP = COLD + "from gpevidence import GP; GP(t, y).fit()"
COLD_PEER = COLD + (
    "from statsmodels.tsa.statespace.structural import UnobservedComponents as Model;"
    "Model(y, 'llevel').fit(disp=False)"
)
COLD_LEVEL = COLD + (
    "from gpevidence.models import StateSpace, System;"
    "StateSpace(y, lambda a, b: System(transition=1, observation=1, process_noise=a,"
    "observation_noise=b), ['a', 'b']).fit()"
)


def series(rows):
    rng = np.random.default_rng(rows)
    t = np.sort(rng.uniform(0, rows, rows))
    return t, np.sin(t / 5 + 2 * np.sin(t / 83)) + NOISE**0.5 * rng.normal(size=rows)


def factorised(term, t, noise=NOISE):
    peer = celerite2.GaussianProcess(term)
    peer.compute(t, diag=noise, check_sorted=False)
    return peer


def filtered(t, y, kernel):
    return GP(t, y, kernel, noise=NOISE, mean="zero", solver="statespace")


def value(name, rows):
    (t, y), (kernel, term) = series(rows), KERNELS[name]
    return filtered(t, y, kernel).energy, lambda: factorised(term, t).log_likelihood(y)


def their_fit(t, y):
    def energy(p):
        term = terms.Matern32Term(sigma=np.exp(p[0]), rho=np.exp(p[1]))
        return -factorised(term, t, np.exp(p[2])).log_likelihood(y - p[3])

    return minimize(energy, [0, 2, -1, 0], method="L-BFGS-B")


def verb(name, rows):
    """At given values each side starts from the data, since both put off some of their work."""
    t, y = series(rows)
    model, new = filtered(t, y, k.Matern32(20.0, 1.0)), np.linspace(0, rows, 1000)
    fit, peer = model.condition(), factorised(MATERN, t)

    def passes():
        return factorised(MATERN, t).apply_inverse(y)

    def their_std():
        return factorised(MATERN, t).predict(y, new, return_var=True)

    estimator = GPRegressor(k.Matern32(), solver="statespace")
    return {
        "fit": (lambda: GP(t, y, k.Matern32(), solver="statespace").fit(), lambda: their_fit(t, y)),
        "estimator": (lambda: estimator.fit(t[:, None], y), lambda: their_fit(t, y)),
        "predict": (lambda: model.condition().predict(new), their_std if rows < 1e5 else None),
        "one": (
            lambda: fit.predict(new[500:501]),
            lambda: peer.predict(y, new[500:501], return_var=True),
        ),
        "sample": (lambda: fit.sample(new, 10), lambda: peer.condition(y, new).sample(size=10)),
        "loo": (lambda: model.condition().loo(), passes),
        "blocks": (lambda: fit.loo(groups=np.arange(rows) // 20), passes),
        "folds": (lambda: fit.loo(groups=np.arange(rows) % 10), passes),
        "update": (
            lambda: fit.update([rows + 1.0], [0.0]),
            lambda: factorised(MATERN, np.r_[t, rows + 1]).log_likelihood(np.r_[y, 0]),
        ),
    }[name]


def without_slow_peer(jobs, most, rows):
    ours, theirs = jobs(rows)
    return ours, theirs if rows <= most else None


def evidence(rows):
    t, y = series(rows)
    model = GP(t, y, k.Matern32(), solver="statespace")
    calls = range(model.evidence().calls)
    return model.evidence, lambda: [factorised(MATERN, t).log_likelihood(y) for _ in calls]


def state_space(name, seasonal, steps):
    system = structural(4) if seasonal else local_level
    names = ["noise", "level", "slope", "season"][: 4 if seasonal else 2]
    values = [1.0, 0.1, 1e-4, 0.01]
    y = simulated(structural(4)(*values[:2], *(v * seasonal for v in values[2:])), steps)
    components = {"level": "lltrend", "seasonal": 4} if seasonal else {"level": "llevel"}
    peer = partial(UnobservedComponents, y, use_exact_diffuse=True, **components)
    model, built = StateSpace(y, system, dict(zip(names, values, strict=False))), peer()
    values = values[: len(names)]

    def their_fit():
        with warnings.catch_warnings(action="ignore"):
            return peer().fit(disp=False, return_params=True)

    return {
        "fit": (lambda: StateSpace(y, system, names).fit(), their_fit),
        "filtered": (
            lambda: model.condition().filtered,
            lambda: built.filter(values, return_ssm=True),
        ),
        "smoothed": (
            lambda: model.condition().smoothed,
            lambda: built.smooth(values, return_ssm=True),
        ),
        "forecast": (
            lambda: model.condition().forecast(10),
            lambda: built.filter(values, cov_type="none").get_forecast(10).se_mean,
        ),
    }[name]


def sigma_points(steps):
    def swing(state, step):
        return state[0] + 0.05 * state[1], state[1] - 0.5 * np.sin(state[0])

    def seen(state, step):
        return np.sin(state[0])

    noises = {"process_noise": [0, 1e-3], "observation_noise": 0.01, "initial_covariance": 0.01}
    system, points = System(transition=swing, observation=seen, **noises), np.ones((2, 5))
    model = StateSpace(0.3 * np.sin(np.arange(steps) / 6), lambda: system)
    return model.energy, lambda: [(swing(points, k), seen(points, k)) for k in range(steps)]


def cold(code, cached, size):
    def compiling():
        with tempfile.TemporaryDirectory() as folder:
            process("-c", code, NUMBA_CACHE_DIR=folder)()

    return process("-c", code) if cached else compiling, process("-c", COLD_PEER)


def cases():
    for name in KERNELS:
        yield Case(f"likelihood, {name}", "script", "celerite2", ROWS, partial(value, name))
    yield Case("fit", "estimator", "celerite2", ROWS, partial(verb, "estimator"))
    passes = "floor: celerite2's solve"
    for feature, name, beside in (
        ("fit", "fit", "celerite2"),
        ("predict 1,000 with std", "predict", "celerite2"),
        ("predict 1 with std", "one", "celerite2"),
        ("leave one out", "loo", passes),
        ("leave out blocks of 20", "blocks", passes),
        ("leave out 10 folds", "folds", passes),
        ("update", "update", "celerite2"),
    ):
        yield Case(feature, "script", beside, ROWS, partial(verb, name))
    samples = partial(without_slow_peer, partial(verb, "sample"), 10_000)
    yield Case("sample 10 paths", "script", "celerite2", ROWS, samples)
    yield Case("evidence", "script", "floor: as many calls of celerite2", STEPS, evidence)
    for seasonal, model in enumerate(("level", "trend and seasons")):
        for name in ("fit", "filtered", "smoothed", "forecast"):
            jobs = partial(state_space, name, seasonal)
            yield Case(f"StateSpace {name}, {model}", "script", "statsmodels", STEPS, jobs)
    yield Case("sigma points", "script", "floor: the user's functions", STEPS, sigma_points)
    for name, code in (("GP", COLD_GP), ("StateSpace", COLD_LEVEL)):
        for cached, beside in ((True, "statsmodels"), (False, "statsmodels, precompiled")):
            feature = f"cold {name} fit{', compiling' * (not cached)}"
            yield Case(feature, "script", beside, (3000,), partial(cold, code, cached))
