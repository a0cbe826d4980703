"""How a Gaussian process's search spends its effort, so as to need few steps on all the rows.

Starts are tried on a small subsample, then refined on all rows cut into independent clusters, and
finished on the exact likelihood.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.kernels import Spherical, Stationary, Sum
from gpevidence.kernels.binding import Binding
from gpevidence.model import Likelihood, Plan, Rung
from gpevidence.solvers.clusters import Clusters

_FEWEST_ROWS, _ROWS_PER_PARAMETER = 60, 6
_CLUSTER_ROWS, _MOST_CLUSTERS, _FEWEST_ROWS_CLUSTERED = 200, 8, 450
_CLUMPS = 4
# Where noise is below this share of y's variance, correlated columns can stand in for one another
# and each choice is a valley of its own, which no stand-in ranks rightly.
_LOW_NOISE = 5e-3
_MOST_ROWS_RETRIED = 1000


def plan_search(
    structure: Structure, binding: Binding, rows: Rows, local: bool, rng: np.random.Generator
) -> Plan:
    n = len(rows.y)
    # One plain kernel has a valley for each scale in the data. A composite has many more, and
    # long flat floors in them.
    leaves = [node for node in binding.kernel.walk() if len(node.parameter_names) > 1]
    plain = len(leaves) <= 1 and all(
        isinstance(leaf, Stationary) and not isinstance(leaf, Spherical) for leaf in leaves
    )
    # Precision is nearly free on few rows. On many, the step that is left is taken unseen.
    tolerance = min(0.03, 1e-7 * max(1, n / (50 if plain else 200)) ** 6)

    def likelihood(rows: Rows, clusters: int, near: Array) -> Likelihood:
        kernel = structure.kernel_at(near)
        solver = (
            Clusters(rows.X, kernel, clusters)
            if clusters > 1
            else structure.solver.prepare(rows.X, kernel)
        )
        return MarginalLikelihood(structure, rows, solver.trial, solve_mean=True, solve_scale=True)

    if local:
        return Plan([Rung(partial(likelihood, rows, 1), n, 1)], tolerance)

    kernel_values = int(structure.layout.free.sum()) - len(structure.mean_entries)
    starts = 2 if plain else min(4 + kernel_values // 2, 12)
    fewest = max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * kernel_values) * (1 if plain else 2)
    size, rungs = n, []
    while size // 3 >= fewest:
        size //= 3
    if size < n:
        part = rows.take(subsample(rows.X, size, rng))
        rungs.append(Rung(partial(likelihood, part, 1), size, starts))
        starts = 1 if plain else 3
    if n >= _FEWEST_ROWS_CLUSTERED:
        count = min(_MOST_CLUSTERS, round(n / _CLUSTER_ROWS))
        rungs.append(Rung(partial(likelihood, rows, count), n // count, starts))
        starts = 1 if plain else 2
    whole = Rung(partial(likelihood, rows, 1), n, starts + (plain and not rungs))
    if n <= _MOST_ROWS_RETRIED and not plain:
        whole = whole._replace(fresh_starts=partial(_swapped_starts, structure, binding))
    elif n <= _MOST_ROWS_RETRIED and rows.X.shape[1] > 2:
        whole = whole._replace(fresh_starts=partial(_mirrored_starts, structure, rows, rng))
    return Plan([*rungs, whole], tolerance)


def subsample(X: Array, size: int, rng: np.random.Generator) -> Array:
    """Half the rows drawn at random, and half in clumps of neighbours.

    Random rows alone are too far apart to show a short lengthscale or a fast cycle, and clumps
    alone show no long one.
    """
    chosen, order = np.zeros(len(X), bool), rng.permutation(len(X))
    offsets = X - X[0]
    scaled = offsets / np.where(offsets.any(axis=0), offsets.std(axis=0), 1)
    for centre in order[:_CLUMPS]:
        # Rounded, so that the units of X cannot break a tie between rows of a grid.
        distances = np.square(scaled - scaled[centre]).sum(axis=1).astype(np.float32)
        distances[chosen] = np.inf
        chosen[distances.argsort(kind="stable")[: size // (2 * _CLUMPS)]] = True
    chosen[order[~chosen[order]][: size - chosen.sum()]] = True
    return np.flatnonzero(chosen)


def _mirrored_starts(
    structure: Structure, rows: Rows, rng: np.random.Generator, best: Array
) -> Array:
    """On nearly noise-free data, two starts whose lengthscales are displaced in opposite ways.

    Of any two columns, each is then the shorter in one of them.
    """
    layout = structure.layout
    if np.mean(rows.noise(best[structure.noise_entry])) > _LOW_NOISE * rows.y.var():
        return np.zeros((0, layout.size))
    shift = np.zeros(layout.size)
    for slot in layout.slots:
        if slot.name.endswith(".lengthscale") and slot.shape and not slot.parameter.fixed:
            shift[slot.where] = rng.choice([-1, 1], slot.shape) * rng.uniform(0.15, 0.5, slot.shape)
    starts = layout.start * np.exp(np.outer([1, -1], shift) - 0.8 * (shift != 0))
    return starts.clip(layout.low, layout.high)[: 2 * shift.any()]


def _swapped_starts(structure: Structure, binding: Binding, best: Array) -> Array:
    """Starts in which two terms of a sum, next to each other in scale, have changed places.

    Each way of sharing out the scales is a valley of its own, and they differ by little.
    """
    layout, starts, kernel = structure.layout, [], structure.kernel_at(best)
    terms = [k for k in kernel.parts if isinstance(kernel, Sum) and isinstance(k, Stationary)]
    terms.sort(key=lambda term: np.log(term.finest_scale()[0]).mean())
    for a, b in pairwise(terms):
        alike = a.columns == b.columns and np.shape(a.lengthscale) == np.shape(b.lengthscale)
        if alike and type(a) is not type(b):
            start = best.copy()
            for term, other in ((a, b), (b, a)):
                taken = dict(zip(("lengthscale", "variance"), other.finest_scale(), strict=True))
                for key in term.parameter_names:
                    where = layout[f"{binding.label(term)}.{key}"].where
                    start[where] = taken.get(key, layout.start[where])
            starts.append(start.clip(layout.low, layout.high))
    return np.reshape(starts, (-1, layout.size))
