"""Global minimisation: many starts on a cheap stand-in, the best few carried up to the objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.descent import Descent, descend
from gpevidence.inference.parallel import parallel_map
from gpevidence.inference.progress import Progress
from gpevidence.inference.target import Objective, Stage

# A stand-in can misjudge a rival by a few nats. One further behind than this is not carried up.
_MARGIN = 8.0


@dataclass(frozen=True)
class Search:
    """The best descent on the objective itself, and the work that finding it took."""

    best: Descent
    starts: int
    evaluations: int
    failures: int


def search(stages: Sequence[Stage], starts: Array, progress: Progress) -> Search:
    """The first start is always followed; the others compete by their energy."""
    candidates, ends, evaluations, failures = list(starts), [], 0, 0
    for number, (objective, descents, tolerance) in enumerate(stages):
        progress.describe(f"stage {number + 1} of {len(stages)}")
        if len(candidates) > descents:
            kept = 0 if number else 1
            rivals = candidates[kept:] if descents > kept else []
            energies = np.array([_energy(objective, point) for point in rivals])
            candidates[kept:] = [rivals[i] for i in energies.argsort(kind="stable")[: descents - kept]]
            evaluations += len(rivals)
            failures += int(np.isinf(energies).sum())
        exact = number == len(stages) - 1
        follow = partial(descend, objective, tolerance=tolerance, exact=exact, on_step=progress.step)
        first = follow(candidates[0])
        runs = [first, *parallel_map(partial(follow, known=[first]), candidates[1:])]
        evaluations += sum(run.evaluations for run in runs)
        failures += sum(run.failures for run in runs)
        ends = _distinct(runs)
        candidates = [end.point for end in ends] or candidates
    if not ends:
        raise NumericalError("The likelihood cannot be computed at any start. Check their values.")
    return Search(ends[0], min(len(starts), stages[0].descents), evaluations, failures)


def _energy(objective: Objective, point: Array) -> float:
    try:
        return objective(point, True).energy
    except NumericalError:
        return np.inf


def _distinct(runs: list[Descent]) -> list[Descent]:
    """The different ends that are still in the running, best first."""
    best = min(run.energy for run in runs)
    ends: list[Descent] = []
    for run in sorted(runs, key=lambda run: run.energy):
        if run.energy < best + _MARGIN and not any(e.reaches(run.point, run.energy) for e in ends):
            ends.append(run)
    return ends
