"""Models whose evidence is known, for tests and benchmarks. Each returns (model, log Z)."""

import numpy as np
from scipy import optimize, special, stats

from gpevidence import GP, Model, Parameter
from gpevidence.kernels import RBF
from gpevidence.models import Linear, NormalGamma


def _model(function, **priors):
    parameters = {
        name: prior if isinstance(prior, Parameter) else Parameter(prior=prior)
        for name, prior in priors.items()
    }
    return Model.from_function(function, parameters, vectorized=True)


def _log_normal(x, mean, deviation):
    return -0.5 * ((x - mean) / deviation) ** 2 - np.log(deviation) - 0.5 * np.log(2 * np.pi)


def beta_binomial():
    def log_likelihood(p):
        return np.log(120) + 3 * np.log(p) + 7 * np.log1p(-p)

    return _model(log_likelihood, p=stats.uniform()), -np.log(11)


def boundary():
    """The observation is outside the prior's support, so the mode is in its corner."""
    model = _model(lambda x: _log_normal(x, -0.2, 0.1).sum(axis=1), x=stats.uniform([0, 0], 5))
    return model, 2 * np.log(stats.norm.sf(2) / 5)


def gaussian_30():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(30, 30)))[0]
    deviations, centre = np.geomspace(0.02, 1, 30), rng.normal(size=30)
    model = _model(
        lambda x: _log_normal((x - centre) @ axes, 0, deviations).sum(axis=1),
        x=stats.norm(np.zeros(30), 3),
    )
    return model, _log_normal(centre @ axes, 0, np.hypot(3, deviations)).sum()


def two_peaks(dimensions=2, narrow=0.05):
    def log_likelihood(x):
        parts = _log_normal(x, -4, 1.0).sum(axis=1), _log_normal(x, 5, narrow).sum(axis=1)
        return np.logaddexp(np.log(0.3) + parts[0], np.log(0.7) + parts[1])

    prior = stats.uniform(np.full(dimensions, -10), 20)
    return _model(log_likelihood, x=prior), -dimensions * np.log(20)


def egg_box():
    def log_likelihood(x, y):
        return (2 + np.cos(x / 2) * np.cos(y / 2)) ** 5

    grid = (np.arange(1000) + 0.5) * np.pi / 100
    truth = special.logsumexp(log_likelihood(grid[:, None], grid)) - np.log(1e6)
    return _model(
        log_likelihood, x=stats.uniform(0, 10 * np.pi), y=stats.uniform(0, 10 * np.pi)
    ), truth


def funnel(dimensions=9):
    """Neal's: v ~ N(0, 3²) and x ~ N(0, eᵛ), as a likelihood under flat priors."""

    def log_likelihood(v, x):
        return _log_normal(v, 0, 3) + _log_normal(x, 0, np.exp(v / 2)[:, None]).sum(axis=1)

    v = np.linspace(-10, 10, 20001)
    inside = stats.norm(0, 3).pdf(v) * special.erf(30 / np.sqrt(2 * np.exp(v))) ** dimensions
    truth = np.log(np.trapezoid(inside, v) / 20) - dimensions * np.log(60)
    return _model(
        log_likelihood, v=stats.uniform(-10, 20), x=stats.uniform(np.full(dimensions, -30), 60)
    ), truth


