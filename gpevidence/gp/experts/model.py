"""A mixture of experts: the model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Immutable, Seed, as_choice, as_count
from gpevidence.checks.regressors import Regressors
from gpevidence.checks.wording import describe_shape
from gpevidence.gp.experts.em import Problem
from gpevidence.gp.experts.expert import Recipe
from gpevidence.gp.experts.fit import ExpertsFit
from gpevidence.gp.experts.gate import KINDS
from gpevidence.gp.experts.inputs import Inputs
from gpevidence.gp.experts.search import Race
from gpevidence.gp.experts.starts import least_noise
from gpevidence.gp.means import MeanOption, MeanParts
from gpevidence.gp.observations import Observations
from gpevidence.inference.progress import Progress
from gpevidence.kernels import Kernel
from gpevidence.kernels.base import check_is_kernel
from gpevidence.kernels.columns import default_kernel
from gpevidence.model.base import absent
from gpevidence.solvers import SolverOption, checked_solver

ExpertKernel = Kernel | Literal["linear"] | None
_MOST_STEPS = 200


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
        table, parts = self._data.table.with_values(self._data.rows.X), MeanParts.of(mean)
        self._inputs = Inputs(table)
        sloped = Regressors.of(parts.kind, parts.columns, table).known
        if sloped:
            raise ValueError(
                f"mean has an offset for each {table.label(min(sloped))!r}, but an expert may see "
                'only some of them. Leave that column to the kernel, or use kernel="linear".'
            )
        checked_solver(solver)
        self.X, self.y = self._data.given.X, self._data.given.y
        self.gate, self._options = as_choice(gate, "gate", KINDS), {"mean": mean, "solver": solver}
        is_auto = isinstance(experts, str) and experts == "auto"
        count: int | Literal["auto"] = "auto" if is_auto else as_count(experts, "experts")
        kernels: Sequence[Any] = kernel if isinstance(kernel, list | tuple) else [kernel]
        if isinstance(kernel, list | tuple):
            if not kernels or count not in ("auto", len(kernels)):
                raise ValueError(f"kernel has {len(kernels)} entries. Give one for each expert.")
            count = len(kernels)
        self.experts = count
        default = default_kernel(table)
        self._kernels = [_checked(default if each is None else each) for each in kernels]

    @cached_property
    def _shared_floor(self) -> float:
        return least_noise(self._inputs.numbers(self._data.rows.X), self._data.rows.y)

    def _recipes(self, count: int) -> list[Recipe]:
        floor = (count > 1 and self._shared_floor) or self._data.noise_floor
        kernels = self._kernels * (count // len(self._kernels))
        return [Recipe(kernel, floor, self._options) for kernel in kernels]

    def fit(
        self, *, starts: int | None = None, seed: Seed = 0, progress: bool | None = None
    ) -> ExpertsFit:
        """EM from the best of several `starts`, by default 5, or 10 for lines.

        The rest is as in `GP.fit`."""
        rng, (X, y, *_) = np.random.default_rng(seed), self._data.rows
        starts = None if starts is None else as_count(starts, "starts")
        seed = seed if isinstance(seed, int) else int(rng.integers(2**63))
        lines, kinds = all(kernel is None for kernel in self._kernels), len(self._kernels)
        problem = Problem(X, y, self._inputs, self.gate, seed, lines)
        count = None if self.experts == "auto" else max(min(self.experts, len(y)), kinds)
        with Progress("Experts", progress) as bar, np.errstate(all="ignore"):
            best = Race(problem, self._recipes, kinds, starts, rng, bar).winner(count)
            return ExpertsFit(self, problem.improved(best, _MOST_STEPS, bar))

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
    check_is_kernel(kernel, "kernel")
    return kernel
