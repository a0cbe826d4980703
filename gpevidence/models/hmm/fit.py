"""A hidden Markov model at one set of parameters: its states and each unit's effects."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array, read_only
from gpevidence.inference.search import Search
from gpevidence.model import Fit
from gpevidence.models.hmm.chain import Chain
from gpevidence.models.hmm.mixed import Mixed

if TYPE_CHECKING:
    from gpevidence.models.hmm.model import MixedHMM

# Rows × lanes × states × values, up to which the exact Hessian takes about two seconds.
_CHEAP_HESSIAN = 1e8


class MixedHMMFit(Fit):
    """What `MixedHMM.fit` and `MixedHMM.condition` return. Results for steps have the form of y."""

    model: "MixedHMM"

    def __init__(self, model: "MixedHMM", values: Array, search: Search | None) -> None:
        structure, panel = model._structure, model._data.panel
        self._given_data: Mixed | Chain
        with np.errstate(all="ignore"):
            if structure.effects:
                self._given_data = Mixed(structure, panel, values[None])
                logs = self._given_data.integrals.logs
            else:
                self._given_data = Chain(structure, structure.point(values[None]), panel)
                logs = self._given_data.log_likelihoods[0]
            total = np.sum(logs * panel.weights, where=panel.weights > 0)
            super().__init__(model, values, float(total), search)

    @cached_property
    def state_probabilities(self) -> Any:
        """Of each state at each step, given all of its unit's data. States are the last axis."""
        with np.errstate(all="ignore"):
            return self.model._data.form.restored(self._given_data.states())

    @cached_property
    def path(self) -> Any:
        """The most likely sequence of states, given each unit's most likely effects."""
        with np.errstate(all="ignore"):
            return self.model._data.form.restored(self._given_data.path())

    @cached_property
    def _effects(self) -> list[dict[str, Array]]:
        if not isinstance(mixed := self._given_data, Mixed):
            return [{}, {}]
        names = [effect.name for effect in self.model._structure.effects]
        return [dict(zip(names, read_only(each).T, strict=True)) for each in mixed.effects()]

    @property
    def effects(self) -> dict[str, Array]:
        """By name, each unit's posterior mean effect, in the order of `model.units`."""
        return dict(self._effects[0])

    @property
    def effect_std(self) -> dict[str, Array]:
        """Their posterior standard deviations."""
        return dict(self._effects[1])

    @property
    def _hessian_is_cheap(self) -> bool:
        exact = self.model._exact
        cells = exact.panel.rows * self.model.states * 12 ** len(exact.structure.effects)
        return cells * self._layout.size <= _CHEAP_HESSIAN or not exact.informed

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        model, panel = self.model, self.model._data.panel
        if model.states > 1 and model._labelling.exchangeable and self._search:
            yield "The states are numbered from the lowest emissions to the highest."
        for each in (model._data.covariates, model._data.transition_covariates):
            for name, origin in zip(each.names, each.origins, strict=True):
                if origin:
                    yield f"The covariate {name} is measured from {origin:.8g}."
        if missing := np.count_nonzero(~panel.seen):
            yield f"Missing values: {missing:,} of {panel.rows:,}."
        if isinstance(mixed := self._given_data, Mixed) and model.kind != "exact":
            change = np.linalg.norm(panel.weights * mixed.integrals.changes)
            yield f"The quadrature's last refinement changed the log likelihood by {change:.1g}."
