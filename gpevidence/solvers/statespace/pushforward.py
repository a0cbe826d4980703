"""∂K/∂θ·α for every partial, which gives the search its curvature."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.markov import Term
from gpevidence.numerics.kalman import run_tangent
from gpevidence.solvers.statespace.chain import Chain

_ZERO = np.zeros((1, 1))


class Pushforward:
    """For a term that moves, a pass in each direction gives a triangle's share. A still one is HᵀH
    for its views H, so the first pass finds Hα and ∂H·α."""

    def __init__(self, chain: Chain, partials: int) -> None:
        self.columns, self._unrolled = np.zeros((partials, len(chain.noise))).T, chain.unrolled
        self._states: dict[tuple[int, int, bool], Array] = {}

    def add(self, part: slice, terms: list[Term], alpha: Array, backward: bool) -> None:
        for number, term in enumerate(terms):
            size = len(term.change) * len(term.view)
            for index, d_change, d_view in term.slopes():
                key, out = (number, index, backward and term.moves), self.columns[part, index]
                state = self._states.setdefault(key, np.zeros((2, size)))
                views = term.view, _ZERO if d_view is None else d_view
                if term.moves:
                    slope = np.zeros((size, size, 1)) if d_change is None else d_change
                    changes, series = [term.change, slope], [views[0][0], views[1][0], alpha[part]]
                    if backward:
                        changes = [change.transpose(1, 0, 2)[..., ::-1] for change in changes]
                        series, out = [each[::-1] for each in series], out[::-1]
                    run_tangent(self._unrolled, *changes, *series, backward, state, out)
                elif backward:
                    state += [np.einsum("ck,k", view, alpha[part]) for view in views]
                else:
                    out += state[1] @ views[0] + state[0] @ views[1]
