"""Hidden Markov models beside hmmlearn, and the growth of a fit with two random effects.

python -m benchmarks.hmm
"""

import logging

import numpy as np
from hmmlearn import hmm

from benchmarks.common import race, report
from gpevidence.models import MixedHMM
from tests.problems import switching_panel

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
PEERS = {"gaussian": hmm.GaussianHMM, "poisson": hmm.PoissonHMM, "categorical": hmm.CategoricalHMM}
SAME_PEAK = 1.0


def simulated(emission, states, units, steps, seed):
    rng = np.random.default_rng(seed)
    moves = np.cumsum(0.75 * np.eye(states) + 0.25 * rng.dirichlet([3] * states, states), axis=1)
    path, chances = np.empty((units, steps), int), rng.random((steps, units, 1))
    path[:, 0] = rng.integers(states, size=units)
    for t in range(1, steps):
        path[:, t] = (moves[path[:, t - 1]] < chances[t]).sum(axis=1)
    levels = np.cumsum(rng.uniform(1.5, 3, states))[path]
    if emission == "gaussian":
        return rng.normal(levels, rng.uniform(0.6, 1.3, states)[path])
    if emission == "poisson":
        return rng.poisson(levels**2 / 4)
    return np.where(rng.random(path.shape) < 0.75, path, rng.integers(states + 2, size=path.shape))


def peer_fit(y, emission, states, seed):
    """One start of its faster implementation, with its own tolerance and no cap on the steps."""
    peer = PEERS[emission](states, n_iter=10_000, implementation="scaling", random_state=seed)
    X, lengths = y.reshape(-1, 1), [y.shape[1]] * len(y)
    return peer.fit(X, lengths).score(X, lengths)


def beside_hmmlearn(emission, states, units, steps):
    y = simulated(emission, states, units, steps, seed=7)
    (fit, ours), (_, one_start) = race(
        lambda: MixedHMM(y, states, emission).fit(),
        lambda: MixedHMM(y, states, emission).fit(starts=1),
    )
    runs = [race(lambda s=s: peer_fit(y, emission, states, s), repeats=1)[0] for s in range(5)]
    level = [seconds for score, seconds in runs if score > fit.log_likelihood - SAME_PEAK]
    theirs = np.median(level) if level else np.nan
    return (
        f"{emission}, {states} states, {units:,} × {steps:,}",
        f"{ours:.3f}",
        f"{one_start:.3f}",
        f"{theirs:.3f}",
        f"{theirs / ours:.1f}",
        f"{len(level)} of {len(runs)}",
        f"{fit.log_likelihood - max(score for score, _ in runs):+.2f}",
    )


def with_effects(units, steps):
    y = switching_panel(units, steps, seed=7)[0]
    [(fit, seconds)] = race(lambda: MixedHMM(y, 2, random_effects="transitions").fit(), repeats=1)
    [(_, one)] = race(lambda: fit.model.energy(fit.parameters, gradient=True))
    return f"{units:,} × {steps}", f"{seconds:.1f}", f"{one:.2f}", f"{1e6 * one / y.size:.1f}"


def main():
    MixedHMM([[0, 1, 3], [2, 1, 0]], 2).fit()  # load the compiled code
    cases = [
        ("gaussian", 2, 1, 500),
        ("gaussian", 3, 1, 5000),
        ("gaussian", 3, 500, 50),
        ("gaussian", 4, 1, 200_000),
        ("poisson", 2, 1, 2000),
        ("poisson", 3, 200, 100),
        ("categorical", 2, 1, 5000),
        ("categorical", 3, 300, 20),
    ]
    header = (
        "units × steps",
        "ours s",
        "with starts=1",
        "hmmlearn s",
        "ratio",
        "its starts within 1 nat",
        "our lead",
    )
    report(header, [beside_hmmlearn(*case) for case in cases])
    sizes = [(500, 50), (2000, 50), (500, 200)]
    header = ("two effects", "fit s", "gradient s", "µs a step")
    report(header, [with_effects(*size) for size in sizes])


if __name__ == "__main__":
    main()
