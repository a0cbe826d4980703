"""Vecchia's approximation: each row is conditioned on a few near ones that come before it."""

from functools import partial

from gpevidence.checks import Array, Immutable, as_count
from gpevidence.kernels import Kernel
from gpevidence.solvers.approximate import Following, Frozen
from gpevidence.solvers.base import Solver
from gpevidence.solvers.vecchia.factor import Conditioned
from gpevidence.solvers.vecchia.neighbours import Ordering

MOST_NEIGHBOURS = 1000


class Vecchia(Immutable, Solver):
    """For any kernel and any number of rows. Time grows as rows × neighbours².

    Args:
        neighbours: How many earlier rows each row is conditioned on.
        prediction_neighbours: How many rows each prediction uses. The default is four times that.
    """

    name, kind = "vecchia", "approximate"

    def __init__(self, neighbours: int = 30, prediction_neighbours: int | None = None) -> None:
        self.neighbours = as_count(neighbours, "neighbours")
        usual = min(4 * self.neighbours, MOST_NEIGHBOURS)
        more = usual if prediction_neighbours is None else prediction_neighbours
        self.prediction_neighbours = as_count(more, "prediction_neighbours")
        if max(self.neighbours, self.prediction_neighbours) > MOST_NEIGHBOURS:
            raise ValueError(f"{self} has over {MOST_NEIGHBOURS:,} neighbours. Use fewer.")

    def jitter_floor(self, rows: int) -> float:
        return super().jitter_floor(min(rows, self.prediction_neighbours))

    def prepare(self, X: Array, kernel: Kernel) -> "Neighbours":
        return Neighbours(self, X)

    def __repr__(self) -> str:
        more = f"prediction_neighbours={self.prediction_neighbours}"
        return f"Vecchia(neighbours={self.neighbours}, {more})"


class Neighbours(Following):
    def __init__(self, solver: Vecchia, X: Array) -> None:
        super().__init__(X)
        self._solver = solver

    def conditioned(self, kernel: Kernel) -> Conditioned:
        def build(rounded: Kernel) -> Conditioned:
            ordering = Ordering(self.X, partial(self.space.coordinates, rounded))
            return Conditioned(self._solver, ordering)

        return self._laid_out("neighbours", kernel, build)

    def near(self, kernel: Kernel, noise: Array) -> Frozen:
        return self.conditioned(kernel)
