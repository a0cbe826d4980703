"""A mixture of experts: the model, and its search."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Immutable, Seed, as_choice, as_count
from gpevidence.gp.experts.em import Mixture, Problem, shares_from
from gpevidence.gp.experts.expert import Recipe
from gpevidence.gp.experts.fit import ExpertsFit
from gpevidence.gp.experts.gate import KINDS
from gpevidence.gp.experts.starts import as_shares, divisions
from gpevidence.gp.means import MeanOption, MeanParts
from gpevidence.gp.observations import Observations
from gpevidence.inference.progress import Progress
from gpevidence.kernels import Kernel, Matern52
from gpevidence.kernels.base import check_is_kernel
from gpevidence.model.base import absent
from gpevidence.model.table import describe_shape
from gpevidence.solvers import SolverOption, checked_solver

ExpertKernel = Kernel | Literal["linear"] | None
# Starts, and the bold steps from each: lines cost little.
_RACE, _RACE_OF_LINES, _MOST_STEPS = (4, 6), (10, 15), 200
# Starts race on this many rows at most. Beyond the second, "auto" adds experts to save time.
_MOST_ROWS_RACED, _MOST_ROWS_EACH = 600, 2000
_FEWEST_ROWS_EACH, _TIDYINGS = 60, 3
# In going from a subsample to all rows, one leaves its gate's choice only for this many nats.
_LOYALTY = 4.0


class Experts(Immutable):
    """p(y | x) = Σₖ gₖ(x) N(y | fₖ(x), σₖ²): a gate chooses among experts. `fit()` fits it.

    Args:
        X, y: As for `GP`.
        experts: How many to start with, or "auto" to choose.
        kernel: Each expert's, or "linear" for a line or plane. A list gives one for each expert.
        gate: "softmax" for flat boundaries, or "gaussian" for curved ones.
        mean, solver, copies: As for `GP`.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        experts: int | Literal["auto"] = "auto",
        kernel: ExpertKernel | Sequence[ExpertKernel] = None,
        *,
        gate: str = "softmax",
        mean: MeanOption = "constant",
        solver: SolverOption = "auto",
        copies: str = "auto",
    ) -> None:
        self._data = Observations(X, y, None, None, copies)
        for position, column in enumerate(self._data.table.kinds):
            if not column.is_numeric:
                label = self._data.table.label(position)
                raise ValueError(f"A gate needs numbers, but column {label!r} holds categories.")
        MeanParts.of(mean)
        checked_solver(solver)
        self.X, self.y = self._data.given.X, self._data.given.y
        self.gate, self._options = as_choice(gate, "gate", KINDS), {"mean": mean, "solver": solver}
        count = (
            None if isinstance(experts, str) and experts == "auto" else as_count(experts, "experts")
        )
        kernels: Sequence[Any] = kernel if isinstance(kernel, list | tuple) else [kernel]
        if isinstance(kernel, list | tuple):
            if not kernels or count not in (None, len(kernels)):
                raise ValueError(f"kernel has {len(kernels)} entries. Give one for each expert.")
            count = len(kernels)
        self._asked = count
        if count is not None and len(kernels) == 1:
            count = min(count, len(self._data.rows.y))
        self._count, self._kernels = count, [_checked(each) for each in kernels]
        self._race = _RACE if any(self._kernels) else _RACE_OF_LINES

    def _recipes(self, count: int) -> list[Recipe]:
        """Several experts could each take one value of a rounded y, and claim to have no noise."""
        levels, floor = np.unique(self._data.rows.y), self._data.noise_floor
        if count > 1 and 1 < len(levels) < len(self._data.rows.y):
            floor = np.diff(levels).min() ** 2 / 12
        kernels = self._kernels * (count // len(self._kernels))
        return [Recipe(kernel, floor, self._options) for kernel in kernels]

    def fit(
        self, *, starts: int | None = None, seed: Seed = 0, progress: bool | None = None
    ) -> ExpertsFit:
        """EM from the best of several `starts`, by default 4, or 10 for lines.

        The rest is as in `GP.fit`."""
        rng, (X, y, *_) = np.random.default_rng(seed), self._data.rows
        starts = self._race[0] if starts is None else as_count(starts, "starts")
        table = self._data.table.with_values
        whole = Problem(
            X, y, table, self.gate, seed if isinstance(seed, int) else int(rng.integers(2**63))
        )
        size = max(_MOST_ROWS_RACED, _FEWEST_ROWS_EACH * (self._count or 1))
        rows = np.sort(rng.permutation(len(y))[:size]) if len(y) > 1.5 * size else np.arange(len(y))
        part = whole._replace(X=X[rows], y=y[rows])
        with Progress("Experts", progress) as bar, np.errstate(all="ignore"):
            race = partial(self._raced, part, starts, rng, bar)
            best = race(self._count) if self._count else self._chosen(race, part, bar)
            if len(rows) < len(y):
                bar.describe("all rows")
                best = self._extended(best, whole, rng)
            run = whole.improved(best, _MOST_STEPS, bar)
        return ExpertsFit(self, run, self._asked)

    def _raced(
        self, problem: Problem, starts: int, rng: np.random.Generator, bar: Progress, count: int
    ) -> Mixture:
        bar.describe(f"starts for {count}")
        ends, recipes = [], self._recipes(count)
        for labels in islice(
            divisions(problem.X, problem.y, count, rng), starts if count > 1 else 1
        ):
            # Unlike experts must each be tried on each part.
            for turn in range(len(self._kernels)):
                start = problem.started(recipes, as_shares((labels + turn) % count, count))
                ends.append(problem.improved(start, self._race[1], bar, bold=True).state)
        best = max(ends, key=lambda end: end.objective)
        # An expert can cling to a few stray rows by bending. Following the gate frees them.
        for _ in range(_TIDYINGS * (len(best.experts) > 1)):
            shares = as_shares(best.log_gates.argmax(axis=0), len(best.experts))
            tidy = problem.improved(
                problem.started(best.recipes, shares), self._race[1], bar, bold=True
            )
            if tidy.state.objective < best.objective + problem.tolerance:
                break
            best = tidy.state
        return best

    def _chosen(self, race: Callable[[int], Mixture], problem: Problem, bar: Progress) -> Mixture:
        """Add experts while Schwarz's criterion improves, looking one further, then try fewer."""
        rows = len(problem.y)

        def criterion(mixture: Mixture) -> float:
            count = (
                sum(e._layout.free.sum() for e in mixture.experts)
                + mixture.gate.coefficients[1:].size
            )
            return float(mixture.objective - 0.5 * count * np.log(rows))

        best, count = race(1), 1
        while (count := count + 1) <= min(len(best.experts) + 2, rows // 10):
            best = max(best, race(count), key=criterion)
        while len(best.experts) > 1:
            fewer = (problem.without(best, k) for k in range(len(best.experts)))
            ends = (problem.improved(each, self._race[1], bar, bold=True).state for each in fewer)
            if criterion(simpler := max(ends, key=criterion)) <= criterion(best):
                break
            best = simpler
        return best

    def _extended(self, found: Mixture, whole: Problem, rng: np.random.Generator) -> Mixture:
        """From a subsample to all rows. Each goes wholly to one expert, so that all stay small."""
        log_gates = found.gate.log_weights(whole.X)
        favourites = as_shares(log_gates.argmax(axis=0), len(log_gates))
        carried = found._replace(shares=0 * log_gates, log_gates=log_gates)
        joint = whole.joint(carried, bold=True) + _LOYALTY * favourites * (np.exp(log_gates) > 0.6)
        labels, recipes = shares_from(joint).argmax(axis=0), list(found.recipes)
        sizes = np.bincount(labels, minlength=len(recipes))
        pieces = np.minimum(sizes, 1)
        # The largest are cut up, to make good any that the subsample was too small to keep.
        while len(self._kernels) == 1 and self._kernels[0] is not None:
            each = sizes / np.maximum(pieces, 1)
            enough = pieces.sum() >= self._count if self._count else each.max() <= _MOST_ROWS_EACH
            if enough:
                break
            pieces[each.argmax()] += 1
        for k in np.flatnonzero(pieces > 1):
            rows = np.flatnonzero(labels == k)
            piece = next(divisions(whole.X[rows], whole.y[rows], pieces[k], rng))
            labels[rows] = np.where(piece, len(recipes) - 1 + piece, k)
            recipes += [recipes[k]] * (pieces[k] - 1)
        return whole.started(recipes, as_shares(labels, len(recipes)))

    def evidence(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "Experts has no evidence: its objective is a bound, which can rank rivals wrongly. "
            "Compare it with other models by the log density of held-out rows."
        )

    def __getattr__(self, name: str) -> Any:
        raise absent(self, name)

    def __repr__(self) -> str:
        return f"<Mixture of experts on {describe_shape(*self.X.shape)}, not yet fitted>"


def _checked(kernel: Any) -> Kernel | None:
    if isinstance(kernel, str):
        as_choice(kernel, "kernel", ("linear",))
        return None
    check_is_kernel(kernel := Matern52() if kernel is None else kernel, "kernel")
    return kernel
