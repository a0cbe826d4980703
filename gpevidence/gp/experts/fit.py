"""A fitted mixture of experts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, read_only
from gpevidence.gp.experts.em import Mixture
from gpevidence.gp.notes import data_notes
from gpevidence.inference.fixed_point import Iteration
from gpevidence.model import MixturePrediction, Prediction
from gpevidence.model.table import Grid, Section, Sectioned, describe_shape, wrapped
from gpevidence.models import LinearFit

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

    def __init__(self, model: "Experts", run: Iteration[Mixture], asked: int | None) -> None:
        mixture, self.model, self._asked = run.state, model, asked
        self.experts, self._gate = tuple(mixture.experts), mixture.gate
        self._sizes = mixture.shares.sum(axis=1)
        self.responsibilities = read_only(mixture.shares.T[model._data.place])
        self.history, self.converged = read_only(np.array(run.history)), run.converged
        lines = all(isinstance(expert, LinearFit) for expert in self.experts)
        self.kind = "exact" if lines or len(self.experts) == 1 else "bound"
        value = mixture.objective + mixture.gate.penalty
        value += sum(expert.energy + expert.log_likelihood for expert in self.experts)
        if lines:
            X, y, *_ = model._data.rows
            parts = [
                Prediction(e.predict(X).mean, 0 * y, e.parameters["noise"]) for e in self.experts
            ]
            value = MixturePrediction(parts, np.exp(mixture.log_gates.T)).log_density(y).sum()
        self.log_likelihood = self.log_marginal_likelihood = float(value)

    @property
    def parameters(self) -> dict[str, Any]:
        """Each expert's, by names such as `expert_1.noise`."""
        return {
            f"expert_{number}.{name}": value
            for number, expert in enumerate(self.experts, 1)
            for name, value in expert.parameters.items()
        }

    def _queries(self, X: ArrayLike) -> Array:
        return self.model._data.table.like(X).values

    def gate(self, X: ArrayLike) -> Array:
        """Each expert's probability at each input, of shape (rows, experts)."""
        return np.exp(self._gate.log_weights(self._queries(X))).T

    def predict(self, X: ArrayLike) -> MixturePrediction:
        """The mixture at new inputs. Its `weights` are the gate's, and its `parts` the experts'."""
        table, parts = self.model._data.table.like(X), []
        X = table.values
        weights = np.exp(self._gate.log_weights(X)).T
        for expert, open_rows in zip(self.experts, weights.T > _SHUT, strict=True):
            mean, variance = (np.full(len(X), f(expert.model.y)) for f in (np.mean, np.var))
            own = expert.predict(table.with_values(X[open_rows]))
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
        steps = len(self.history) - 1
        yield f"EM {'converged' if self.converged else 'did not converge'}, after {steps} steps."
        if self._asked is None:
            yield "The number of experts was chosen from the data."
        elif lost := self._asked - len(self.experts):
            yield f"Experts removed, for having too few rows: {lost} of {self._asked}."
        yield from data_notes(self.model._data)

    def _title(self) -> str:
        count, shape = len(self.experts), describe_shape(*self.model._data.rows.X.shape)
        experts = f"{count} expert{'s' * (count > 1)}"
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
