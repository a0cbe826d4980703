"""A user's mean functions on some rows: their values and derivatives."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError, as_numbers
from gpevidence.gp.means import Mean
from gpevidence.parameters import Layout, Request, Slot, numbered
from gpevidence.parameters.differences import either_side, sizes_of
from gpevidence.parameters.named import named_requests

_STEP = 3e-7


def labelled(means: Sequence[Mean]) -> dict[str, Mean]:
    return dict(zip(numbered([mean.name for mean in means]), means, strict=True))


def function_requests(means: Mapping[str, Mean]) -> list[Request]:
    each = means.items()
    return named_requests({f"{stem}.{k}": v for stem, m in each for k, v in m.parameters.items()})


class Function(NamedTuple):
    label: str
    mean: Mean
    layout: Layout
    shears: tuple[tuple[int, int, float, float], ...] = ()

    @property
    def slots(self) -> dict[str, Slot]:
        return {key: self.layout[f"{self.label}.{key}"] for key in self.mean.parameters}

    def arguments(self, values: Array) -> dict[str, Any]:
        values = self.stated(values)
        return {key: slot.read(values) for key, slot in self.slots.items()}

    def at(self, X: Any, rows: int, values: Array) -> Array:
        return self._checked(X, rows, self.arguments(values))

    def shapes(self, X: Any, rows: int, trials: Array) -> Array:
        """As `at` for each row of values, unchecked for speed, and 0 where the function fails."""
        function, slots = self.mean.function, self.slots.items()
        shapes = np.zeros((len(trials), rows))
        for shape, trial in zip(shapes, self.stated(trials), strict=True):
            with suppress(ArithmeticError):
                shape[:] = np.ravel(function(X, **{key: s.read(trial) for key, s in slots}))
        return np.nan_to_num(shapes, copy=False, posinf=0, neginf=0)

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
        gradient = None if self.shears else self.mean.gradient
        given = None if gradient is None else gradient(X, **self.arguments(values))
        for key, slot in self.slots.items():
            for own, entry in enumerate(() if slot.parameter.fixed else slot.entries.flat):
                if given is None:
                    yield entry, self._difference(X, rows, values, entry)
                elif key not in given:
                    raise ValueError(
                        f"{self.label}'s gradient gave no {key!r}. Return each by name."
                    )
                else:
                    slopes = np.broadcast_to(given[key], (rows, *slot.shape))
                    yield entry, slopes.reshape(rows, -1)[:, own]

    def _difference(self, X: Any, rows: int, values: Array, entry: int) -> Array:
        """Central, or one-sided at a limit. The step shrinks until the function hardly changes."""
        steps, ends = _STEP * sizes_of(self.layout, values), np.array([values, values])
        for _ in range(3):
            ends[:, entry] = [side[entry] for side in either_side(self.layout, values, steps)]
            above, below = (self.at(X, rows, end) for end in ends)
            change = np.abs(above - below).max() / (np.abs(above).max() or np.inf)
            if change < 1e-3:
                break
            steps *= 1e-4 / change
        return (above - below) / (ends[0, entry] - ends[1, entry])

    def _sheared(self, values: Array, way: int) -> Array:
        values = values.copy()
        for angle, entry, rate, power in self.shears:
            values[..., angle] += way * rate * values[..., entry] ** power
        return values

    def stated(self, values: Array) -> Array:
        """From angles that are measured in the middle of the data, to the user's own."""
        return self._sheared(values, -1)

    def centred(self, values: Array) -> Array:
        return self._sheared(values, 1)

    def around(self, values: Array) -> "Function":
        """The same, but with its circles cut opposite these values, so that no peak is split."""
        centred = self.centred(values)
        turns = (
            (entry, entry, slot.guide.circle / 2 - centred[entry], 0.0)
            for slot in self.slots.values()
            if slot.guide.circle and slot.plain
            for entry in slot.entries.flat
        )
        return self._replace(shears=(*self.shears, *turns))

    def with_shears(self, X: Any, rows: int) -> "Function":
        """The same, but taking its angles from the middle of the data.

        Where time starts far away, as Julian dates do, a period moves the function just as a phase
        does, and their peak is a ridge that winds round the circle. A shear undoes that, and
        leaves a uniform prior as it was.
        """
        own = [slot for slot in self.slots.values() if not (slot.shape or slot.parameter.fixed)]
        angles = [slot.where.start for slot in own if slot.guide.circle and slot.plain]
        others = [slot.where.start for slot in own if not slot.guide.circle]
        shears = []
        for entry in others if angles else ():
            here, there = self.layout.start, self.layout.start.copy()
            there[entry] *= 1.5
            with suppress(NumericalError), np.errstate(all="ignore"):
                near, far = (dict(self.partials(X, rows, values)) for values in (here, there))
                likeness = {a: np.corrcoef(near[a], near[entry])[0, 1] ** 2 for a in angles}
                angle = max(angles, key=likeness.__getitem__)
                first, second = (d[entry] @ d[angle] / (d[angle] @ d[angle]) for d in (near, far))
                power = 1 + np.log(second / first) / np.log(1.5)
                if likeness[angle] > 0.6 and abs(abs(power) - 1) < 0.6:  # a frequency, or a period
                    power = np.sign(power)
                    shears.append((angle, entry, first * here[entry] ** (1 - power) * power, power))
        return self._replace(shears=tuple(shears))
