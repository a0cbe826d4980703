"""Whole fits of state-space models against statsmodels, each from building the model.

Both start exactly diffuse. statsmodels is spared its standard errors and its smoothing pass, and
its likelihood is put on our footing, without log 2π for the diffuse states.
"""

import warnings

import numpy as np
from statsmodels.tsa.statespace.structural import UnobservedComponents

from benchmarks.common import race, report, table
from gpevidence.models import StateSpace, System


def local_level(noise, level):
    return System(transition=1, observation=1, process_noise=level, observation_noise=noise)


def structural(period):
    """A local linear trend, and seasonal effects that sum to noise over a period."""
    size = period + 1
    transition = np.eye(size, k=-1)
    transition[:3] = 0
    transition[0, :2] = transition[1, 1] = 1
    transition[2, 2:] = -1
    observation = np.eye(size)[0] + np.eye(size)[2]

    def system(noise, level, slope, season):
        return System(
            transition=transition,
            observation=observation,
            process_noise=np.r_[level, slope, season, np.zeros(size - 3)],
            observation_noise=noise,
        )

    return system


def simulated(system, steps):
    rng, state, y = np.random.default_rng(0), np.zeros(len(system.transition)), np.empty(steps)
    for step, shock in enumerate(rng.normal(0, system.process_noise**0.5, (steps, len(state)))):
        y[step], state = system.observation @ state, system.transition @ state + shock
    return y + rng.normal(0, system.observation_noise**0.5, steps)


def row(name, y, system, names, repeats, **components):
    def theirs():
        model = UnobservedComponents(y, use_exact_diffuse=True, **components)
        with warnings.catch_warnings(action="ignore"):
            return model, model.fit(disp=False, return_params=True)

    (fit, ours), ((peer, values), seconds) = race(
        lambda: StateSpace(y, system, names).fit(), theirs, repeats=repeats
    )
    gain = fit.log_likelihood - peer.loglike(values) - peer.k_states * np.log(2 * np.pi) / 2
    return [name, f"{ours:.3g}", f"{seconds:.3g}", f"{seconds / ours:.1f}", f"{gain:+.3f}"]


if __name__ == "__main__":
    rows = [row("nile", table("nile")[:, 1], local_level, ["noise", "level"], 50, level="llevel")]
    for period in (4, 12):
        system, names = structural(period), ["noise", "level", "slope", "season"]
        y, name = (
            simulated(system(1.0, 0.1, 1e-4, 0.01), 100_000),
            f"100,000 steps, period {period}",
        )
        StateSpace(y, system, names).energy(gradient=True)  # compile
        rows.append(row(name, y, system, names, 1, level="lltrend", seasonal=period))
    report(["model", "seconds", "statsmodels", "x faster", "our likelihood, less its"], rows)