def sinusoid(amplitude=1.0, seed=0):
    """The period is log-uniform over three decades. The truth integrates the two amplitudes in
    closed form, and the period on a grid."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(-50, 50, 40))
    y = amplitude * np.sin(2 * np.pi * t / 3.7 + 1) + 0.5 * rng.normal(size=40)

    def log_likelihood(a, b, period):
        angle = 2 * np.pi * t / period[:, None]
        return _log_normal(y, a[:, None] * np.sin(angle) + b[:, None] * np.cos(angle), 0.5).sum(
            axis=1
        )

    angle = 2 * np.pi * t / np.geomspace(0.5, 500, 40_001)[:, None]
    design = np.stack([np.sin(angle), np.cos(angle)], axis=1)
    precision, pull = design @ design.mT / 0.25 + np.eye(2), design @ y / 0.25
    explained = np.vecdot(pull, np.linalg.solve(precision, pull[..., None])[..., 0])
    logs = _log_normal(y, 0, 0.5).sum() + (explained - np.linalg.slogdet(precision)[1]) / 2
    model = _model(
        log_likelihood, a=stats.norm(), b=stats.norm(), period=stats.loguniform(0.5, 500)
    )
    return model, special.logsumexp(logs) - np.log(len(logs))


CLOSED_FORMS = (beta_binomial, boundary, gaussian_30, two_peaks, egg_box, funnel, sinusoid)


def radiata_conjugate(data, column=0):
    prior = NormalGamma([3000, 185], [0.06, 6], shape=3, rate=2 * 300**2)
    x = data[:, column] - data[:, column].mean()
    return Linear(x, data[:, 2], prior=prior), (-310.128286, -301.704602)[column]


def radiata_independent(data, column=0):
    model = Linear(
        data[:, column] - data[:, column].mean(),
        data[:, 2],
        intercept=Parameter(prior=stats.norm(3000, 1000)),
        slope=Parameter(prior=stats.norm(185, 100)),
        noise=Parameter(prior=stats.invgamma(3, scale=2 * 300**2)),
    )
    return model, (-309.924328, -301.435102)[column]


def mcycle(data):
    variance, lengthscale, noise = (
        Parameter(prior=stats.lognorm(width, scale=median))
        for median, width in ((2500, 1.5), (5, 1.0), (500, 1.5))
    )
    return GP(*data.T, RBF(lengthscale, variance), noise=noise, mean="zero"), -626.751892


def branin(x):
    """On the unit square. Its least value is 0.397887."""
    a, b = 15 * x[..., 0] - 5, 15 * x[..., 1]
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def minimise_by_improvement(refit, has_gradient, seed, steps=50):
    """From three rows. Each step climbs the expected improvement from the best of 1,000 points.

    `refit(X, y)` returns `predict(X, gradient)`, which gives the mean, the std and their gradients.
    """
    rng = np.random.default_rng(seed)
    X = rng.random((3, 2))
    for _ in range(steps):
        y = branin(X)
        predict = refit(X, y)

        def loss(points, gradient=False, predict=predict, y=y):
            mean, std, *slopes = predict(np.atleast_2d(points), gradient)
            z = ((y.min() - mean) / np.maximum(std, 1e-12)).clip(-30, 1e9)
            below, density = special.ndtr(z), np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
            gain = np.maximum(std, 1e-12) * (z * below + density) + 1e-300
            if gradient:
                return -np.log(gain[0]), (below * slopes[0][0] - density * slopes[1][0]) / gain
            return -np.log(gain).squeeze()

        start = (points := rng.random((1000, 2)))[loss(points).argmin()]
        options = {"jac": has_gradient or None, "bounds": [(0, 1)] * 2, "options": {"maxiter": 15}}
        X = np.vstack([X, optimize.minimize(loss, start, (has_gradient,), **options).x])
    return X, branin(X)


def switching_panel(units, steps, seed, variances=(1.0, 0.6), correlation=-0.5):
    """Two normal states, whose odds of going up and down have correlated effects of each unit."""
    rng = np.random.default_rng(seed)
    covariance = np.sqrt(np.outer(variances, variances)) * [[1, correlation], [correlation, 1]]
    effects = rng.multivariate_normal([0, 0], covariance, units)
    leaving = 1 / (1 + np.exp(-effects) * [4, 7 / 3])
    path = np.tile(rng.random((units, 1)) < 0.4, steps).astype(int)
    for t in range(1, steps):
        path[:, t] = path[:, t - 1] ^ (rng.random(units) < leaving[range(units), path[:, t - 1]])
    truth = {
        "initial": [0.6, 0.4],
        "transition": [[0.8, 0.2], [0.3, 0.7]],
        "mean": [0, 3],
        "noise": [1, 0.64],
        "effect_variance": variances,
        "effect_correlation": correlation,
    }
    return rng.normal(3 * path, 1 - 0.2 * path), truth, effects, path
