"""Where EM starts: a race of first divisions on a subsample, and the choice of how many experts."""

import math
from collections.abc import Callable
from itertools import islice
from typing import cast

import numpy as np

from gpevidence.gp.experts.em import Mixture, Problem, shares_from
from gpevidence.gp.experts.expert import Recipe, cost_is_linear, parameter_count
from gpevidence.gp.experts.starts import as_shares, divisions
from gpevidence.gp.fit import GPFit
from gpevidence.inference.progress import Progress
from gpevidence.solvers.clusters import cluster_rows

# Starts, the bold steps from each, and those that the best third go on for. Lines cost little.
_RACE, _RACE_OF_LINES, _SETTLING_STEPS = (5, 1, 6), (10, 3, 15), 40
# Starts race on this many rows at most. Beyond the second, "auto" adds experts to save time.
_MOST_ROWS_RACED, _MOST_ROWS_EACH = 600, 2000
_FEWEST_ROWS_EACH, _TIDYINGS = 60, 3
# In going from a subsample to all rows, one leaves its gate's choice only for this many nats.
_LOYALTY = 4.0


class Race:
    """`recipes` gives one for each of so many experts, of which `kinds` are unlike."""

    def __init__(
        self,
        whole: Problem,
        recipes: Callable[[int], list[Recipe]],
        kinds: int,
        starts: int | None,
        rng: np.random.Generator,
        bar: Progress,
    ) -> None:
        self._recipes, self._kinds, self._rng, self._bar = recipes, kinds, rng, bar
        usual, self._first_steps, self._steps = _RACE_OF_LINES if whole.lines else _RACE
        self._whole, self._starts = whole, starts or usual

    def winner(self, count: int | None) -> Mixture:
        """On all the rows, with so many experts, or with as many as they call for."""
        whole = self._whole
        rows, size = len(whole.y), max(_MOST_ROWS_RACED, _FEWEST_ROWS_EACH * (count or 1))
        part = whole
        if rows > 1.5 * size:
            some = np.sort(self._rng.permutation(rows)[:size])
            part = whole._replace(X=whole.X[some], y=whole.y[some])
        best = self._best_of(part, count) if count else self._best_count(part)
        if part is whole:
            return best
        best = part.improved(best, _SETTLING_STEPS, self._bar, bold=True).state
        self._bar.describe("all rows")
        return self._extended(best, count)

    def _run(self, problem: Problem, start: Mixture) -> Mixture:
        return problem.improved(start, self._steps, self._bar, bold=True).state

    def _best_of(self, problem: Problem, count: int) -> Mixture:
        self._bar.describe(f"starts for {count}")
        heats, ends, recipes, tried = [], [], self._recipes(count), set()
        each = divisions(problem.numbers, problem.y, count, self._rng)
        for labels, sharp in islice(each, self._starts if count > 1 else 1):
            _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
            if (division := (firsts[places].tobytes(), sharp)) in tried:
                continue
            tried.add(division)
            for turn in range(self._kinds):  # unlike experts must each be tried on each part
                shares = as_shares((labels + turn) % count, count)
                if sharp:  # it leads early even where it is wrong, so it stays out of the heats
                    gate = problem.sharp_gate(shares)
                    end = self._run(problem, problem.started(recipes, shares, gate))
                    ends += [end] * (len(end.experts) > 1)  # or else there was no jump
                else:
                    start = problem.started(recipes, shares)
                    heats.append(problem.improved(start, self._first_steps, self._bar, bold=True))
        heats.sort(key=lambda heat: -heat.state.objective)
        for heat in heats[: math.ceil(len(heats) / 3)]:
            ends.append(heat.state if heat.converged else self._run(problem, heat.state))
        best = max(ends, key=lambda end: end.objective)
        # An expert can cling to a few stray rows by bending. Following the gate frees them.
        for _ in range(_TIDYINGS):
            if ((favourites := best.log_gates.argmax(axis=0)) == best.shares.argmax(axis=0)).all():
                break
            shares = as_shares(favourites, len(best.experts))
            tidy = self._run(problem, problem.started(best.recipes, shares))
            if tidy.objective < best.objective + problem.tolerance:
                break
            best = tidy
        return best

    def _best_count(self, problem: Problem) -> Mixture:
        """Add experts while Schwarz's criterion improves, looking one further, then try fewer."""
        rows = len(problem.y)

        def criterion(mixture: Mixture) -> float:
            own = sum(map(parameter_count, mixture.experts))
            count = own + mixture.gate.coefficients[1:].size
            return float(mixture.objective - 0.5 * count * np.log(rows))

        best, count = self._best_of(problem, 1), 1
        while (count := count + 1) <= min(len(best.experts) + 2, rows // 10):
            best = max(best, self._best_of(problem, count), key=criterion)
        while len(best.experts) > 2:
            fewer = (self._run(problem, problem.without(best, k)) for k in range(len(best.experts)))
            if criterion(simpler := max(fewer, key=criterion)) <= criterion(best):
                break
            best = simpler
        return best

    def _extended(self, found: Mixture, count: int | None) -> Mixture:
        """From a subsample to all rows. Dense experts must stay small, and so share none."""
        whole, numbers = self._whole, self._whole.numbers
        log_gates = found.gate.log_weights(numbers)
        favourites = as_shares(log_gates.argmax(axis=0), len(log_gates))
        carried = found._replace(shares=0 * log_gates, log_gates=log_gates)
        joint = whole.joint(carried, bold=True)
        is_whole = count in (None, len(found.experts)) or whole.lines
        if is_whole and all(cost_is_linear(expert, whole.X) for expert in found.experts):
            return whole.started(found.recipes, shares_from(joint), found.gate)
        loyal = joint + _LOYALTY * favourites * (np.exp(log_gates) > 0.6)
        labels, recipes = loyal.argmax(axis=0), list(found.recipes)
        sizes = np.bincount(labels, minlength=len(recipes))
        pieces = np.minimum(sizes, 1)
        # The largest are cut up, to make good any that the subsample was too small to keep.
        while self._kinds == 1:
            each = sizes / np.maximum(pieces, 1)
            if pieces.sum() >= count if count else each.max() <= _MOST_ROWS_EACH:
                break
            pieces[each.argmax()] += 1
        for k in np.flatnonzero(pieces > 1):
            rows, expert = np.flatnonzero(labels == k), cast(GPFit, found.experts[k])
            for piece in cluster_rows(whole.X[rows], expert.kernel, pieces[k])[1:]:
                labels[rows[piece]] = len(recipes)
                recipes.append(recipes[k])
        shares = as_shares(labels, len(recipes))
        return whole.started(recipes, shares, whole.sharp_gate(shares))
