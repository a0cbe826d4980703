"""The default evidence against dynesty at its defaults, on the same likelihoods and priors.

dynesty is given our own likelihood, with the mean integrated out, and a fast prior transform.
"""

import time
import warnings

import dynesty
import numpy as np
from scipy.special import ndtri

from benchmarks.common import race, report, table, uci
from gpevidence import GP, Model
from gpevidence.numerics.threads import threads_for
from tests import problems


def transform(priors):
    """By formula, since SciPy's frozen `ppf` would cost more than the likelihood."""
    kinds = np.hstack([np.full(p.shape, p.distribution.dist.name) for p in priors])
    logged, normal = np.isin(kinds, ["lognorm", "loguniform"]), np.isin(kinds, ["lognorm", "norm"])
    first, third = (
        np.hstack([p.distribution.ppf(np.full(p.shape, level)) for p in priors])
        for level in (0.25, 0.75)
    )
    first, third = (np.where(logged, np.log(np.abs(each)), each) for each in (first, third))
    middle, width = (first + third) / 2, (third - first) / np.where(normal, 2 * ndtri(0.75), 0.5)

    def from_cube(cube):
        raw = middle + width * np.where(normal, ndtri(cube), cube - 0.5)
        return np.where(logged, np.exp(raw * logged), raw)

    return from_cube


def nested(model, log_likelihood=None):
    integrand = model._integrand(widen=False)

    def ours(values):
        return np.nan_to_num(integrand.log_likelihoods(values[None])[0], nan=-1e300)

    prior, rng = transform(integrand.space.priors), np.random.default_rng(0)
    with threads_for(1), warnings.catch_warnings(action="ignore"):
        sampler = dynesty.NestedSampler(
            log_likelihood or ours, prior, integrand.space.size, rstate=rng
        )
        sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1], sampler.ncall


def row(name, model, log_likelihood=None):
    [(z, seconds)] = race(model.evidence)
    start = time.perf_counter()
    value, error, calls = nested(model, log_likelihood)
    theirs = time.perf_counter() - start
    ours = [f"{z.log_evidence:.3f} ± {z.error:.3f}", f"{z.calls:,}", f"{seconds:.2f}"]
    return [
        name,
        *ours,
        f"{value:.2f} ± {error:.2f}",
        f"{calls:,}",
        f"{theirs:.1f}",
        f"{theirs / seconds:.0f}",
    ]


def one_point_at_a_time(model):
    """A vectorised problem as the plain function that dynesty needs, for both to use."""
    function, slots = model._function.function, model._layout.slots

    def plain(**values):
        return function(**{name: value[None] for name, value in values.items()})[0]

    def of_vector(vector):
        return plain(**{slot.name: slot.read(vector) for slot in slots})

    return Model.from_function(plain, {slot.name: slot.parameter for slot in slots}), of_vector


if __name__ == "__main__":
    rows = [row("mcycle, 3 parameters", problems.mcycle(table("mcycle"))[0])]
    for name, columns in (("power", 4), ("concrete", 8), ("elevators", 10)):
        X, y = uci(name, 120)
        rows.append(row(f"{name}, {columns + 2} parameters", GP(X[:, :columns], y)))
    for problem in (problems.two_peaks, problems.egg_box, problems.sinusoid):
        model, truth = problem()
        rows.append(row(f"{problem.__name__} ({truth:.3f})", *one_point_at_a_time(model)))
    header = ["problem", "ours", "calls", "seconds", "dynesty", "calls", "seconds", "x faster"]
    report(header, rows)

    radiata, _ = problems.radiata_independent(table("radiata_carlin_chib"))
    [(_, seconds)] = race(lambda: radiata.evidence("stepping-stone"))
    print(f"\n50 stones x 5,000 on radiata: {seconds:.2f} s")
