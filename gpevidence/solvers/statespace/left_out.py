"""Each group of rows predicted from the others, by smoothing again from its first to its last."""

from itertools import pairwise

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.kalman import Moments, Stretch, Sweep, stretches
from gpevidence.solvers.base import rows_of_groups
from gpevidence.solvers.statespace.chain import Chain
from gpevidence.solvers.statespace.predictor import answers


def left_out(chain: Chain, B: Array, codes: Array) -> tuple[Array, Array]:
    """The errors in the columns of B, and their variance."""
    timeline, sweep = chain.timeline, chain.sweep(B)
    codes, errors, variances = timeline.sort(codes), np.array(timeline.sort(B)), np.empty(len(B))
    spans = {codes[rows[0]]: (rows[0], rows[-1] + 1) for rows in rows_of_groups(codes)}
    cuts = np.union1d([part.start for part in sweep.parts], list(spans.values())).tolist()
    whole = Sweep([slice(*ends) for ends in pairwise(cuts)], sweep.stretch_at, *sweep.checkpoints)
    later = {part.start: smoothed.start for part, _, _, smoothed in whole.backward()}
    earlier = dict(zip(cuts, whole.checkpoints, strict=False))

    for code, (first, stop) in spans.items():

        def without(part: slice, code: int = code) -> Stretch:
            stretch = sweep.stretch_at(part)
            return stretch._replace(noise=np.where(codes[part] == code, np.inf, stretch.noise))

        own, end = Sweep(stretches(stop, chain.size, first=first), without, earlier[first]), None
        if stop in later:
            end = _shifted(later[stop], earlier[stop], own.end())
        for part, stretch, filtered, smoothed in own.backward(keep=True, end=end):
            rows = part.start + (asked := np.flatnonzero(codes[part] == code))
            some = answers(stretch, filtered, smoothed, asked, 1.0)
            errors[rows] -= some.means
            variances[rows] = np.vecdot(some.shared, some.seen) + chain.noise[rows]
    return timeline.unsort(errors), timeline.unsort(variances)


def _shifted(later: Moments, old: Moments, new: Moments) -> Moments:
    """r and N, had the filter arrived with other moments. It is Woodbury's identity."""
    r, N = later
    grown = np.eye(len(N)) + N @ (new.covariance - old.covariance)
    both = np.linalg.solve(grown, np.concatenate([r - (new.means - old.means) @ N, N]).T).T
    return Moments(both[: len(r)], 0.5 * (both[len(r) :] + both[len(r) :].T))
