"""A whole kernel search, and how it shares out its time."""

import time
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Seed, as_count
from gpevidence.gp.search.candidate import Arena
from gpevidence.gp.search.clock import Clock
from gpevidence.gp.search.clues import Clues
from gpevidence.gp.search.finalist import Finalist
from gpevidence.gp.search.growth import Growth
from gpevidence.gp.search.refit import Refit
from gpevidence.gp.search.result import KernelSearch
from gpevidence.gp.search.study import Study
from gpevidence.gp.search.words import describe
from gpevidence.inference.progress import Progress
from gpevidence.model import Comparison
from gpevidence.numerics.parallel import parallel_map
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.statespace import Kalman

_ROWS, _FEWEST_ROWS, _MOST_ROWS_DESCRIBED = 600, 150, 1000
# With fewer seconds than this, fewer rows are taken.
_SECONDS_FOR_ALL_ROWS = 20.0
# If a sample shows nothing, one this much larger is tried, up to so many rows.
_GROWTH, _MOST_ROWS, _MOST_IN_SERIES = 4, 2400, 40_000
# The shares of the time that are kept back: after the growth, after the evidence, and at the end.
_KEPT, _KEPT_IF_SAMPLED = (0.3, 0.12, 0.04), (0.5, 0.35, 0.08)


def search(
    X: ArrayLike,
    y: ArrayLike,
    *,
    seconds: float = 60.0,
    rows: int | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
    **options: Any,
) -> KernelSearch:
    """Grow a kernel for the data out of trends, cycles and smooth terms, and say what it found.

    Args:
        X, y: As for `GP`.
        seconds: The most time to take. The search stops sooner if no step improves on the best.
        rows: The most rows on which to compare kernels, by default 600. The best fit has them all.
        seed: For samples. Unless the time runs out, the same seed gives the same result.
        progress: As in `GP.fit`.
        options: Those of `GP`, such as `noise`, `y_error`, `mean`, `warp` and `missing`.
    """
    began = time.time()
    if isinstance(seconds, bool) or not (isinstance(seconds, Real) and float(seconds) > 0):
        raise ValueError(f"seconds is {seconds!r}. Give a positive number, or inf for no limit.")
    if "kernel" in options:
        raise TypeError("search chooses the kernel. To fit one of your own, use GP(X, y, kernel).")
    size = _ROWS if rows is None else as_count(rows, "rows", least=10)
    study, rng = Study(X, y, options), np.random.default_rng(seed)
    count, hurried = len(study.data.rows.y), False
    if rows is None and seconds < _SECONDS_FOR_ALL_ROWS:
        fewer = max(int(size * (seconds / _SECONDS_FOR_ALL_ROWS) ** 0.5), _FEWEST_ROWS)
        size, hurried = fewer, fewer < count
    most = size if rows else _MOST_IN_SERIES if study.table.values.shape[1] == 1 else _MOST_ROWS
    seeds = rng.integers(2**63, size=2).tolist()

    with Progress("Searching", progress) as bar:
        shares = _KEPT if count <= size else _KEPT_IF_SAMPLED
        growing, ranking, fitting = (Clock(began + (1 - s) * seconds, bar) for s in shares)
        growth = _grown(study, size, most, growing, rng)
        hurried |= growing.left < 0

        bar.describe("evidence")
        finalists = {each.design.name(study.table): each for each in growth.finalists()}
        tried = sorted(growth.tried, key=lambda each: -each.log_evidence)
        job = partial(Finalist, growth.arena._replace(clock=ranking), tried, seeds[0])
        evidences = dict(zip(finalists, parallel_map(job, list(finalists.values())), strict=True))
        comparison = Comparison(evidences, dict.fromkeys(evidences, 1.0))
        in_time = ranking.left > 0 and not hurried

        bar.describe("fitting the best")
        refit = Refit(
            study, finalists[comparison.best].design, growth.arena.data, fitting, seeds[1]
        )

    design, best, shapes = refit.design, refit.fit, refit.fit
    solver = best.model._structure.solver
    is_cheap = isinstance(solver, Dense) or (
        isinstance(solver, Kalman) and count <= _MOST_IN_SERIES
    )
    if count > _MOST_ROWS_DESCRIBED and not is_cheap:
        model = study.model(design, study.sample(_MOST_ROWS_DESCRIBED, rng), "dense")
        shapes = model._fit_at(design.vector(model), np.zeros(model._layout.size, bool), None)
    return KernelSearch(
        best,
        describe(study, design, best, shapes, hurried),
        design.components(best.model),
        comparison,
        {each.design.name(study.table, scales=True): each.log_evidence for each in tried[::-1]},
        len(growth.arena.data.rows.y),
        in_time and refit.complete,
    )


def _grown(study: Study, size: int, most: int, clock: Clock, rng: np.random.Generator) -> Growth:
    """On so many rows or, if they show nothing, on more in which something is sure to be found."""
    growth = Growth(Arena(study, study.sample(size, rng), clock))
    while size < len(study.data.rows.y) and (size := _GROWTH * size) <= most:
        if growth.leader.design.terms or study.is_explained or clock.left < 0:
            break
        if Clues(study, data := study.sample(size, rng), growth.leader.design).are_sure():
            growth = Growth(Arena(study, data, clock))
    return growth
