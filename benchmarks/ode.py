"""The evidence of three ODE models, beside dynesty's random walks on a compiled likelihood.

Usage: python -m benchmarks.ode [SEEDS] [DYNESTY_SEEDS]
"""

import sys
import time
import warnings
from functools import partial

import dynesty
import numpy as np
from numba import njit
from scipy import special, stats

from benchmarks.common import report, table
from gpevidence import Parameter
from gpevidence.models import ODE

compiled = njit(error_model="numpy", fastmath={"contract", "arcp", "reassoc"}, forceinline=True)
YEAR, LYNX, HARE = table("lynx_hare").T
TIMES, X1, X2 = table("goodwin").T
# Of a, b, c, d, the two initial states and the two standard deviations.
MEDIANS = np.array([1, 0.05, 1, 0.05, 10, 10, np.exp(-1), np.exp(-1)])
WIDTHS = np.array([0.5, 1, 0.5, 1, 1, 1, 1, 1])


def predation(t, y, a, b, c, d):
    hare, lynx = y
    return [(a - b * lynx) * hare, (d * hare - c) * lynx]


def goodwin_3(t, x, a1, a2, alpha, k):
    made = a1 / (1 + a2 * x[2] ** 10)
    return [made - alpha * x[0], k[0] * x[0] - alpha * x[1], k[1] * x[1] - alpha * x[2]]


def goodwin_5(t, x, a1, a2, alpha, k):
    return [
        a1 / (1 + a2 * x[4] ** 10) - alpha * x[0],
        k[0] * x[0] - alpha * x[1],
        k[1] * x[1] - alpha * x[2],
        k[2] * x[2] - alpha * x[3],
        k[3] * x[3] - alpha * x[4],
    ]


def lynx_hare():
    def priors(names, widths, medians):
        each = zip(names, widths, medians, strict=True)
        return {name: Parameter(prior=stats.lognorm(s, scale=m)) for name, s, m in each}

    y = {"hare": HARE, "lynx": LYNX}
    rates, initial = priors("abcd", WIDTHS[:4], MEDIANS[:4]), priors(y, WIDTHS[4:6], MEDIANS[4:6])
    noise = priors(y, 2 * WIDTHS[6:], MEDIANS[6:] ** 2)
    return ODE(YEAR, y, predation, rates, initial, noise=noise, distribution="lognormal")


def oscillator(rhs, g):
    gamma, known = partial(Parameter, prior=stats.gamma(2)), partial(Parameter, fixed=True)
    rates = {"a1": gamma(), "a2": gamma(), "alpha": gamma(), "k": gamma(np.ones(g - 1))}
    initial = {f"x{i + 1}": known(0.0) for i in range(g)}
    return ODE(TIMES, {"x1": X1, "x2": X2}, rhs, rates, initial, t0=0, noise=known(0.01))


@compiled
def along(y, h, k):
    """y + h k. Tuples stay in registers, which makes the peer twice as fast as arrays would."""
    return (y[0] + h * k[0], y[1] + h * k[1], y[2] + h * k[2], y[3] + h * k[3], y[4] + h * k[4])


def runge_kutta(slopes, steps):
    """The peer's solver: the classical rule, with so many steps in each unit of time.

    It returns the first two of five states. The compiler drops those that a model does not use.
    """
    h = 1 / steps

    @compiled
    def solve(y, p, units):
        out = np.empty((units + 1, 2))
        out[0] = y[:2]
        for unit in range(units):
            for _ in range(steps):
                k1 = slopes(y, p)
                k2 = slopes(along(y, h / 2, k1), p)
                k3 = slopes(along(y, h / 2, k2), p)
                k4 = slopes(along(y, h, k3), p)
                y = along(along(along(along(y, h / 6, k1), h / 3, k2), h / 3, k3), h / 6, k4)
            out[unit + 1] = y[:2]
        return out

    return solve


@compiled
def predation_slopes(y, p):
    return (p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1], 0.0, 0.0, 0.0


