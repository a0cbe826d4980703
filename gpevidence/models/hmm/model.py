"""A hidden Markov model of many units: the model."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from gpevidence.checks import Array, as_choice, as_count
from gpevidence.checks.wording import counted
from gpevidence.inference.search import Search
from gpevidence.model import Fingerprint, Integrand, Mode, Model, Plan
from gpevidence.models.hmm.chain import Structure
from gpevidence.models.hmm.effects import effects_of
from gpevidence.models.hmm.emissions import EMISSIONS
from gpevidence.models.hmm.fit import MixedHMMFit
from gpevidence.models.hmm.guides import Guides, axes_of
from gpevidence.models.hmm.integrand import HMMIntegrand
from gpevidence.models.hmm.labels import Labels
from gpevidence.models.hmm.likelihood import PanelLikelihood
from gpevidence.models.hmm.observations import Observations
from gpevidence.models.hmm.plan import plan
from gpevidence.parameters import Layout, Request, Slot, Value, checked_value

MOST_STATES = 20


class MixedHMM(Model[MixedHMMFit]):
    """Units that each move between hidden states, with random effects of their own.

    Args:
        y: A sequence for each unit, as a list, a dict or the rows of an array; or one column, with
            `units`. NaN or None is a missing value.
        states: How many hidden states there are.
        emission: "gaussian", "poisson", "binomial" or "categorical".
        random_effects: Where one or two correlated normal effects of each unit enter: "emission",
            "emission 0", a covariate's name, "up", "down", "0->1", or "transitions" for both ways.
        weights: How many units each one stands for.
        units: The unit of each row of y. A unit's rows are in the order of time.
        trials: For binomial emissions, the number at each step, or one for all.
        covariates, transition_covariates: Of the emissions, and of the move into each step.
        shared: The emission's parameters that are the same in every state, such as "noise".
        parameters: A start or a Parameter for any of the parameters, by its name.
    """

    def __init__(
        self,
        y: Any,
        states: int = 2,
        emission: str = "gaussian",
        random_effects: str | Sequence[str] | None = None,
        weights: Any = None,
        *,
        units: Any = None,
        trials: Any = None,
        covariates: Any = None,
        transition_covariates: Any = None,
        shared: str | Sequence[str] = (),
        **parameters: Value,
    ) -> None:
        self.states = as_count(states, "states")
        self.emission = as_choice(emission, "emission", EMISSIONS)
        if states > MOST_STATES:
            raise ValueError(f"states is {states}. The most is {MOST_STATES}.")
        if states == 1 and transition_covariates is not None:
            raise ValueError("One state has no transitions. Leave transition_covariates out.")
        self._data = data = Observations(
            y, emission, units, weights, trials, covariates, transition_covariates
        )
        self.units, self.categories = data.form.labels, data.categories
        self._fingerprint = Fingerprint.of(data.counted)
        effects = effects_of(random_effects, states, data.covariates.names)
        if any(effect.states.any() for effect in effects) or data.covariates.names:
            data.require_ordered_categories()
        if effects and len(data.weighted.lengths) < 2:
            raise ValueError("random_effects needs several units. Give y a sequence for each.")
        common = _checked_shared(shared, emission, states, bool(data.covariates.names))
        guides = Guides(data, emission, states, effects, common).each
        if unknown := [name for name in parameters if name not in guides]:
            raise TypeError(f"This model has no {unknown[0]!r}. It has: {', '.join(guides)}.")
        self._layout = layout = Layout(
            Request(
                name,
                checked_value(parameters.get(name), name, positive=g.positive and not g.simplex),
                g,
            )
            for name, g in guides.items()
        )
        axes = axes_of(states, effects, data)
        self._axes = {name: axes[name][name in common :] for name in guides}
        places = {
            name: np.broadcast_to(layout[name].entries, list(map(len, axes[name])))
            for name in guides
        }
        self._structure = Structure(states, EMISSIONS[emission], effects, places)
        self._structure.check(layout.start)
        self._labelling = Labels(self._structure, layout, data.weighted.typical_covariates)
        self._exact = PanelLikelihood(self._structure, layout, data.weighted)

    @property
    def kind(self) -> str:
        return (
            "exact" if self._structure.is_normal or not self._structure.effects else "approximate"
        )

    def _likelihood(self, given: Array) -> PanelLikelihood:
        return self._exact

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        return plan(self._exact, self._labelling, mode, rng) if self._layout.free.any() else None

    @cached_property
    def _best(self) -> MixedHMMFit:
        """The default fit, by which every integrand labels the states."""
        return self.fit(progress=False)

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> MixedHMMFit:
        self._structure.check(values)
        return MixedHMMFit(self, values, found)

    def _integrand(self, widen: bool) -> Integrand:
        return HMMIntegrand(self, widen)

    def _entry_names(self, slot: Slot) -> list[str]:
        joint = "->" if slot.name == "transition" else ", "
        return [joint.join(labels) for labels in product(*self._axes[slot.name])]

    def _title(self) -> str:
        panel, effects = self._data.panel, len(self._structure.effects)
        return (
            f"Hidden Markov model of {counted(len(panel.lengths), 'unit')} and "
            f"{counted(panel.rows, 'step')}: {counted(self.states, 'state')}, {self.emission}"
            + f", {counted(effects, 'random effect')}"
            * bool(effects)
        )


def _checked_shared(shared: Any, emission: str, states: int, has_slope: bool) -> set[str]:
    names = (
        [EMISSIONS[emission].level] + ["noise"] * (emission == "gaussian") + ["slope"] * has_slope
    )
    given = {
        as_choice(n, "shared", names) for n in ([shared] if isinstance(shared, str) else shared)
    }
    if states > 1 and len(given) == len(names):
        raise ValueError(f"shared is all of {names}, so the states are alike. Use states=1.")
    return given if states > 1 else set(names)
