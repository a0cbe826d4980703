"""A warp of the inputs, for functions whose smoothness changes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.base import Columns, Kernel
from gpevidence.kernels.block import Block, Pairs, Partial
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Value, checked_value

# The data keep this far from 0 and 1, where the curve's slope is zero or infinite.
_MARGIN = 0.01


class _Bent(NamedTuple):
    """Warped inputs, and on the warped columns their derivatives in the inputs, in a and in b."""

    X: Array
    slope: Array
    in_a: Array
    in_b: Array


class Kumaraswamy(Kernel):
    """Any kernel, on inputs that are stretched by w(u) = 1 − (1 − uᵃ)ᵇ.

    u runs across the data that the kernel first meets, in each of `columns`. w is scaled back to
    the same units, and goes on as a straight line beyond. At a = b = 1 nothing is warped; a below
    1 makes the function change faster at the low end, and b below 1 at the high end.
    """

    parameter_names = ("a", "b")
    per_column_names = ("a", "b")

    def __init__(
        self,
        kernel: Kernel,
        a: Value = None,
        b: Value = None,
        *,
        columns: Columns = None,
        name: str | None = None,
    ) -> None:
        super().__init__((kernel,), columns, name)
        self.a: Any = checked_value(a, "Kumaraswamy's a")
        self.b: Any = checked_value(b, "Kumaraswamy's b")
        self._frame: Any = None

    def settled(self, X: Array, has_level: bool) -> Kernel:
        if self._frame is not None and len(self._frame[0]) == X.shape[1]:
            return self
        extent = np.ptp(X, axis=0)
        width = np.where(extent > 0, extent, 1.0) / (1 - 2 * _MARGIN)
        return self._replace(_frame=(X.min(axis=0) - _MARGIN * width, width))

    def _bent(self, X: Array) -> _Bent:
        (origin, width), columns, a, b = self._frame, self.positions(X.shape[-1]), self.a, self.b
        position = (X[..., columns] - origin) / width
        u = position.clip(_MARGIN, 1 - _MARGIN)
        log_u = np.log(u)
        log_rest = np.log(-np.expm1(a * log_u))
        rest, odds = np.exp(b * log_rest), np.exp(a * log_u - log_rest)
        slope = a * b * odds * rest / u
        beyond = slope * (position - u)
        in_a = b * rest * odds * log_u + beyond * (1 / a + log_u * (1 - (b - 1) * odds))
        in_b = beyond * (1 / b + log_rest) - rest * log_rest
        warped = X.copy()
        warped[..., columns] = origin + width * (beyond - np.expm1(b * log_rest))
        return _Bent(warped, slope, width * in_a, width * in_b)

    def block(self, pairs: Pairs) -> Block:
        A, B = self._bent(pairs.A), self._bent(pairs.B)
        inner = self.parts[0].block(pairs._replace(A=A.X, B=B.X))
        columns = self.positions(pairs.A.shape[-1]).tolist()

        def partials() -> Iterator[Partial]:
            yield from inner.partials()
            for da, db in ((A.in_a, B.in_a), (A.in_b, B.in_b)):
                for own, column in enumerate(columns):
                    moved = inner.moved(column, da[..., :, None, own], db[..., None, :, own])
                    yield Partial(np.broadcast_to(moved, pairs.shape).astype(pairs.dtype))

        def along(column: int, da: Any, db: Any) -> Any:
            if column in columns:
                own = columns.index(column)
                da, db = da * A.slope[..., :, None, own], db * B.slope[..., None, :, own]
            return inner.moved(column, da, db)

        return Block(inner.value, partials, along)

    def diagonal(self, X: Array) -> Array:
        return self.parts[0].diagonal(self._bent(X).X)

    def guides(self, survey: Survey) -> dict[str, Guide]:
        start = survey.shaped(1.0, survey.width > 1)
        return {
            key: Guide.around(start, 2.0, 30.0, prior=(start, 0.75), meanings=meanings)
            for key, meanings in (
                ("a", ("all the change is at the low end", "nothing changes at the low end")),
                ("b", ("all the change is at the high end", "nothing changes at the high end")),
            )
        }
