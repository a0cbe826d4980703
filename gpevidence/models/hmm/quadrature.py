"""Adaptive Gauss–Hermite quadrature of many integrals at once, in one or two dimensions.

Each unit's integrand is a likelihood times a standard normal density. A rule is centred and scaled
on each of its peaks, and takes the part of the integrand that a normal mixture gives to that peak.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.logs import log_sum

Conditional = Callable[[Array, Array], Array]
"""The log likelihood of n units, which may repeat, at points of shape (n, lanes, dimensions)."""

_ORDERS = {1: (9, 17, 33, 65, 129), 2: (7, 11, 17, 27, 49)}
_STEP, _MOST_NEWTON_STEPS = 0.01, 60
# In units of the prior: the longest Newton step, and the least curvature that is believed.
_REACH, _LEAST_CURVATURE = 2.0, 0.5
_NEGLIGIBLE = 16.0


class Peaks(NamedTuple):
    """Normal approximations. `root` is the lower Cholesky factor of the covariance."""

    centre: Array
    root: Array
    log_mass: Array


class Nodes(NamedTuple):
    """The rule for some units, with a row for each peak. A unit's `weights` sum to 1."""

    units: Array
    points: Array
    weights: Array


class Integrals(NamedTuple):
    """`changes` are between each unit's last two rules, and so far exceed the last one's error."""

    logs: Array
    changes: Array
    nodes: list[Nodes]
    highest: Array


def integrate(
    conditional: Conditional,
    count: int,
    size: int,
    other_starts: Callable[[Array], Array],
    tolerance: float,
    is_normal: bool,
) -> Integrals:
    """Each unit's rule is refined until its log integral changes by less than the tolerance.

    `other_starts` is given a peak of each unit, and gives more starts: (starts, units, size). For
    an integrand that `is_normal`, the smallest rules are already exact.
    """
    found = _all_peaks(conditional, count, size, other_starts)
    peaks, pending, heights = (
        _distinct(found),
        np.arange(count),
        found.log_mass - _log_volume(found.root),
    )
    logs, changes, kept = np.full(count, np.inf), np.zeros(count), []
    for order in (2, 3) * is_normal + _ORDERS[size]:
        allowed = tolerance * max(order / _ORDERS[size][1], 1) ** 2  # the finest rules are costly
        own, nodes = _apply(conditional, peaks, pending, order)
        changes[pending], logs[pending] = np.abs(own - logs[pending]), own
        unsettled = (changes > allowed) & (logs > -np.inf) & (order != _ORDERS[size][-1])
        if (done := ~unsettled[nodes.units]).any():
            kept.append(Nodes(*(each[done] for each in nodes)))
        if not (pending := np.flatnonzero(unsettled)).size:
            break
    return Integrals(logs, changes, kept, found.centre[np.arange(count), heights.argmax(axis=1)])


