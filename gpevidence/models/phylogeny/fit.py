"""A phylogeny at one set of branch lengths and substitution parameters."""

import copy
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

# Standard errors cost two gradients a parameter, so beyond this many they wait to be asked for.
_MOST_PRINTED = 300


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
        """The standard errors of `ages`: NaN at a limit, infinite if undetermined."""
        ages, _ = self.ages, self.standard_errors  # each says so if there are none
        tree, own = self.model._tree, self.model._exact.branch_entries
        # An age is undetermined, or at a limit, if the root's is or any ratio on the way down.
        factors = np.where(self._variances[own] == np.inf, np.inf, 1.0)
        factors[self._limits[own] < 0] = np.nan
        factors[-1] = np.nan if self._limits[own[-1]] else factors[-1]
        factors = clock.ages_from_ratios(tree, factors)
        errors = np.sqrt(self._all_variances[self._layout.size :])
        return dict(zip(ages, np.where(factors == 1, errors, factors).tolist(), strict=True))

    @cached_property
    def _all_variances(self) -> Array:
        """Of the values and then, under a clock, of the ages."""
        energy, held = _WithAges(self.model, self._values), self._limits != 0
        return variances(energy, self._values, held, self._information, refine=True)

    @cached_property
    def _variances(self) -> Array:
        return self._all_variances[: self._layout.size]

    @property
    def _prints_errors(self) -> bool:
        return self._search is not None and self._layout.size <= _MOST_PRINTED

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        if self._search is not None and not self._prints_errors:
            yield "Standard errors take a while on so large a tree. They are in standard_errors."

    def _table(self) -> Iterator[tuple[str, str, str, str]]:
        yield from Fit._table(self if self._prints_errors else self._replace(_search=None))
        if not self.model.clock:
            return
        errors = self.age_errors if self._prints_errors else {}
        for name, age in list(self.ages.items())[:-1]:
            error = errors.get(name, np.nan)
            shown = "undetermined" if error == np.inf else f"{error:.2g}" if error > 0 else ""
            yield f"ages[{name}]", f"{age:.5g}", shown, "follows from the ratios"


class _WithAges(Energy):
    """The energy for standard errors: it needs no curvature, and gives any ages after the values,
    so that the errors carry over to them."""

    def __init__(self, model: "Phylogeny", values: Array) -> None:
        likelihood = copy.copy(model._exact)
        likelihood.probing = True
        super().__init__(likelihood, model._layout, values)
        self._model, self._entries = model, likelihood.branch_entries

    def evaluate(self, point: Array, rough: bool = False) -> tuple[Evaluation, Array]:
        evaluation, values = super().evaluate(point, rough)
        if self._model.clock:
            ages = clock.ages_from_ratios(self._model._tree, values[self._entries])
            values = np.concatenate([values, ages])
        return evaluation, values

    def jacobian(self, values: Array) -> Array:
        jacobian, own = super().jacobian(values), self._entries
        if not self._model.clock:
            return jacobian
        slopes = clock.slopes_in_ratios(self._model._tree, values[own], np.eye(len(own)))
        return np.vstack([jacobian, slopes.T @ jacobian[own]])
