"""From starting values to a fixed point, for one output."""

import math
from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.fixed_point import Iteration, iterate
from gpevidence.inference.progress import Progress
from gpevidence.models.sparse.posterior import Each, Output, Posterior
from gpevidence.models.sparse.sequential import next_round

_MOST_STEPS, _MOST_ROUNDS = 1000, 200
# Rivals are followed until a round gains less than this many nats.
ROUGHLY = 1.0
_SHAKEN_OUT = 0.3


def best_ridge(output: Output, noise: float) -> tuple[Array, float]:
    """A shared precision has a peak for each scale among the columns, so all are tried."""
    sizes = output.design.spectrum[1]
    if not len(sizes):
        return output.typical, noise
    ends = 100 * sizes[0] ** 2, 1e-6 * sizes[-1] ** 2
    ridges = np.exp(np.arange(math.log(ends[0]), math.log(ends[1]), -1.5))
    ratios, (along, rest), rows = sizes**2 / ridges[:, None], output.rotated, output.design.rows
    misfits = rest + np.einsum("ij,j", 1 / (1 + ratios), along**2)
    noises = np.full(len(ridges), noise)
    if output.fixed_noise is None:  # at each ratio, the best noise is in closed form
        noises = np.maximum(misfits / rows, output.least_noise)
    volumes = np.log1p(ratios).sum(axis=1) + np.log1p(output.level_variance / noises)
    best = np.argmin(rows * np.log(noises) + volumes + misfits / noises)
    return ridges[best, None] / noises[best], float(noises[best])


def climbed(start: Each, tolerance: float, bar: Progress) -> Iteration[Each]:
    """By sequential rounds, until one gains less than `tolerance`."""
    rounds = partial(next_round, least_gain=tolerance / 50)
    return iterate(rounds, start, tolerance, _MOST_ROUNDS, bar)


def _refilled(start: Each, bar: Progress) -> Each:
    """The noise is held at first, or it would take the place of the weights that are missing."""
    return climbed(next_round(start, ROUGHLY / 50, hold_noise=True), ROUGHLY, bar).state


def settled(
    start: Posterior,
    method: str,
    tolerance: float,
    shakes: int,
    rng: np.random.Generator,
    bar: Progress,
) -> Iteration[Any]:
    """MacKay's updates can never bring a pruned weight back, so sequential rounds finish them.

    A dictionary of like functions has many peaks. So many `shakes` look for a higher one, by
    dropping some of the weights and climbing again.
    """
    if not isinstance(start, Each):
        return iterate(Posterior.reestimated, start, 1e-10, _MOST_STEPS, bar)
    if method == "mackay":
        best, history, _ = iterate(Each.reestimated, start, 10 * tolerance, _MOST_STEPS, bar)
    else:
        best, history, _ = climbed(start, ROUGHLY, bar)
    output, rivals, returns = start.output, [], 0
    if output.penalty and output.fixed_noise is None:  # against much noise, no weight earns it
        rivals = [(output.ceiling, share * output.variance) for share in (0.1, 0.01)]
    for _ in range(len(rivals) + shakes):
        dropped = rng.permutation(best.active)[: max(2, int(_SHAKEN_OUT * len(best.active)))]
        precision = best.precision.copy()
        precision[dropped] = output.ceiling[dropped]
        rival = _refilled(Each(output, *(rivals.pop() if rivals else (precision, best.noise))), bar)
        returns += abs(rival.objective - best.objective) < ROUGHLY
        if rival.objective > best.objective:
            best, history = rival, [*history, rival.objective]
        if returns >= 2 and not rivals:
            break
    end = climbed(best, tolerance, bar)
    return end._replace(history=history + end.history[1:])
