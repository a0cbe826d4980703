"""The evidence of each run in a file, by the estimator that suits what the file holds."""

from collections.abc import Iterator, Sequence
from math import nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, Seed
from gpevidence.inference.estimate import effective_length
from gpevidence.inference.from_draws import harmonic_mean, stone
from gpevidence.inference.stationarity import find_drift
from gpevidence.io.traces import Chain, PowerChains, Terms, read_trace
from gpevidence.numerics.logs import log_mean

STEPPING_STONE = "stepping stone"
_FEWEST_SAMPLES = 3
_FEWEST_EFFECTIVE = 100
_FEWEST_ON_A_STONE = 10
# Half of the last decimal to which MrBayes prints a power, and a little for rounding.
_ROUNDING = 5.1e-5


class TraceRun(NamedTuple):
    """One run's evidence, as a natural log. What its file cannot tell is NaN or None."""

    path: str
    method: str
    column: str
    log_evidence: float
    error: float
    effective_size: float = nan
    samples: int | None = None
    steps: int | None = None
    log_arithmetic_mean: float = nan
    notices: tuple[str, ...] = ()


def estimate_runs(
    path: Path, burnin: float | None, columns: Sequence[str], delta: float, seed: Seed
) -> list[TraceRun]:
    trace = read_trace(path, columns)
    if isinstance(trace, Chain):
        return [_from_chain(path, trace, 0.1 if burnin is None else burnin, delta, seed)]
    if isinstance(trace, PowerChains) and trace.has_burnin:
        return [_from_power_chains(path, trace, 0.5 if burnin is None else burnin)]
    if burnin:
        unused = "the burn-in is not applied, since the program has dropped each step's own"
        trace = trace._replace(notices=(*trace.notices, unused))
    if isinstance(trace, Terms):
        return list(_from_terms(path, trace))
    return [_from_power_chains(path, trace, 0)]


def _after_burnin(path: Path, chain: Array, burnin: float) -> Array:
    kept = chain[int(burnin * len(chain) + 1e-9) :]
    if len(kept) < _FEWEST_SAMPLES:
        raise ValueError(
            f"{path} has too few samples after the burn-in: {len(kept)} of {len(chain)}, where an "
            f"estimate needs {_FEWEST_SAMPLES}. Run the chain for longer, or lower the burn-in."
        )
    return kept


def _from_chain(path: Path, chain: Chain, burnin: float, delta: float, seed: Seed) -> TraceRun:
    kept = _after_burnin(path, chain.log_likelihoods, burnin)
    drift, notices = find_drift(kept), list(chain.notices)
    movement = f"{chain.column} moves from {drift.start:.1f} to {drift.end:.1f} after the burn-in"
    if drift.plain:
        instead = "its .ss file" if chain.from_mrbayes else "its path-sampling log or .ss file"
        raise ValueError(
            f"{path} is not stationary: {movement}, so it is no posterior sample and its harmonic "
            f"mean means nothing. If it is from a stepping-stone run, give {instead} instead. "
            f"If not, raise the burn-in from {burnin:g}, or run the chain for longer."
        )
    if drift.suspect:
        notices.append(f"the chain may not be stationary, as {movement}")
    worth = effective_length(kept) if np.ptp(kept) else 1.0
    if worth < _FEWEST_EFFECTIVE:
        notices.append(f"its effective size is only {worth:.0f}, too few to trust the error")
    return TraceRun(
        str(path),
        "smoothed harmonic mean" if delta else "harmonic mean",
        chain.column,
        *harmonic_mean(kept, delta, np.random.default_rng(seed)),
        effective_size=worth,
        samples=len(kept),
        log_arithmetic_mean=float(log_mean(kept)),
        notices=tuple(notices),
    )


def _from_power_chains(path: Path, trace: PowerChains, burnin: float) -> TraceRun:
    # Each stone stands on the draws at its lower power, so the posterior's own are not needed.
    chains = [_after_burnin(path, chain, burnin) for chain in trace.chains[:-1]]
    terms, errors, carriers = np.transpose(list(map(stone, chains, np.diff(trace.powers))))
    worth, notices = min(map(effective_length, chains)), trace.notices
    if min(worth, carriers.min()) < _FEWEST_ON_A_STONE:
        notices += ("one step rests on a few draws, so the error is too small: run more steps",)
    return TraceRun(
        str(path),
        STEPPING_STONE,
        trace.column,
        float(terms.sum()),
        float(np.linalg.norm(errors)),
        effective_size=float(worth),
        samples=sum(map(len, chains)),
        steps=len(chains),
        notices=notices,
    )


def _from_terms(path: Path, trace: Terms) -> Iterator[TraceRun]:
    steps, notices, error = len(trace.powers), trace.notices, nan
    if not _is_finished(trace.powers):
        raise ValueError(
            f"{path} is unfinished: it ends at step {steps}, at power {trace.powers[-1]:.4f}"
            + "".join(f" ({notice})" for notice in notices)
            + ", and the sum of some of the steps is no evidence. Wait for the run to end."
        )
    terms = np.array(list(trace.runs.values()))
    if len(terms) > 1:
        # Step by step there are many degrees of freedom. The sums show errors that steps share.
        variances = terms.var(axis=0, ddof=1).sum(), terms.sum(axis=1).var(ddof=1)
        error = float(np.sqrt(max(variances)))
    else:
        notices += ("a .ss file of one run gives no error: set nruns to 2 or more",)
    for name, total in zip(trace.runs, terms.sum(axis=1).tolist(), strict=True):
        yield TraceRun(str(path), STEPPING_STONE, name, total, error, steps=steps, notices=notices)


def _is_finished(powers: Array) -> bool:
    """The file does not say how many steps were planned, but the spacing of its powers does.

    Of K steps, the lower powers are (k/K)^c for k below K, taken in either order. Going down, a
    printed 0.0000 need not be the last. Going up, the last is short of 1.
    """
    count, down = len(powers), powers[0] > powers[-1]
    rows = np.arange(count)[:: max(count // 200, 1)]

    def fits(planned: int) -> bool:
        ranks = planned - 1 - rows if down else rows
        logs, printed = np.log(ranks[ranks > 0] / planned), powers[rows][ranks > 0]
        least = np.log(printed + _ROUNDING) / logs
        most = np.log(np.maximum(printed - _ROUNDING, 1e-300)) / logs
        return bool(least.max() <= most.min())

    if powers.min() > 0:
        return False
    if down:
        return fits(count) or not any(map(fits, range(count + 1, 10 * count)))
    return bool(np.count_nonzero(powers) > 1) and fits(count)
