"""Tipping and Faul's sequential algorithm: add, re-estimate or delete one weight at a time.

With the others held, a weight's worth depends on its sparsity s = φᵀC⁻¹φ and quality q = φᵀC⁻¹y,
where C leaves it out. It is best at α = s²/(q² − s) if q² > s, and is otherwise pruned.

A round looks once at the whole dictionary, and then makes many moves among the active weights and
the most promising others. It also exchanges one function for another, which finds higher peaks.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import blas

from gpevidence.checks import Array, NumericalError
from gpevidence.models.sparse.posterior import Each
from gpevidence.numerics.linalg import matmul
from gpevidence.numerics.threads import threads_for

_BEST, _OTHERS = 24, 150
_PASSES = 2
# A function is not added if the active ones leave less than this share of it, which is rounding.
_NEW_ENOUGH = 1e-11


def next_round(state: Each, least_gain: float, hold_noise: bool = False) -> Each:
    candidates, on_offer = _promising(state, least_gain)
    working = np.union1d(state.active, candidates)
    gram = state.output.design.gram(working)
    # Polishing is wasted while large moves remain.
    least_gain = max(least_gain, min(0.01 * on_offer, 0.1))
    with threads_for(len(working)):
        for _ in range(_PASSES):
            before = state
            with suppress(NumericalError):
                precision = _Swept(state, working, gram).settled(least_gain)
                moved = Each(state.output, precision, state.noise)
                state = max(state, moved, key=lambda each: each.objective)
            if not hold_noise:
                state = state.reestimated(weights_too=False)
            if state.objective - before.objective < 10 * least_gain:
                break
    return state


def _worth(sparsity: Array, quality: Array) -> Array:
    """Twice the nats that each weight adds at its best precision."""
    ratio = np.fmax(quality * quality / sparsity, 1)
    return ratio - 1 - np.log(ratio)


def _exchanges(
    links: Array, variances: Array, means: Array, alpha: Array, sparsity: Array, quality: Array
) -> tuple[Array, Array]:
    """For each active weight, the best function to put in its place, and twice the nats gained.

    `links` is ΣΦₐᵀΦ/σ², with a row for each active weight.
    """
    ratios = links * (means / variances)[:, None]
    ratios += quality
    ratios *= ratios
    ratios /= links * links * (1 / variances)[:, None] + sparsity
    best = ratios.argmax(axis=1)
    top = np.fmax(ratios[np.arange(len(best)), best], 1)
    return best, top - 1 - np.log(top) - means**2 / variances - np.log(alpha * variances)


def _promising(state: Each, least_gain: float) -> tuple[Array, float]:
    """The best to add or exchange, a spread of the rest, and the most that any move would gain."""
    output, noise, active = state.output, state.noise, state.active
    cross, quality = output.design.cross(active, state.residual)
    explained, alone = matmul(state.root.T / noise, cross), output.design.squares / noise
    sparsity, quality = alone - np.einsum("ij,ij->j", explained, explained), quality / noise
    sparsity[active] = 0
    sparsity[sparsity <= _NEW_ENOUGH * alone] = np.inf
    gains = 0.5 * _worth(sparsity, quality) - output.penalty
    useful = np.flatnonzero(gains > least_gain)
    ranked = useful[np.argsort(-gains[useful], kind="stable")]
    spread = ranked[_BEST :: max(1, len(ranked) // _OTHERS)]
    own = np.vecdot(state.root, state.root), state.mean, state.precision[active]
    rivals, swaps = _exchanges(matmul(state.root, explained), *own, sparsity, quality)
    return np.concatenate([ranked[:_BEST], spread, rivals]), max(
        gains.max(), 0.5 * swaps.max(initial=0)
    )


class _Swept:
    """T = [[−Σ, ΣB], [BᵀΣ, S]] on some functions, where B = ΦₐᵀΦ/σ², and S holds the sparsities of
    the inactive ones. A last row has μ and their qualities. Each move changes it by rank one."""

    def __init__(self, state: Each, working: Array, gram: Array) -> None:
        self._output, self._working = state.output, working
        own = np.searchsorted(working, state.active)
        T = np.asfortranarray(np.vstack([gram, self._output.projections[working]]) / state.noise)
        self._least = _NEW_ENOUGH * T.diagonal()
        half = matmul(T[:, own], state.root)
        T -= matmul(half, half[:-1].T)
        T[:, own] = matmul(half, state.root.T)
        T[own] = T[:-1, own].T
        T[own[:, None], own] = -matmul(state.root, state.root.T)
        self._T, self._on = T, state.precision[working] < self._output.ceiling[working]
        self._alpha = np.where(self._on, state.precision[working], 0)

    def settled(self, least_gain: float) -> Array:
        """All the precisions, after the best move again and again."""
        for _ in range(3 * len(self._on)):
            if not (self._move(2 * least_gain) or self._exchange(2 * least_gain)):
                break
        precision = self._output.ceiling.copy()
        precision[self._working[self._on]] = self._alpha[self._on]
        return precision

    def _move(self, least: float) -> bool:
        on, alpha, diagonal, last = self._on, self._alpha, self._T.diagonal(), self._T[-1]
        scale, toll = np.where(on, -1 / diagonal, 1.0), 2 * self._output.penalty
        sparsity, quality = np.where(on, scale - alpha, diagonal), last * scale
        worth = _worth(sparsity, quality)
        now = quality * last - np.log(scale / alpha)
        if toll:
            worth, now = np.maximum(worth - toll, 0), now - toll
        gains = np.where(on, worth - now, worth * (sparsity > self._least))
        j = int(gains.argmax())
        if not gains[j] > least:
            return False
        self._set(j, sparsity[j] ** 2 / (quality[j] ** 2 - sparsity[j]) if worth[j] > 0 else 0.0)
        return True

    def _exchange(self, least: float) -> bool:
        T, diagonal = self._T, self._T.diagonal()
        on, off = np.flatnonzero(self._on), np.flatnonzero(~self._on & (diagonal > self._least))
        if not (len(on) and len(off)):
            return False
        own = -diagonal[on], T[-1, on], self._alpha[on]
        rivals, gains = _exchanges(T.T[on][:, off], *own, diagonal[off], T[-1, off])
        i, j = on[gains.argmax()], off[rivals[gains.argmax()]]
        if gains.max() > least:
            self._set(i, 0.0)
            excess = T[-1, j] ** 2 - T[j, j]
            if excess > 0:
                self._set(j, T[j, j] ** 2 / excess)
        return bool(gains.max() > least)

    def _set(self, j: int, precision: float) -> None:
        """A precision of 0 stands for a deletion."""
        T, column = self._T, self._T[:, j].copy()
        if self._on[j] and precision:
            change = precision - self._alpha[j]
            blas.dger(change / (1 - change * column[j]), column, column[:-1], a=T, overwrite_a=1)
        else:  # a sweep, or its reverse
            pivot = column[j] + precision
            blas.dger(-1 / pivot, column, column[:-1], a=T, overwrite_a=1)
            T[:, j] = column / abs(pivot)
            T[j] = T[:-1, j]
            T[j, j] = -1 / pivot - self._alpha[j]
        self._on[j], self._alpha[j] = bool(precision), precision
