"""A fitted mixture of experts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, read_only
from gpevidence.checks.wording import counted, describe_shape
from gpevidence.gp.experts.em import Mixture
from gpevidence.gp.experts.expert import Line, is_line
from gpevidence.gp.notes import data_notes
from gpevidence.inference.fixed_point import Iteration
from gpevidence.model import MixturePrediction, Prediction
from gpevidence.model.table import Grid, Section, Sectioned, wrapped
from gpevidence.numerics.logs import log_sum

if TYPE_CHECKING:
    from gpevidence.gp.experts.model import Experts

# Where its gate is below this, an expert's level and spread stand in for its prediction.
_SHUT = 1e-12


class ExpertsFit(Sectioned):
    """What `Experts.fit` returns.

    Attributes:
        experts: Each one's own fit, on its rows.
        responsibilities: Each expert's share of each given row, of shape (rows, experts).
        log_likelihood: Exact for lines, and a lower bound if any expert is a Gaussian process.
        kind: "exact" or "bound", to say which.
        history: EM's objective at each step, which is that less the gate's penalty.
        converged: Whether it settled.
    """

    def __init__(self, model: "Experts", run: Iteration[Mixture]) -> None:
        mixture, self.model = run.state, model
        self.experts = tuple(e.fit() if isinstance(e, Line) else e for e in mixture.experts)
        self._gate, self._sizes = mixture.gate, mixture.shares.sum(axis=1)
        self.responsibilities = read_only(mixture.shares.T[model._data.place])
        self.history, self.converged = read_only(np.array(run.history)), run.converged
        lines = all(map(is_line, self.experts))
        self.kind = "exact" if lines or len(self.experts) == 1 else "bound"
        value = mixture.objective + mixture.gate.penalty
        value += sum(expert.energy + expert.log_likelihood for expert in self.experts)
        if lines:
            X, y, *_ = model._data.rows
            design = np.column_stack([np.ones(len(y)), model._inputs.numbers(X)])
            each = [
                Prediction(design @ line._values[:-1], 0 * y, line._values[-1]).log_density(y)
                for line in self.experts
            ]
            value = log_sum(mixture.log_gates + np.array(each), axis=0).sum()
        self.log_likelihood = self.log_marginal_likelihood = float(value)

    @property
    def parameters(self) -> dict[str, Any]:
        """Each expert's, by names such as `expert_1.noise`."""
        return {
            f"expert_{number}.{name}": value
            for number, expert in enumerate(self.experts, 1)
            for name, value in expert.parameters.items()
        }

    def _weights(self, X: Array) -> Array:
        return np.exp(self._gate.log_weights(self.model._inputs.numbers(X))).T

    def gate(self, X: ArrayLike) -> Array:
        """Each expert's probability at each input, of shape (rows, experts)."""
        return self._weights(self.model._data.table.like(X).values)

    def predict(self, X: ArrayLike) -> MixturePrediction:
        """The mixture at new inputs. Its `weights` are the gate's, and its `parts` the experts'."""
        X, parts = self.model._data.table.like(X).values, []
        weights = self._weights(X)
        for expert, open_rows in zip(self.experts, weights.T > _SHUT, strict=True):
            mean, variance = (np.full(len(X), f(expert.model.y)) for f in (np.mean, np.var))
            if open_rows.any():
                table: Any = self.model._inputs.table(X[open_rows], is_line(expert))
                own = expert.predict(table)
                mean[open_rows], variance[open_rows] = own.mean, own.latent_std**2
            parts.append(Prediction(mean, variance, expert.parameters["noise"]))
        return MixturePrediction(parts, weights)

    def _table(self) -> Iterator[tuple[str, ...]]:
        for number, (expert, size) in enumerate(zip(self.experts, self._sizes, strict=True), 1):
            lead = str(number), f"{size:,.1f}"
            for _, entry, label in expert.model._labels():
                yield *lead, label, f"{expert._values[entry]:.5g}"
                lead = "", ""

    def _notes(self) -> Iterator[str]:
        steps, asked = counted(len(self.history) - 1, "step"), self.model.experts
        yield "EM converged." if self.converged else f"EM did not converge in {steps}."
        if asked == "auto":
            yield "The number of experts was chosen from the data."
        elif lost := asked - len(self.experts):
            yield f"Experts removed, for having too few rows: {lost} of {asked}."
        yield from data_notes(self.model._data)

    def _title(self) -> str:
        experts = counted(len(self.experts), "expert")
        shape = describe_shape(*self.model._data.rows.X.shape)
        return f"Mixture of {experts} on {shape}: {self._gate.kind} gate ({self.kind})"

    def _sections(self) -> list[Section]:
        """Each expert's rows and parameters, and in words how the fit went."""
        what = "Lower bound on the log likelihood" if self.kind == "bound" else "Log likelihood"
        table = Grid(("expert", "rows", "parameter", "value"), list(self._table()), "<><>")
        return [
            [self._title(), f"{what}: {self.log_likelihood:.4f}"],
            table,
            wrapped(self._notes()),
        ]

    def __repr__(self) -> str:
        return f"<{self._title()}>"
