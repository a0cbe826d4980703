"""What fitting any model returns, and how it prints."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.checks.wording import counted, term
from gpevidence.inference.search import Search
from gpevidence.model.energy import Energy, Likelihood
from gpevidence.model.profile import Profile
from gpevidence.model.table import Grid, Section, Sectioned, wrapped
from gpevidence.model.uncertainty import variances
from gpevidence.parameters import Slot

if TYPE_CHECKING:
    from gpevidence.model.base import Model

# A curvature below this, outside the plausible range, means that going on would change nothing.
_FLAT = 1e-2
# A value that moves the energy by less than this across its plausible range has no effect at all.
_UNFELT, _MOST_PROBED = 1e-6, 100


class Fit(Sectioned):
    """A model at one set of parameter values.

    Attributes:
        model: The model that it came from.
        log_likelihood: Of the observations as given, without the priors.
        log_marginal_likelihood: The same, by its usual name where something is integrated out.
        energy: Minus that, minus the log of the priors that were given.
        converged: Whether the optimiser reached a minimum; None if nothing was optimised.
    """

    _LIKELIHOOD = "likelihood"

    def __init__(
        self,
        model: "Model[Any]",
        values: Array,
        log_likelihood: float,
        search: Search | None,
        log_joint_prior: float = 0.0,
        converged: bool | None = None,
    ) -> None:
        """`converged` is for a model that reached its values by other means than a search."""
        self.model, self._layout, self._values, self._search = model, model._layout, values, search
        self.log_likelihood = self.log_marginal_likelihood = log_likelihood
        self.energy = -log_likelihood - self._layout.log_prior(values) - log_joint_prior
        self.converged = converged if search is None else search.best.converged

    @property
    def parameters(self) -> dict[str, Any]:
        """Each parameter's value, by name and in the data's units."""
        return self._layout.unpack(self._values)

    @property
    def standard_errors(self) -> dict[str, Any]:
        """Each free parameter's standard error: NaN at a limit, infinite if undetermined."""
        if self.converged is None:
            raise ValueError("Standard errors need an optimum. Use fit(), not condition().")
        errors = np.where(self._limits == 0, np.sqrt(self._variances), np.nan)
        return self._layout.unpack(errors, free_only=True)

    @cached_property
    def _energy(self) -> Energy:
        """The objective that was searched, but solving for no value that is a coordinate."""
        likelihood = self.model._likelihood(np.zeros(self._layout.size, bool))
        return Energy(likelihood, self._layout, self._values)

    @property
    def _likelihood(self) -> Likelihood:
        """As it is near these values, solving for none."""
        return self.model._likelihood(np.ones(self._layout.size, bool))

    @property
    def _hessian_is_cheap(self) -> bool:
        return True

    @cached_property
    def _information(self) -> Array:
        """An estimate of the energy's Hessian, on the optimiser's scale."""
        if self._search is not None:
            return self._search.best.curvature
        information = self._energy(self._energy.point(self._values)).slopes()[1]
        assert information is not None
        return information

    @cached_property
    def _curvature(self) -> Array:
        """Each value's curvature on the optimiser's scale; infinite where none was measured."""
        curvature = np.full(self._layout.size, np.inf)
        if self.converged is not None:
            curvature[self._energy.searched] = self._information.diagonal()
        return curvature

    @cached_property
    def _sides(self) -> Array:
        """−1 for a value at its low limit, or as good as, +1 at its high limit, else 0."""
        layout, values = self._layout, self._values
        slack, flat = 1e-6 * self._energy.stretch(values), self._curvature < _FLAT
        low = (values <= layout.low + slack) | (flat & (values < layout.span_low))
        high = (values >= layout.high - slack) | (flat & (values >= layout.span_high))
        low, high = low & (layout.low > -np.inf), high & (layout.high < np.inf)
        return np.where(self._curvature < np.inf, 1 * high - (low & ~high), 0)

    @cached_property
    def _adrift(self) -> Array:
        """Which values are at a limit only because nothing depends on them.

        In a marginal likelihood that is how a term is switched off, and its limit says so.
        """
        adrift = np.zeros(self._layout.size, bool)
        if self._LIKELIHOOD == Fit._LIKELIHOOD and self._hessian_is_cheap:
            suspects = np.flatnonzero((self._sides != 0) & (self._curvature < _FLAT))
            for entry in suspects[self._curvature[suspects].argsort()[:_MOST_PROBED]]:
                adrift[entry] = self._is_unfelt(entry)
        return adrift

    def _is_unfelt(self, entry: int) -> bool:
        layout, moved = self._layout, self._values.copy()
        for end in (layout.span_high, layout.span_low):
            moved[entry] = end[entry].clip(layout.low[entry], layout.high[entry])
            try:
                there = self._energy(self._energy.point(moved))
            except NumericalError:
                return False
            if abs(there.energy - self.energy) > _UNFELT + there.rounding:
                return False
        return True

    @cached_property
    def _limits(self) -> Array:
        """As `_sides`, for the values that the data took there."""
        return np.where(self._adrift, 0, self._sides)

    @cached_property
    def _variances(self) -> Array:
        estimate, held = self._information, (self._limits != 0) | self._adrift
        found = variances(self._energy, self._values, held, estimate, self._hessian_is_cheap)
        return np.where(self._adrift, np.inf, found)

    def profile(
        self, *names: str, values: Any = None, points: int = 21, others: str = "optimised"
    ) -> Profile:
        """The energy along one or two parameters, named as in the summary.

        Args:
            values: Where to take it: an array, or one for each of two names. By default there are
                so many `points`, over three standard errors on each side of this fit.
            others: Whether the other parameters are "optimised" at each point, or "held".
        """
        return Profile(self, names, values, points, others)

    def _table(self) -> Iterator[tuple[str, str, str, str]]:
        for slot, index, label in self.model._labels():
            remarks = [unit] if (unit := self.model._unit(slot, index)) else []
            remarks += [f"tied to {', '.join(slot.ties)}"] if slot.ties else []
            value, error = f"{self._values[index]:.5g}", ""
            if slot.parameter.fixed:
                remarks.append("fixed")
            elif side := self._limits[index]:
                remarks.append(self._limit_remark(slot, index, side))
            elif self._search is not None:
                size = np.sqrt(self._variances[index])
                error = f"{float(f'{size:.2g}'):g}" if size < np.inf else "undetermined"
                if 0 < size < 1e-3 * abs(self._values[index]):  # show the digits that are known
                    digits = min(15, 3 + int(np.log10(abs(self._values[index]) / size)))
                    value = f"{self._values[index]:.{digits}g}"
            if slot.parameter.prior is not None:
                remarks.append("has a prior")
            yield label, value, error, "; ".join(remarks)

    def _limit_remark(self, slot: Slot, index: int, side: int) -> str:
        end, name = (0, "lower") if side < 0 else (1, "upper")
        bound = slot.flatten(slot.parameter.support[end])[index - slot.where.start]
        if bound != 0 and np.isclose(self._values[index], bound, rtol=1e-5, atol=0):
            return f"at your {name} bound: the data would take it further"
        return f"at its {name} limit: {slot.guide.meanings[end]}"

    @property
    def notes(self) -> list[str]:
        """The sentences below the summary's table."""
        return list(self._notes())

    def _notes(self) -> Iterator[str]:
        if self._search is None:
            yield "Nothing was optimised: the parameters are as given, or chosen from the data."
            return
        search = self._search
        effort = f"{counted(search.starts, 'start')} and {search.evaluations} evaluations"
        if self.converged:
            yield f"The fit converged, after {effort}."
        else:
            yield (
                f"The fit did not converge, after {effort}. To go on from here, "
                f"{term('pass it to fit(start=...)')}."
            )
        if search.failures:
            yield f"{search.failures} trial points had no finite likelihood, and were passed over."

    def _title(self) -> str:
        return self.model._title()

    def _sections(self) -> list[Section]:
        """The parameters with their standard errors, and in words how the fit went."""
        heading = [
            self._title(),
            f"Log {self._LIKELIHOOD}: {self.log_marginal_likelihood:.4f}",
        ]
        if self.energy != -self.log_likelihood:
            heading.append(f"Energy, with the priors: {self.energy:.4f}")
        table = Grid(("parameter", "value", "std error", ""), list(self._table()), "<>><")
        return [heading, table, wrapped(self._notes())]

    def __repr__(self) -> str:
        return f"<{self._title()}; log {self._LIKELIHOOD} {self.log_marginal_likelihood:.4f}>"