@cache
def _rule(order: int, size: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.hermite_e.hermegauss(order)
    places = np.array(list(product(range(order), repeat=size)))
    return points[places], np.log(weights / weights.sum())[places].sum(axis=1)


def _log_integrand(conditional: Conditional, units: Array, points: Array) -> Array:
    """Without the normal density's constant, which cancels against the rule's."""
    logs = conditional(units, points) - 0.5 * np.vecdot(points, points)
    return np.where(np.isnan(logs), -np.inf, logs)


def _log_volume(root: Array) -> Array:
    return np.log(root.diagonal(axis1=-2, axis2=-1)).sum(axis=-1)


def _distances(points: Array, centre: Array, root: Array) -> Array:
    deviates = (points - centre[:, None]) @ np.linalg.inv(root).mT
    return np.vecdot(deviates, deviates)


def _apply(conditional: Conditional, peaks: Peaks, units: Array, order: int) -> tuple[Array, Nodes]:
    grid, log_weights = _rule(order, peaks.centre.shape[-1])
    row, peak = np.nonzero(peaks.log_mass[units] > -np.inf)
    centre, root, log_mass = (each[units[row]] for each in peaks)
    own = np.arange(len(row)), peak
    points = centre[own][:, None] + grid @ root[own].mT
    heights = log_mass - _log_volume(root)
    parts = [
        heights[:, [m]] - 0.5 * _distances(points, centre[:, m], root[:, m])
        for m in range(log_mass.shape[1])
    ]
    terms = _log_integrand(conditional, units[row], points) + log_weights
    terms += log_mass[own][:, None] - (log_sum(np.array(parts)) if len(parts) > 1 else parts[0])
    each = np.full((len(units), log_mass.shape[1]), -np.inf)
    each[row, peak] = log_sum(terms, axis=1)
    logs = log_sum(each, axis=1)
    return logs, Nodes(units[row], points, np.exp(terms - logs[row, None]))


def _all_peaks(
    conditional: Conditional,
    count: int,
    size: int,
    other_starts: Callable[[Array], Array],
) -> Peaks:
    """With the axes (units, peaks), heaviest first."""
    units, roots = np.arange(count), np.tile(np.eye(size), (count, 1, 1))
    found = _climb(conditional, units, np.zeros((count, size)), roots, np.full(count, -np.inf))
    if len(starts := other_starts(found.centre)):
        again = np.tile(units, len(starts))
        floor = found.log_mass[again] - _NEGLIGIBLE
        more = _climb(conditional, again, starts.reshape(-1, size), found.root[again], floor)
        found = Peaks(*map(np.concatenate, zip(found, more, strict=True)))
    order = np.argsort(-found.log_mass.reshape(-1, count).T) * count + units[:, None]
    centre, root, log_mass = (each[order] for each in found)
    return Peaks(centre, root, np.nan_to_num(log_mass - log_mass[:, :1], neginf=-np.inf))


def _distinct(peaks: Peaks) -> Peaks:
    """Repeated and negligible peaks are left with no mass."""
    centre, root, log_mass = peaks.centre, peaks.root, peaks.log_mass.copy()
    log_mass[log_mass < -_NEGLIGIBLE] = -np.inf
    for m in range(log_mass.shape[1] - 1):
        same = _distances(centre[:, m + 1 :], centre[:, m], root[:, m]) < 1
        log_mass[:, m + 1 :][same] = -np.inf
    used = (log_mass > -np.inf).any(axis=0)
    return Peaks(centre[:, used], root[:, used], log_mass[:, used])


def _climb(
    conditional: Conditional, units: Array, start: Array, root: Array, floor: Array
) -> Peaks:
    """Newton's method by differences. A climb that will end below its `floor` is given up."""
    count, size = start.shape
    axes = np.vstack([np.eye(size), np.full((size - 1, size), 0.5**0.5)])
    stencil = _STEP * np.vstack([np.zeros(size), axes, -axes])
    centre, root, step = start.copy(), root.copy(), np.zeros((count, size))
    height, active = np.full(count, -np.inf), np.arange(count)
    for _ in range(_MOST_NEWTON_STEPS):
        trial = centre[active] + step[active]
        logs = _log_integrand(
            conditional, units[active], trial[:, None] + stencil @ root[active].mT
        )
        rose = (logs[:, 0] >= height[active] - 1e-9) & np.isfinite(logs).all(axis=1)
        step[active[~rose]] /= 3
        moved, going = active[rose], np.abs(step[active]).max(axis=1) > 1e-12
        centre[moved], height[moved] = trial[rose], logs[rose, 0]
        step[moved], root[moved], gain = _newton(logs[rose], root[moved])
        hopeful = height[moved] + 3 * gain + _log_volume(root[moved]) > floor[moved]
        going[rose] = (gain > 1e-3) & hopeful
        if not (active := active[going]).size:
            break
    return Peaks(centre + step, root, height + _log_volume(root))


def _newton(logs: Array, root: Array) -> tuple[Array, Array, Array]:
    """The step, the next root and the promised gain, from the stencil in units of the last root."""
    size, (ahead, behind) = root.shape[-1], np.split(logs[:, 1:] - logs[:, :1], 2, axis=1)
    bends, whiten = -(ahead + behind) / _STEP**2, np.linalg.inv(root)
    local = bends[:, :size, None] * np.eye(size)
    if size == 2:
        local[:, 0, 1] = local[:, 1, 0] = bends[:, 2] - bends[:, :2].mean(axis=1)
    slope = whiten.mT @ ((ahead - behind)[:, :size, None] / (2 * _STEP))
    sizes, axes = np.linalg.eigh((whiten.mT @ local @ whiten).clip(-1e200, 1e200))
    least = np.maximum(_LEAST_CURVATURE, 1e-13 * np.abs(sizes).max(axis=1, keepdims=True))
    covariance = axes / np.abs(sizes).clip(min=least)[:, None] @ axes.mT
    step = (covariance @ slope)[..., 0]
    gain = 0.5 * np.vecdot(step, slope[..., 0])
    step /= np.maximum(1, np.linalg.norm(step, axis=1, keepdims=True) / _REACH)
    return step, np.linalg.cholesky(covariance), gain
