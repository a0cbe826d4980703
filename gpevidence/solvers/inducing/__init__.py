"""Titsias's collapsed bound: the function is summed up by its values at a few of the inputs."""

from functools import cached_property

from gpevidence.checks import Array, Immutable, as_count, require_memory
from gpevidence.kernels import Kernel
from gpevidence.solvers.approximate import Following, Frozen
from gpevidence.solvers.base import Solver
from gpevidence.solvers.inducing.factor import ThroughPoints
from gpevidence.solvers.inducing.points import Candidates, greedy_points


class Inducing(Immutable, Solver):
    """For functions that are smooth beside their noise. Time grows as rows × points².

    Args:
        points: How many of the inputs to choose. Fewer are used if they leave nothing out.
    """

    name, kind = "inducing", "bound"

    def __init__(self, points: int = 500) -> None:
        self.points = as_count(points, "points")

    def jitter_floor(self, rows: int) -> float:
        return super().jitter_floor(min(rows, self.points))

    def prepare(self, X: Array, kernel: Kernel) -> Following:
        require_memory(min(self.points, len(X)), 20, "The inducing solver")
        return _Points(self, X)

    def __repr__(self) -> str:
        return f"Inducing(points={self.points})"


class _Points(Following):
    def __init__(self, solver: Inducing, X: Array) -> None:
        super().__init__(X)
        self._solver = solver

    @cached_property
    def _candidates(self) -> Array:
        return Candidates.of(self.X, self._solver.points).X

    def near(self, kernel: Kernel, noise: Array) -> Frozen:
        def build(rounded: Kernel) -> Frozen:
            Z = greedy_points(self._candidates, rounded, self._solver.points)
            return ThroughPoints(self._solver, self.X, Z)

        return self._laid_out("points", kernel, build)
