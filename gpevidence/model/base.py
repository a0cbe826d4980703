"""The verbs that every model has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Generic, Literal, Self, TypeVar, overload

import numpy as np

from gpevidence.checks import Array, Immutable, Seed, as_count
from gpevidence.inference.search import Search
from gpevidence.model.energy import Energy, Likelihood
from gpevidence.model.evidence import Evidence
from gpevidence.model.fingerprint import Fingerprint
from gpevidence.model.fit import Fit
from gpevidence.model.integrand import Integrand
from gpevidence.model.plan import Mode, Plan
from gpevidence.numerics.threads import threads_for
from gpevidence.parameters import Layout, Slot, Value, Values

FitType = TypeVar("FitType", bound=Fit)

# For each descent this many starts are drawn, and the best taken: a value costs little.
_DRAWS_PER_START = 4
_ONLY_ON_FITS = (
    "predict",
    "sample",
    "loo",
    "update",
    "profile",
    "forecast",
    "parameters",
    "log_marginal_likelihood",
)


class Model(Immutable, ABC, Generic[FitType]):
    """Named parameters and a log likelihood."""

    _layout: Layout
    _fingerprint: Fingerprint | None

    @property
    def kind(self) -> str:
        """Of its likelihood: "exact", "approximate", "bound" or "restricted"."""
        return "exact"

    @staticmethod
    def from_function(
        log_likelihood: Callable[..., Any],
        parameters: Mapping[str, Value],
        *,
        gradient: Callable[..., Any] | None = None,
        vectorized: bool = False,
        observations: Any = None,
    ) -> "Model[Fit]":
        """A model from a function that takes the parameters by name.

        Args:
            log_likelihood: Returns the log likelihood with all its constants, or −inf.
            parameters: Each name's Parameter. Evidence needs a prior on each that is not fixed.
            gradient: Takes one point in the same way, and returns a dict of derivatives by name.
            vectorized: Whether `log_likelihood` takes many points at once, along a new first axis
                of every argument, and returns one number for each.
            observations: The data that it is the likelihood of, for `compare` to check.
        """
        from gpevidence.model.function import FunctionModel

        return FunctionModel(log_likelihood, parameters, gradient, vectorized, observations)

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _integrand(self, widen: bool) -> Integrand:
        """What evidence integrates. `widen` makes the default priors twice as wide."""

    @abstractmethod
    def _likelihood(self, given: Array) -> Likelihood:
        """The likelihood as it stands. It may solve for values outside the mask `given`."""

    @abstractmethod
    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        """How to search, or None if there is nothing to learn."""

    @abstractmethod
    def _fit_at(self, values: Array, given: Array, found: Search | None) -> FitType: ...

    def fit(
        self,
        start: Fit | Values | None = None,
        *,
        starts: int | None = None,
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> FitType:
        """Minimise the energy, and return the fit. The model does not change.

        Args:
            start: An earlier fit, whose parameters are taken where name and shape match, or a
                dict of values. A descent from there takes the place of the search.
            starts: 1 for one descent from the starting values. More adds that many, less one, to
                the search, each followed on all the data.
            seed: For further starts and subsamples. The same seed gives the same fit.
            progress: Show a progress bar. By default, on long fits in a terminal or notebook.
        """
        layout, rng = self._layout, np.random.default_rng(seed)
        nothing_given = np.zeros(layout.size, bool)
        starts = None if starts is None else as_count(starts, "starts")
        plan = self._plan("local" if starts == 1 else "search" if start is None else "warm", rng)
        if plan is None:
            return self._fit_at(layout.start, nothing_given, None)
        packing = Energy(self._likelihood(nothing_given), layout, layout.start)
        draws = 1 + _DRAWS_PER_START * (plan.rungs[0].descents - 1)
        first = layout.draw_starts(draws, rng) if plan.starts is None else plan.starts
        if start is not None:
            first[0] = self._warm_start(start)
        extra = layout.draw_starts(starts or 1, rng)[1:]

        found = plan.run(packing, first, extra, progress)
        with threads_for(plan.rungs[-1].rows):
            return self._fit_at(
                layout.wrapped(packing.inside(found.best.point)), nothing_given, found
            )

    def _warm_start(self, start: Fit | Values) -> Array:
        layout = self._layout
        if isinstance(start, Fit):
            start = {
                name: value
                for name, value in start.parameters.items()
                if name in layout
                and np.shape(value) in ((), layout[name].shape)
                and (np.all(value > 0) or not layout[name].positive)
            }
        return layout.pack(start)[0].clip(layout.low, layout.high)

    def condition(self, values: Values | None = None) -> FitType:
        """A fit at the values as given, here or to the model. Nothing is optimised."""
        return self._fit_at(*self._layout.pack({} if values is None else values), None)

    @overload
    def energy(self, values: Values | None = None, gradient: Literal[False] = False) -> float: ...

    @overload
    def energy(self, values: Values | None, gradient: Literal[True]) -> tuple[float, Values]: ...

    @overload
    def energy(self, *, gradient: Literal[True]) -> tuple[float, Values]: ...

    def energy(self, values: Values | None = None, gradient: bool = False) -> Any:
        """−log likelihood − log of the priors given, with values as in `condition`.

        With `gradient`, also a dict of its derivative in each free parameter, in natural units.
        Shares are scaled to sum to 1 first, and their derivatives allow for that.
        """
        layout = self._layout
        vector, given = layout.pack({} if values is None else values)
        with np.errstate(all="ignore"):
            found = self._likelihood(given)(vector)
            energy = -found.value - layout.log_prior(found.values)
            if not gradient:
                return energy
            ones = np.ones(layout.size)
            slope = found.slopes(ones, False)[0] + layout.prior_slopes(found.values, ones)[0]
        return energy, layout.unpack(-layout.shares.tangent(slope, vector), free_only=True)

    def evidence(
        self,
        method: str = "auto",
        *,
        tolerance: float = 0.05,
        seed: Seed = 0,
        progress: bool | None = None,
        max_calls: int | None = None,
        stones: int | None = None,
        length: int | None = None,
        chains: int | None = None,
        draws: Any = None,
        delta: float | None = None,
    ) -> Evidence:
        """The likelihood integrated over the priors, with an error bar and posterior draws.

        Args:
            method: "auto", "laplace", "importance", "smc", "stepping-stone", "thermodynamic",
                "bridge" or "harmonic-mean".
            tolerance: The error to work to, in nats, for "auto", "importance" and "smc".
            seed, progress: As in `fit`.
            max_calls: About how many likelihood calls may be spent on reaching the tolerance.
            stones, length, chains: For stepping-stone and thermodynamic: the steps of the ladder
                (50), the length of the chain at each (5,000), and independent ladders (1).
            draws: For bridge and harmonic-mean: posterior draws from another sampler.
            delta: For harmonic-mean: the smoothing (0.01), or 0 for the plain one.
        """
        options = {"stones": stones, "length": length, "chains": chains, "draws": draws}
        return Evidence(
            self, method, tolerance, seed, progress, max_calls=max_calls, delta=delta, **options
        )

    def _alongside(self, rivals: Collection[Any]) -> Self:
        """The model as it should be computed to be compared with these."""
        return self

    def _entry_names(self, slot: Slot) -> list[str]:
        return [", ".join(map(str, index)) for index in np.ndindex(slot.shape)]

    def _unit(self, slot: Slot, entry: int) -> str:
        """Of one entry, where the user could not know it."""
        return ""

    def _labels(self) -> Iterator[tuple[Slot, int, str]]:
        """Each entry of the vector of values: its slot, its place, and its name in summaries."""
        for slot in self._layout.slots:
            for index, entry in enumerate(self._entry_names(slot), slot.where.start):
                yield slot, index, f"{slot.name}[{entry}]" if slot.shape else slot.name

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def __getattr__(self, name: str) -> Any:
        raise absent(self, name)


def absent(model: object, name: str) -> AttributeError:
    kind = type(model).__name__
    if name in _ONLY_ON_FITS:
        return AttributeError(
            f"A {kind} has no {name}: it never changes. Use what fit() returned, as in "
            f"fit = model.fit(); fit.{name}."
        )
    return AttributeError(f"{kind!r} object has no attribute {name!r}")
