"""Where many starts of a plain chain lead, found by re-estimation.

A sweep of eight starts costs a fraction of one step of the optimiser. But sweeps are slow to end,
and know no priors, covariates or effects, so they only choose where the optimiser begins.
"""

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.hmm.chain import Structure
from gpevidence.models.hmm.panel import Panel
from gpevidence.models.hmm.sweeps import Sweeps
from gpevidence.parameters import Layout

_MOST_ROUNDS, _LONGEST_LEAP = 40, 8.0
# A start is left where it is once so many more sweeps like its last would not make it the leader.
_PATIENCE = 100
# The leader goes on while a sweep gains this many nats, or less than this share of the last gain.
_GAIN, _BRISK, _FINISHED = 0.01, 0.3, 1e-6


def screened(
    structure: Structure, layout: Layout, panel: Panel, starts: Array, margin: float
) -> Array:
    """The best end, and then any others that may be within `margin` of it."""
    sweeps = Sweeps(structure, layout, panel)
    ends, trials, live = starts.copy(), starts.copy(), np.arange(len(starts))
    logs, gains = np.full(len(starts), -np.inf), np.full(len(starts), np.inf)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            before, once = sweeps(rows := trials[live])
            after, twice = sweeps(once)
            rose = (after > logs[live]) & np.isfinite(twice).all(axis=1)
            # A leap that went downhill is taken back, and plain sweeps go on from before it.
            overshot = live[~rose & (rows != ends[live]).any(axis=1)]
            trials[live] = np.where(rose[:, None], _leap(layout, rows, once, twice), ends[live])
            live, gain = live[rose], (after - before)[rose]
            brisk = (gain > _FINISHED) & (gain < _BRISK * gains[live])
            ends[live], logs[live], gains[live] = twice[rose], after[rose], gain
            behind = logs.max() - logs[live]
            going = (gain > _GAIN) & (_PATIENCE * gain > behind) | brisk & (behind == 0)
            if not (live := np.concatenate([live[going], overshot])).size:
                break
    best, *rivals = np.argsort(-logs)
    kept = [best]
    for rival in rivals:  # one that could yet climb to the last one kept may be on the same peak
        if logs[best] - margin < logs[rival] < logs[kept[-1]] - _GAIN - 10 * gains[rival]:
            kept.append(rival)
    return ends[kept]


def _leap(layout: Layout, rows: Array, once: Array, twice: Array) -> Array:
    """To where further sweeps would lead, by Varadhan and Roland's squared extrapolation."""
    step, bend = once - rows, twice - 2 * once + rows
    units = np.where(
        layout.positive & ~layout.shares.mask, twice, layout.span_high - layout.span_low
    )
    lengths = np.square(step / units).sum(axis=1) / np.square(bend / units).sum(axis=1)
    length = np.fmin(np.sqrt(lengths), _LONGEST_LEAP).clip(min=1)[:, None]
    least = np.where(layout.positive, np.maximum(0.1 * twice, layout.low), layout.low)
    far = np.maximum(rows + length * (2 * step + length * bend), least)
    return np.minimum(layout.shares.scaled(far), layout.high)