@compiled
def slopes_3(x, p):
    first = p[0] / (1 + p[1] * x[2] ** 10) - p[2] * x[0]
    return first, p[3] * x[0] - p[2] * x[1], p[4] * x[1] - p[2] * x[2], 0.0, 0.0


@compiled
def slopes_5(x, p):
    first, second = p[0] / (1 + p[1] * x[4] ** 10) - p[2] * x[0], p[3] * x[0] - p[2] * x[1]
    third, fourth = p[4] * x[1] - p[2] * x[2], p[5] * x[2] - p[2] * x[3]
    return first, second, third, fourth, p[6] * x[3] - p[2] * x[4]


solve_predation = runge_kutta(predation_slopes, 20)
solve_3, solve_5 = runge_kutta(slopes_3, 10), runge_kutta(slopes_5, 10)
LOGS, SEEN = np.log(np.column_stack([HARE, LYNX])), np.column_stack([X1, X2])


@compiled
def predation_likelihood(p):
    z = (LOGS - np.log(solve_predation((p[4], p[5], 0.0, 0.0, 0.0), p, 20))) / p[6:]
    value = -np.sum(0.5 * z * z + np.log(p[6:] * np.sqrt(2 * np.pi)) + LOGS)
    return value if np.isfinite(value) else -1e300


@compiled
def goodwin_likelihood(p):
    rest = (0.0, 0.0, 0.0, 0.0, 0.0)
    z = (SEEN - (solve_3(rest, p, 80) if len(p) == 5 else solve_5(rest, p, 80))[41:]) / 0.1
    value = -np.sum(0.5 * z * z + np.log(0.1 * np.sqrt(2 * np.pi)))
    return value if np.isfinite(value) else -1e300


def nested(likelihood, transform, size, seed):
    rng = np.random.default_rng(seed)
    sampler = dynesty.NestedSampler(likelihood, transform, size, sample="rwalk", rstate=rng)
    with warnings.catch_warnings(action="ignore"):
        sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def ours(model, seed):
    z = model.evidence(seed=seed, progress=False)
    return z.log_evidence, z.error


def measure(job, seeds, truth):
    """CPU seconds a run, the RMS error, and the runs that are within two of their own errors."""
    start = time.process_time()
    values, errors = np.transpose([job(seed) for seed in range(seeds)])
    seconds, misses = (time.process_time() - start) / seeds, np.abs(values - truth)
    covered = np.sum(misses < 2 * np.hypot(errors, 0.002))  # the reference's own error
    return seconds, np.sqrt(np.mean(misses**2)), f"{covered}/{seeds}"


def main(seeds=5, peer_seeds=2):
    def lognormal(cube):
        return MEDIANS * np.exp(WIDTHS * special.ndtri(cube))

    gamma = partial(special.gammaincinv, 2)
    problems = {
        "Lotka-Volterra": (lynx_hare(), -145.509, predation_likelihood, lognormal, 8),
        "Goodwin, 3": (oscillator(goodwin_3, 3), 45.921, goodwin_likelihood, gamma, 5),
        "Goodwin, 5": (oscillator(goodwin_5, 5), 12.954, goodwin_likelihood, gamma, 7),
    }
    rows = []
    for name, (model, truth, likelihood, transform, size) in problems.items():
        model.energy(), likelihood(np.ones(size))  # neither side is charged for compiling
        own = measure(partial(ours, model), seeds, truth)
        peer = measure(partial(nested, likelihood, transform, size), peer_seeds, truth)
        cells = [cell for s, rms, held in (own, peer) for cell in (f"{s:.1f}", f"{rms:.3f}", held)]
        rows.append([name, *cells, f"{peer[0] / own[0]:.1f}", f"{peer[1] / own[1]:.0f}"])
    each = ["RMS error", "within 2 errors"]
    report(["", "CPU s", *each, "dynesty s", *each, "times faster", "times closer"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
