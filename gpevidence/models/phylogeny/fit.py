"""A phylogeny at one set of branch lengths and substitution parameters."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.target import Evaluation
from gpevidence.model import Energy, Fit
from gpevidence.model.uncertainty import variances
from gpevidence.models.phylogeny import clock

if TYPE_CHECKING:
    from gpevidence.models.phylogeny.model import Phylogeny

# Beyond this many parameters, the scatter of the sites' scores stands in for the Hessian.
_MOST_DIFFERENCED = 500


class PhylogenyFit(Fit):
    """Lengths and ages are in expected substitutions per site."""

    model: "Phylogeny"

    @property
    def tree(self) -> str:
        """In Newick, with the fitted lengths. Without a clock it is unrooted."""
        return self.model._tree.newick(self.model._exact.lengths(self._values))

    @property
    def lengths(self) -> dict[str, float]:
        """Of each branch, by the name of the tip or node below it."""
        lengths = self.model._exact.lengths(self._values).tolist()
        return dict(zip(self.model._tree.names[:-1], lengths, strict=True))

    @property
    def ages(self) -> dict[str, float]:
        """Under a clock, of each internal node by name, with the root last."""
        return {name: float(age) for name, age in self.model.ages(self.parameters).items()}

    @property
    def age_errors(self) -> dict[str, float]:
        """The standard errors of `ages`: NaN for an age of 0, infinite if undetermined."""
        ages, _ = self.ages, self.standard_errors  # each says so if there are none
        entries = self.model._exact.branch_entries
        vanished = clock.ages_from_ratios(self.model._tree, 1.0 * (self._limits[entries] >= 0)) == 0
        errors = np.where(vanished, np.nan, np.sqrt(self._age_variances[entries]))
        return dict(zip(ages, errors.tolist(), strict=True))

    @cached_property
    def _age_variances(self) -> Array:
        energy, held = _InAges(self.model, self._values), self._limits != 0
        return variances(energy, self._values, held, self._information, self._hessian_is_cheap)

    @property
    def _hessian_is_cheap(self) -> bool:
        return self._layout.size <= _MOST_DIFFERENCED

    def _table(self) -> Iterator[tuple[str, str, str, str]]:
        yield from super()._table()
        if not self.model.clock:
            return
        errors = {} if self.converged is None else self.age_errors
        for name, age in list(self.ages.items())[:-1]:
            error = errors.get(name, np.nan)
            shown = "undetermined" if error == np.inf else f"{error:.2g}" if error > 0 else ""
            yield f"ages[{name}]", f"{age:.5g}", shown, "follows from the ratios"


class _InAges(Energy):
    """The same energy, but reporting ages in place of ratios, so that errors carry over to them."""

    def __init__(self, model: "Phylogeny", values: Array) -> None:
        super().__init__(model._exact, model._layout, values)
        self._tree, self._entries = model._tree, model._exact.branch_entries

    def evaluate(self, point: Array, rough: bool = False) -> tuple[Evaluation, Array]:
        evaluation, values = super().evaluate(point, rough)
        values = values.copy()
        values[self._entries] = clock.ages_from_ratios(self._tree, values[self._entries])
        return evaluation, values

    def jacobian(self, values: Array) -> Array:
        jacobian, own = super().jacobian(values), self._entries
        jacobian[own] = (
            clock.slopes_in_ratios(self._tree, values[own], np.eye(len(own))).T @ jacobian[own]
        )
        return jacobian
