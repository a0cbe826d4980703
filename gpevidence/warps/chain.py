"""Warps in a row, on some data.

Each is followed by standardising, and the last by a return to y's own mean and spread. So the
kernel, the noise and their default priors stay in y's units, whatever the warps do.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, as_choice
from gpevidence.checks.wording import rows_called
from gpevidence.parameters import Layout, Request, numbered
from gpevidence.warps.formulas import BoxCox, Image, Log, Logit, SinhArcsinh, Tanh, Warp, YeoJohnson

WarpOption = str | Warp | Sequence[str | Warp] | None
WARPS: dict[str, type[Warp]] = {
    "log": Log,
    "boxcox": BoxCox,
    "yeojohnson": YeoJohnson,
    "logit": Logit,
    "sinh-arcsinh": SinhArcsinh,
    "tanh": Tanh,
}
_MOST_ROWS_TRIED, _FLATTEST = 2000, 0.1


class Stage(NamedTuple):
    """A warp of numbers, and the mean and spread that standardise what it gives."""

    warp: Warp
    centre: float
    spread: float

    def _ends(self) -> tuple[Array, Array, Array]:
        """The data's extent, g there, and the slopes of the lines that go on from there.

        The data say nothing of a flexible warp beyond them, where a cliff would make a new extreme
        impossible, and a plateau would throw the mean far out.
        """
        ends = np.array(self.warp._extent)
        value, log_slope, _ = self.warp.image(np.linspace(*self.warp._extent, 24))
        chord, gentlest = np.ptp(value) / np.ptp(ends), log_slope.reshape(3, -1).min(axis=1)[::2]
        return ends, value[[0, -1]], np.exp(gentlest).clip(_FLATTEST * chord, chord)

    def forward(self, u: Array) -> tuple[Array, Array]:
        if self.warp.domain:
            value, log_slope, _ = self.warp.image(u)
        else:
            ends, _, slopes = self._ends()
            inside, slope = u.clip(*ends), np.where(u < ends[0], *slopes)
            value, log_slope, _ = self.warp.image(inside)
            value = value + slope * (u - inside)
            log_slope = np.where(u == inside, log_slope, np.log(slope))
        return (value - self.centre) / self.spread, log_slope - np.log(self.spread)

    def inverse(self, standard: Array) -> Array:
        g = self.centre + self.spread * standard
        if self.warp.domain:
            return self.warp.inverse(g)
        _, ends, slopes = self._ends()
        inside = g.clip(*ends)
        return self.warp.inverse(inside) + (g - inside) / np.where(g < ends[0], *slopes)


class Transform(NamedTuple):
    """The whole map from y to the process's values z, frozen. `centre` and `spread` are y's."""

    stages: list[Stage]
    centre: float
    spread: float

    def forward(self, y: Array) -> tuple[Array, Array]:
        """z and log dz/dy. Outside the domain z is infinite, and the slope is zero."""
        low, high = self.stages[0].warp.domain or (-np.inf, np.inf)
        inside = (low < y) & (y < high)
        u, log_slope = _entered(self.stages[0].warp, np.where(inside, y, self.centre), *self[1:])
        for stage in self.stages:
            u, own = stage.forward(u)
            log_slope = log_slope + own
        z = np.where(inside, self.centre + self.spread * u, np.where(y > low, np.inf, -np.inf))
        return z, np.where(inside, log_slope + np.log(self.spread), -np.inf)

    def inverse(self, z: Array) -> Array:
        u = (z - self.centre) / self.spread
        with np.errstate(all="ignore"):
            for stage in reversed(self.stages):
                u = stage.inverse(u)
        return u if self.stages[0].warp.domain else self.centre + self.spread * u


def _entered(first: Warp, y: Array, centre: float, spread: float) -> tuple[Array, Any]:
    return (y, 0.0) if first.domain else ((y - centre) / spread, -np.log(spread))


class Warped:
    """Some rows of y under warps of numbers.

    Attributes:
        shift: z − y.
        log_slopes: log dz/dy at each row.
    """

    def __init__(self, warps: Sequence[Warp], y: Array, standard: Array | None = None) -> None:
        """`standard` sets the means and spreads, if y itself should not."""
        self._own = own = slice(0 if standard is None else len(standard), None)
        self._set = setting = slice(None if standard is None else len(standard))
        y = y if standard is None else np.r_[standard, y]
        centre, spread = float(y[setting].mean()), float(y[setting].std())
        u, log_slope = _entered(warps[0], y, centre, spread)
        self._steps: list[tuple[Image, Array]] = []
        stages = []
        for warp in warps:
            warp = warp._replace(_extent=(u.min(), u.max()))
            image = warp.image(u)
            stages.append(
                stage := Stage(warp, image.value[setting].mean(), image.value[setting].std())
            )
            u = (image.value - stage.centre) / stage.spread
            log_slope = log_slope + image.log_slope - np.log(stage.spread)
            self._steps.append((image, u))
        self.transform = Transform(stages, centre, spread)
        self.shift, self.log_slopes = (
            (spread * u - (y - centre))[own],
            (log_slope + np.log(spread))[own],
        )

    def __getstate__(self) -> dict[str, Any]:
        """A fit that is pickled needs no more derivatives, and their closures cannot go."""
        return self.__dict__ | {"_steps": []}

    def partials(self) -> tuple[Array, Array]:
        """Rows of the derivatives of z, and of the log slopes, in each parameter of each warp."""
        rows, setting = len(self._steps[0][1]), self._set
        moved, tilted = np.zeros((2, 0, rows))
        for (image, u), stage in zip(self._steps, self.transform.stages, strict=True):
            bend, *own = image.partials()
            own_moved, own_tilted = (np.reshape(each, (-1, rows)) for each in own)
            tilted = np.concatenate([tilted + bend * moved, own_tilted])
            moved = np.concatenate([np.exp(image.log_slope) * moved, own_moved]) / stage.spread
            widening = np.mean((moved * u)[:, setting], axis=1, keepdims=True)
            moved -= moved[:, setting].mean(axis=1, keepdims=True) + widening * u
            tilted -= widening
        return self.transform.spread * moved[:, self._own], tilted[:, self._own]


class Chain:
    """The user's warps, and the parameters that they need.

    `y` is every given row, so that a refusal can name one. `used` marks those of any weight, and
    `counted` is y on the rows that count.
    """

    def __init__(self, option: WarpOption, y: Array, used: Array, counted: Array) -> None:
        self.warps = [
            _as_warp(each) for each in (option if isinstance(option, list | tuple) else [option])
        ]
        if not self.warps:
            raise ValueError("warp is empty. Give None for no warp.")
        for warp in self.warps[1:]:
            if warp.domain:
                raise ValueError(f"{warp} must be the first warp, since it needs y's own range.")
        self.check(y, used)
        self._standard: Array | None = None
        if not np.ptp(counted):
            raise ValueError("y is constant, so there is nothing to warp. Leave warp out.")
        self._labels = numbered([type(warp).__name__.lower() for warp in self.warps])
        self.requests = list(self._requests(np.sort(counted)))

    def check(self, y: Array, used: Array) -> None:
        low, high = self.warps[0].domain or (-np.inf, np.inf)
        if len(outside := np.flatnonzero(used & ~((low < y) & (y < high)))):
            way_out = "give Logit(low, high)" if high < np.inf else "shift y above 0"
            bounds = f"above {low:g}" + f" and below {high:g}" * (high < np.inf)
            raise ValueError(
                f"y is {y[outside[0]]:g} at {rows_called(outside[0])}, but {self.warps[0]} "
                f"needs it {bounds}. Rows outside: {len(outside):,}. Remove them, or {way_out}."
            )

    def frozen(self, y: Array) -> "Chain":
        """The same, but standardised for ever as it is on this y."""
        chain = copy(self)
        chain._standard = y if self._standard is None else self._standard
        return chain

    def _requests(self, y: Array) -> Iterator[Request]:
        y = y[np.linspace(0, len(y) - 1, min(len(y), _MOST_ROWS_TRIED)).astype(int)]
        settled: list[Warp] = []
        for warp, label in zip(self.warps, self._labels, strict=True):
            guides = warp.guides()
            plain = {key: guide.start for key, guide in guides.items()}
            trials = [warp._replace(**plain | trial) for trial in warp.trials()]
            with np.errstate(all="ignore"):
                scores = [Warped([*settled, trial], y).log_slopes.sum() for trial in trials]
            settled.append(trials[np.nan_to_num(scores, nan=-np.inf).argmax()])
            for key, guide in guides.items():
                start = getattr(settled[-1], key)
                yield Request(f"{label}.{key}", getattr(warp, key), replace(guide, start=start))

    def at(self, layout: Layout, values: Array, y: Array) -> Warped:
        warps = [
            warp._replace(**{k: layout[f"{label}.{k}"].read(values) for k in warp.parameter_names})
            for warp, label in zip(self.warps, self._labels, strict=True)
        ]
        return Warped(warps, y, self._standard)

    def entries(self, layout: Layout) -> list[int]:
        """The place in the vector of each of `Warped.partials`."""
        return [entry for request in self.requests for entry in layout[request.name].entries.flat]

    def __str__(self) -> str:
        return ", then ".join(self._labels)


def _as_warp(option: Any) -> Warp:
    if isinstance(option, Warp):
        return option
    if isinstance(option, type) and issubclass(option, Warp):
        raise TypeError(f"warp is the class {option.__name__}. Write {option.__name__}().")
    return WARPS[as_choice(option, "warp", tuple(WARPS))]()
