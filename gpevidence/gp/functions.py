"""A user's mean functions on some rows: their values, derivatives, and a scan for their peaks."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError, as_numbers
from gpevidence.gp.means import Mean
from gpevidence.parameters import Layout, Request, Slot
from gpevidence.parameters.named import named_requests

_STEP = 3e-7
_MOST_DRAWS, _MOST_WORK, _FINALISTS, _REFINED = 30_000, 2e7, 6, 48


def labelled(means: Sequence[Mean]) -> dict[str, Mean]:
    """Repeated names are numbered from the left."""
    names, counts = [mean.name for mean in means], Counter(mean.name for mean in means)
    return {
        name if counts[name] == 1 else f"{name}_{names[: rank + 1].count(name)}": means[rank]
        for rank, name in enumerate(names)
    }


def function_requests(means: Mapping[str, Mean]) -> list[Request]:
    each = means.items()
    return named_requests({f"{stem}.{k}": v for stem, m in each for k, v in m.parameters.items()})


class Function(NamedTuple):
    label: str
    mean: Mean
    layout: Layout

    @property
    def slots(self) -> dict[str, Slot]:
        return {key: self.layout[f"{self.label}.{key}"] for key in self.mean.parameters}

    def _arguments(self, values: Array) -> dict[str, Any]:
        return {key: slot.read(values) for key, slot in self.slots.items()}

    def at(self, X: Any, rows: int, values: Array) -> Array:
        return self._checked(X, rows, self._arguments(values.copy()))

    def _checked(self, X: Any, rows: int, arguments: dict[str, Any]) -> Array:
        try:
            result = as_numbers(self.mean.function(X, **arguments), f"What {self.label} returned")
        except ArithmeticError as error:
            raise NumericalError(
                f"The mean {self.label} failed at {arguments}: {error}."
            ) from error
        if result.shape not in ((), (rows,), (rows, 1)):
            raise ValueError(
                f"{self.label} returned shape {result.shape}. Return one number a row."
            )
        if not np.isfinite(result).all():
            raise NumericalError(f"The mean {self.label} is not finite at {arguments}.")
        return result.ravel() if result.ndim else np.full(rows, result)

    def partials(self, X: Any, rows: int, values: Array) -> Iterator[tuple[int, Array]]:
        """Each free entry, and the derivative in it: the user's, or else by differences."""
        layout, gradient = self.layout, self.mean.gradient
        given = None if gradient is None else gradient(X, **self._arguments(values.copy()))
        for key, slot in self.slots.items():
            for own, entry in enumerate(
                () if slot.parameter.fixed else range(layout.size)[slot.where]
            ):
                if given is None:
                    yield entry, self._difference(X, rows, values, key, entry)
                elif key not in given:
                    raise ValueError(
                        f"{self.label}'s gradient gave no {key!r}. Return each by name."
                    )
                else:
                    slopes = np.broadcast_to(given[key], (rows, *slot.shape))
                    yield entry, slopes.reshape(rows, -1)[:, own]

    def _difference(self, X: Any, rows: int, values: Array, key: str, entry: int) -> Array:
        layout, value = self.layout, values[entry]
        span = layout.span_high[entry] - layout.span_low[entry]
        size = value if layout.positive[entry] else np.clip(abs(value), 0.1 * span, span)
        step = max(_STEP * size, 1e-13 * abs(value))
        ends = (
            min(value + step, max(layout.high[entry], value)),
            max(value - step, min(layout.low[entry], value)),
        )
        results = []
        for end in ends:
            moved = values.copy()
            moved[entry] = end
            arguments = self._arguments(values.copy()) | {key: self.slots[key].read(moved)}
            results.append(self._checked(X, rows, arguments))
        return (results[0] - results[1]) / (ends[0] - ends[1])

    @property
    def scanned(self) -> list[Slot]:
        """Its parameters whose whole range the user has stated."""
        slots = (slot for slot in self.slots.values() if not slot.parameter.fixed)
        return [
            slot
            for slot in slots
            if slot.parameter.prior is not None
            or slot.guide.circle
            or np.isfinite(np.subtract(*slot.parameter.bounds)).all()
        ]

    def scan(
        self,
        X: Any,
        residual: Array,
        solve: Callable[[Array], Array],
        best: Array,
        rng: np.random.Generator,
    ) -> list[Array]:
        """Starts at which it would best explain what the other terms leave, with K held.

        Draws compete by shape alone, at any size, which spares them from guessing an amplitude.
        Each finalist then has its parameters redrawn one at a time.
        """
        rows = len(residual)
        pull = solve((residual + self.at(X, rows, best))[:, None])[:, 0]

        def products(trials: Array) -> Array:
            """fᵀK⁻¹r and fᵀK⁻¹f."""
            result, slots = np.empty((2, len(trials))), self.slots.items()
            for some in np.array_split(np.arange(len(trials)), 1 + len(trials) * rows // 500_000):
                shapes = np.empty((len(some), rows))
                for shape, trial in zip(shapes, trials[some], strict=True):
                    try:
                        shape[:] = np.ravel(
                            self.mean.function(X, **{k: s.read(trial) for k, s in slots})
                        )
                    except ArithmeticError:
                        shape[:] = 0
                np.nan_to_num(shapes, copy=False, posinf=0, neginf=0)
                result[:, some] = (
                    np.einsum("ij,j", shapes, pull),
                    np.einsum("ij,ji->i", shapes, solve(shapes.T)),
                )
            return result

        trials = self._drawn(
            best, self.scanned, int(np.clip(_MOST_WORK / rows, 100, _MOST_DRAWS)), rng
        )
        along, size = products(trials)
        finalists = trials[np.argsort(-np.nan_to_num(along * np.abs(along) / size))[:_FINALISTS]]
        for finalist in finalists:
            for slot in self.scanned:
                trials = np.vstack([finalist, self._drawn(finalist, [slot], _REFINED, rng)])
                along, size = products(trials)
                finalist[:] = trials[np.nan_to_num(along - size / 2, nan=-np.inf).argmax()]
        return list(finalists)

    def _drawn(
        self, values: Array, slots: list[Slot], count: int, rng: np.random.Generator
    ) -> Array:
        trials = np.tile(values, (count, 1))
        for slot in slots:
            levels, (low, high) = rng.random((count, *slot.shape)), slot.guide.span
            if slot.parameter.prior is not None:
                drawn = slot.parameter.prior.ppf(levels)
            elif np.all(low > 0) and np.all(high > 10 * low):
                drawn = low * (high / low) ** levels
            else:
                drawn = low + (high - low) * levels
            trials[:, slot.where] = drawn.reshape(count, -1)
        return trials.clip(self.layout.low, self.layout.high)


def exchanged(functions: Sequence[Function], values: Array) -> list[Array]:
    """These values, and the same with like terms in every other order, which are peaks too."""
    found = [values]
    for a, b in combinations(functions, 2):
        if a.mean.function is b.mean.function and a.slots.keys() == b.slots.keys():
            for original in found[:24]:
                found.append(moved := original.copy())
                for key, slot in a.slots.items():
                    if slot.shape == (other := b.slots[key]).shape:
                        moved[slot.where], moved[other.where] = (
                            original[other.where],
                            original[slot.where],
                        )
    return found
