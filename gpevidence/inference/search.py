"""Global minimisation: many starts on a cheap stand-in, the best carried up to the objective."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.descent import MOST_STEPS, Descent, Path
from gpevidence.inference.progress import Progress
from gpevidence.inference.target import Objective, Stage
from gpevidence.numerics.parallel import parallel_map
from gpevidence.numerics.threads import threads_for

# Rivals race until a step promises less than this many nats; only those in front then go on.
_RACING_TOLERANCE, _PHOTO_FINISH = 0.5, 1.5
# A stand-in misjudges by a few nats, so it is not worth refining, and near rivals are kept.
_STAND_IN_TOLERANCE, _MARGIN = 1.0, 8.0
# A fresh start on a stand-in has this many steps in which to draw level with the leader.
_TRIAL = 5


class Search(NamedTuple):
    """The best descent on the objective itself, and the work that finding it took.

    `paths` has, for each stage, that of every descent on it.
    """

    best: Descent
    starts: int
    evaluations: int
    failures: int
    paths: tuple[list[Path], ...] = ()

    def continued(self, later: "Search") -> "Search":
        work = self.evaluations + later.evaluations, self.failures + later.failures
        return Search(later.best, self.starts, *work, self.paths + later.paths)


def search(stages: Sequence[Stage], starts: Array, tolerance: float, progress: Progress) -> Search:
    """The first start is always followed; the others compete by their energy."""
    candidates, followed = list(starts), min(len(starts), stages[0].descents)
    runs: list[Descent] = []
    paths = []
    for number, stage in enumerate(stages):
        progress.describe(f"stage {number + 1} of {len(stages)}")
        candidates = list(map(stage.repair, candidates))
        objective, last = stage.objective(candidates[0]), stage is stages[-1]
        run = partial(_run, objective, stage.rows, on_step=progress.step)
        race = partial(
            run, tolerance=_RACING_TOLERANCE if last else _STAND_IN_TOLERANCE, exact=False
        )
        kept = 0 if number else 1
        candidates[kept:] = _best(objective, stage.rows, candidates[kept:], stage.descents - kept)
        leader = race(Descent(candidates[0]))
        fresh = list(stage.fresh_starts(objective, leader.point))
        field = [leader]
        for points, steps in (
            (candidates[1:], MOST_STEPS),
            (fresh, MOST_STEPS if last else _TRIAL),
        ):
            chase = partial(race, known=[leader], most_steps=steps)
            field += parallel_map(chase, [Descent(point) for point in points])
        runs, followed = runs + field, followed + len(fresh)
        paths.append([descent.path for descent in field])
        ends = _distinct(field, _PHOTO_FINISH if last else _MARGIN)
        candidates = [end.point for end in ends] or candidates
    if not ends:
        raise NumericalError(
            "The likelihood is zero, or fails, at every start. Give values where it is not. "
            f"At the first: {leader.failure}"
        )
    for index, end in enumerate(ends):
        run(end, tolerance=tolerance, known=ends[:index])
    best = min(ends, key=lambda end: end.energy - tolerance * end.converged)
    if not best.converged:  # it stopped short on meeting a rival
        run(best, tolerance=tolerance)
    work = sum(r.evaluations for r in runs), sum(r.failures for r in runs)
    return Search(best, followed, *work, tuple(paths))


def _run(objective: Objective, rows: int, descent: Descent, **options: Any) -> Descent:
    with threads_for(rows):
        return descent.run(objective, **options)


def _best(objective: Objective, rows: int, points: list[Array], count: int) -> list[Array]:
    if len(points) <= count:
        return points
    energies = np.full(len(points), np.inf)
    with threads_for(rows):
        for index, point in enumerate(points):
            with suppress(NumericalError):
                energies[index] = objective(point, True).energy
    return [points[index] for index in energies.argsort(kind="stable")[:count]]


def _distinct(runs: list[Descent], margin: float) -> list[Descent]:
    """The different ends that are within `margin` of the best, best first."""
    best = min(run.energy for run in runs)
    ends: list[Descent] = []
    for run in sorted(runs, key=lambda run: run.energy):
        if run.energy < best + margin and not any(end.reaches(run) for end in ends):
            ends.append(run)
    return ends
