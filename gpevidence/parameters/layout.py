"""A model's parameters, resolved to names and packed into one vector of natural values."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpevidence.checks import Array, as_numbers, read_only
from gpevidence.parameters.guide import Guide
from gpevidence.parameters.parameter import Parameter, Value
from gpevidence.parameters.priors import Density, check_proper, support
from gpevidence.parameters.shares import Dirichlet, Shares, checked_shares

Values: TypeAlias = Mapping[str, Any]

# The search stays this far, as a probability, inside a prior, whose density may be 0 or ∞ outside.
_PRIOR_TAIL = 1e-12


def numbered(names: list[str]) -> list[str]:
    """Repeated names are numbered from the left."""
    repeats, numbers = Counter(names), {name: count(1) for name in names}
    return [name if repeats[name] == 1 else f"{name}_{next(numbers[name])}" for name in names]


class Request(NamedTuple):
    """One use of a parameter: its name, what the user said, and what the data suggest."""

    name: str
    value: Value
    guide: Guide


@dataclass
class Slot:
    """One parameter and its place in the vector. `ties` are the names of its other uses."""

    name: str
    parameter: Parameter
    guide: Guide
    where: slice
    shape: tuple[int, ...]
    positive: bool
    ties: list[str] = field(default_factory=list)

    @property
    def plain(self) -> bool:
        """Whether it is free of everything that forbids solving for it in closed form."""
        given = self.parameter
        return not (given.fixed or given.bounded or given.prior is not None or self.ties)

    @property
    def entries(self) -> Array:
        """Its places in the vector, in its own shape."""
        return np.arange(self.where.start, self.where.stop).reshape(self.shape)

    def read(self, vector: Array) -> Any:
        return vector[self.where].reshape(self.shape) if self.shape else vector[self.where.start]

    def flatten(self, value: Any) -> Array:
        array = np.asarray(value, float)
        if array.shape == self.shape:
            return array.flatten()
        if array.size == 1:
            return np.full(self.where.stop - self.where.start, array.item())
        try:
            return np.broadcast_to(array, self.shape).ravel()
        except ValueError:
            wanted = f"an array of shape {self.shape}" if self.shape else "one number"
            raise ValueError(f"{self.name} has shape {array.shape}. Give {wanted}.") from None


def _shares_of(slot: Slot, value: Any) -> Array:
    return checked_shares(slot.flatten(value).reshape(slot.shape), slot.name).ravel()


class Layout:
    """Slots by name, and each entry's start, limits and freedom, all as flat vectors."""

    def __init__(self, requests: Iterable[Request]) -> None:
        self.slots: list[Slot] = []
        self.size = 0
        self._by_name: dict[str, Slot] = {}
        for request in requests:
            self._add(*request)
        self.free, self.positive, self.given = np.zeros((3, self.size), bool)
        self.start, self.low, self.high, self.span_low, self.span_high = np.zeros((5, self.size))
        with np.errstate(all="ignore"):  # a vague prior's quantiles overflow
            for slot in self.slots:
                (self._fill_shares if slot.guide.simplex else self._fill)(slot)
            self._densities = [
                (slot, prior if isinstance(prior, Dirichlet) else Density(prior))
                for slot in self.slots
                if (prior := slot.parameter.prior) is not None
            ]
        free_shares = (s for s in self.slots if s.guide.simplex and not s.parameter.fixed)
        self.shares = Shares([s.entries.reshape(-1, s.shape[-1]) for s in free_shares], self.size)

    def _add(self, name: str, value: Value, guide: Guide) -> None:
        shape = np.shape(guide.start)
        if isinstance(value, Parameter) and value.circular not in (0, guide.circle):
            raise ValueError(f"{name} cannot be circular. Leave that out of its Parameter.")
        if isinstance(value, Parameter) and value.simplex and not guide.simplex:
            raise ValueError(f"{name} is not a set of shares. Give it a prior of one variable.")
        slot = next((slot for slot in self.slots if slot.parameter is value), None)
        if slot is None:
            parameter = value if isinstance(value, Parameter) else Parameter(value)
            where = slice(self.size, self.size + np.size(guide.start))
            slot = Slot(name, parameter, guide, where, shape, guide.positive)
            self.slots.append(slot)
            self.size = where.stop
        elif slot.shape != shape:
            raise ValueError(
                f"{slot.name} and {name} share a Parameter, but have shapes {slot.shape} and "
                f"{shape}. Give it a single starting value, or use two Parameters."
            )
        else:
            slot.ties.append(name)
            slot.positive |= guide.positive
        self._by_name[name] = slot

    def _fill(self, slot: Slot) -> None:
        """The user's value, bounds and prior each override what the data suggest."""
        parameter, guide, where = slot.parameter, slot.guide, slot.where
        start, low, high = map(slot.flatten, (guide.start, *guide.limits))
        span = slot.flatten(guide.span[0]), slot.flatten(guide.span[1])
        if parameter.prior is not None:
            check_proper(parameter.prior, slot.name)
            tails = (_PRIOR_TAIL, 0.02, 0.98, 1 - _PRIOR_TAIL)
            least, *body, most = (slot.flatten(parameter.prior.ppf(tail)) for tail in tails)
            start, span = start.clip(*body), (span[0].clip(*body), span[1].clip(*body))
            edges = [slot.flatten(edge) for edge in support(parameter.prior)]
            # An open-ended prior may be overruled by the data, so it never narrows the limits.
            closed = np.isfinite(edges[0]) & ((edges[0] != 0) | (not slot.positive))
            inside = np.maximum(least, np.nextafter(edges[0], np.inf))
            low = np.where(closed, inside, np.minimum(low, np.where(least > 0, least, low)))
            inside = np.minimum(most, np.nextafter(edges[1], -np.inf))
            high = np.where(np.isfinite(edges[1]), inside, np.maximum(high, most))
        if parameter.value is not None:
            start = slot.flatten(parameter.value)
            low, high = np.minimum(low, start), np.maximum(high, start)
        if parameter.bounded or slot.positive != guide.positive:
            low, high = self._bounded(slot, low, high)
        self.free[where], self.positive[where] = not parameter.fixed, slot.positive
        self.given[where] = parameter.value is not None
        self.low[where], self.high[where], self.start[where] = low, high, start.clip(low, high)
        self.span_low[where], self.span_high[where] = span

    def _fill_shares(self, slot: Slot) -> None:
        parameter, guide, where = slot.parameter, slot.guide, slot.where
        if parameter.bounded or not isinstance(parameter.prior, Dirichlet | None):
            raise ValueError(
                f"{slot.name} is shares that sum to 1. Give it no bounds, and only a "
                "stats.dirichlet as its prior."
            )
        if parameter.prior is not None and parameter.prior.alpha.shape not in (
            slot.shape,
            slot.shape[-1:],
        ):
            raise ValueError(f"{slot.name} has shape {slot.shape}, which its prior must match.")
        start = _shares_of(slot, guide.start if parameter.value is None else parameter.value)
        self.low[where], self.high[where] = (0, 1) if parameter.fixed else guide.limits
        self.start[where] = start.clip(self.low[where])
        self.span_low[where], self.span_high[where] = guide.span
        self.free[where], self.positive[where] = not parameter.fixed, True
        self.given[where] = parameter.value is not None

    @staticmethod
    def _bounded(slot: Slot, low: Array, high: Array) -> tuple[Array, Array]:
        least, most = map(slot.flatten, slot.parameter.support)
        has_low, has_high = least > (0 if slot.positive else -np.inf), most < np.inf
        low, high = np.where(has_low, least, low), np.where(has_high, most, high)
        if slot.positive:
            low = np.where(has_low, low, np.clip(low, 1e-300, 1e-6 * high))
            high = np.where(has_high, high, np.maximum(high, 1e6 * low))
        return low, high

    def __getitem__(self, name: str) -> Slot:
        if name not in self._by_name:
            known = ", ".join(slot.name for slot in self.slots)
            raise ValueError(f"The model has no parameter {name!r}. It has: {known}.")
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def wrapped(self, vector: Array) -> Array:
        """With each free angle brought into its first turn."""
        vector = vector.copy()
        for slot in self.slots:
            if slot.guide.circle and slot.plain:
                vector[..., slot.where] %= slot.guide.circle
        return vector

    def unpack(self, vector: Array, *, free_only: bool = False) -> dict[str, Any]:
        vector = read_only(vector.copy())
        return {
            slot.name: slot.read(vector) if slot.shape else float(slot.read(vector))
            for slot in self.slots
            if not (free_only and slot.parameter.fixed)
        }

    def pack(self, values: Values) -> tuple[Array, Array]:
        """The starting vector with these values in it, and a mask of the entries that were set."""
        if not isinstance(values, Mapping):
            raise TypeError(f"Give parameters as a dict like fit.parameters, not {values!r}.")
        vector, given = self.start.copy(), self.given.copy()
        for name, value in values.items():
            slot = self[name]
            vector[slot.where], given[slot.where] = self._checked(slot, name, value), True
        return vector, given

    def _checked(self, slot: Slot, name: str, value: Any) -> Any:
        least = 0 if slot.positive else -np.inf
        if isinstance(value, float) and not slot.shape and least < value < np.inf:
            return value
        numbers = slot.flatten(as_numbers(value, name))
        if slot.guide.simplex:
            return _shares_of(slot, numbers.reshape(slot.shape))
        if not (
            ((least < numbers) & (numbers < np.inf)) | (numbers == self.start[slot.where])
        ).all():
            kind = "positive and finite" if slot.positive else "finite"
            way_out = " For none at all, give 0 when the model is built." * (name == "noise")
            raise ValueError(f"{name} is {value}. It must be {kind}.{way_out}")
        return numbers

    def draw_starts(self, count: int, rng: np.random.Generator) -> Array:
        """Rows of starting values. The first is `start`; the second, if that holds numbers from
        the user, is the data's own choice, since a number may be in the wrong units."""
        starts = np.tile(self.start, (count, 1))
        for slot in self.slots if count > 1 else ():
            if slot.parameter.fixed:
                continue
            further = slot.guide.draw(count - 1, rng).reshape(count - 1, -1)
            if (self.given & self.free).any():
                further[0] = slot.flatten(slot.guide.start)
            restricted = slot.parameter.prior is not None or slot.parameter.bounded
            if restricted and not slot.guide.simplex:
                further = self._redraw_outsiders(slot, further, rng)
            if slot.guide.choices is not None and slot.parameter.value is not None:
                further[1::2] = self.start[slot.where]  # a stated period is usually knowledge
            starts[1:, slot.where] = further
        return starts.clip(self.low, self.high)

    def _redraw_outsiders(self, slot: Slot, starts: Array, rng: np.random.Generator) -> Array:
        low, high = self.low[slot.where], self.high[slot.where]
        level = rng.uniform(0.02, 0.98, starts.shape)
        if (prior := slot.parameter.prior) is not None:
            inside = prior.ppf(level.reshape(-1, *slot.shape)).reshape(starts.shape)
            low, high = slot.flatten(prior.ppf(1e-3)), slot.flatten(prior.ppf(1 - 1e-3))
        elif slot.positive:
            inside = low * (high / low) ** level
        else:
            inside = np.where(np.isfinite(high - low), level, 0.0) * np.nan_to_num(high - low)
            inside += np.where(np.isfinite(high - low), low, self.start[slot.where])
        return np.where((starts < low) | (starts > high), inside, starts)

    @property
    def has_priors(self) -> bool:
        return bool(self._densities)

    def log_prior(self, vector: Array) -> float:
        """The log density of the priors that the user gave, in natural units."""
        return float(sum(np.sum(d.log_density(slot.read(vector))) for slot, d in self._densities))

    def prior_slopes(self, vector: Array, stretch: Array) -> tuple[Array, Array]:
        """First and second derivatives of `log_prior` in each entry, per `stretch` of it."""
        first, second = np.zeros((2, self.size))
        for slot, density in self._densities:
            slopes = density.slopes(slot.read(vector), slot.read(stretch))
            first[slot.where], second[slot.where] = map(np.ravel, slopes)
        return first, second
