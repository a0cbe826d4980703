"""A smooth switch from one kernel to another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import block as blocks
from gpevidence.kernels.base import Columns, Kernel
from gpevidence.kernels.block import Block, Pairs, Partial
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Value, checked_value


class ChangePoint(Kernel):
    """`before` up to a location along one column, and `after` beyond it.

    k = (1 − s)(1 − s′)·before + s·s′·after, where s = 1/(1 + exp(−(x − location)/width)).
    `columns` picks the column of the switch; the two kernels choose their own.
    """

    parameter_names = ("location", "width")
    most_columns = 1

    def __init__(
        self,
        before: Kernel,
        after: Kernel,
        location: Value = None,
        width: Value = None,
        *,
        columns: Columns = None,
        name: str | None = None,
    ) -> None:
        super().__init__((before, after), columns, name)
        self.location: Any = checked_value(location, "ChangePoint's location", positive=False)
        self.width: Any = checked_value(width, "ChangePoint's width")

    def block(self, pairs: Pairs) -> Block:
        own = pairs.on(self._indices)
        u, v = ((X - self.location) / self.width for X in (own.A, own.B.mT))
        u, v = (each.clip(-1e3, 1e3).astype(pairs.dtype) for each in (u, v))
        own_column = self.positions(1)[0]

        def switch(sign: int) -> Block:
            value = _sigmoid(sign * u) * _sigmoid(sign * v)

            def along(column: int, da: Any, db: Any) -> Any:
                if column != own_column:
                    return 0.0
                return (
                    value
                    * (_sigmoid(-sign * u) * da + _sigmoid(-sign * v) * db)
                    / (sign * self.width)
                )

            return Block(value, along=along)

        each = zip(self.parts, (-1, 1), strict=True)
        sides = [blocks.multiply([part.block(pairs), switch(sign)]) for part, sign in each]
        total = blocks.add(sides)

        def partials() -> Iterator[Partial]:
            yield from total.partials()
            before, after = (side.value for side in sides)
            along_u, along_v = (after * _sigmoid(-z) - before * _sigmoid(z) for z in (u, v))
            yield Partial(along_u + along_v, -1 / self.width)
            yield Partial(along_u * u + along_v * v, -1 / self.width)

        return Block(total.value, partials, total.along)

    def guides(self, survey: Survey) -> dict[str, Guide]:
        x, spread = survey.X[:, 0], survey.spread[0]
        low, middle, high = np.quantile(x, [0.05, 0.5, 0.95])
        span = (low, high) if low < high else (middle - spread, middle + spread)
        limits = (x.min() - spread, x.max() + spread)
        one_sided = ("only `after` is used", "only `before` is used")
        speeds = ("the switch is abrupt", "the two kernels are mixed everywhere")
        return {
            "location": Guide(middle, span, limits, False, None, one_sided, (x.mean(), spread)),
            "width": Guide.around(0.1 * spread, limits=1e4, meanings=speeds),
        }


def _sigmoid(z: Array) -> Array:
    return np.exp(-np.logaddexp(0, -z))
