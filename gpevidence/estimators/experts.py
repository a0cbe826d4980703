"""A mixture of experts for scikit-learn."""

from typing import Any, Self

from numpy.typing import ArrayLike

from gpevidence.checks import Array
from gpevidence.estimators.base import Regressor
from gpevidence.gp.experts import Experts
from gpevidence.gp.means import MeanOption
from gpevidence.solvers import SolverOption


class ExpertsRegressor(Regressor):
    """The parameters are those of `Experts` and of its `fit`.

    Attributes:
        fit_: The `ExpertsFit`. Its `predict` gives the whole mixture.
        n_experts_: How many were kept.
    """

    def __init__(
        self,
        experts: Any = "auto",
        kernel: Any = None,
        *,
        gate: str = "softmax",
        mean: MeanOption = "constant",
        solver: SolverOption = "auto",
        copies: str = "auto",
        starts: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.experts, self.kernel, self.gate, self.mean = experts, kernel, gate, mean
        self.solver, self.copies = solver, copies
        self.starts, self.random_state = starts, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        options = {key: getattr(self, key) for key in ("gate", "mean", "solver", "copies")}
        model = Experts(*self._validated(X, y, False), self.experts, self.kernel, **options)
        self.fit_ = model.fit(starts=self.starts, seed=self.random_state)
        self.n_experts_ = len(self.fit_.experts)
        return self

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Independent draws of new observations, of shape (rows, n_samples)."""
        queries = self._queries(X)
        return self.fit_.predict(queries).sample(n_samples, seed=random_state).T
