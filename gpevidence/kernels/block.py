"""A block of the covariance matrix with its linearisation: the seam between kernels and solvers.

Arrays may have leading axes, for stacks of small blocks. The last two are rows and columns.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.linalg import inner, matmul


class Pairs(NamedTuple):
    """Every row of A with every row of B.

    `same` says that A's rows are the very observations that B starts with. A and B are always
    float64; `dtype` is the precision wanted of the block, once they are centred and scaled.
    """

    A: Array
    B: Array
    same: bool = False
    dtype: type = np.float64

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.A.shape[:-1], self.B.shape[-2])

    def on(self, columns: Array | None) -> "Pairs":
        if columns is None:
            return self
        return Pairs(self.A[..., columns], self.B[..., columns], self.same, self.dtype)

    def difference(self, column: int, unit: float) -> Array:
        """(a − b) / unit along one column. Subtracting first keeps it exact at any offset."""
        difference = self.A[..., :, None, column] - self.B[..., None, :, column]
        difference *= 1 / unit
        return difference.clip(-FAR, FAR, out=difference).astype(self.dtype, copy=False)


# In lengthscales: every kernel has long since decayed, and squares stay finite in float32.
FAR = 1e15


class Pattern(Protocol):
    """Matrices P₁ … P_d, one per input column, that are cheaper to contract than to form."""

    def total(self, M: Array) -> Array:
        """Σᵢⱼ (M∘Pₖ)ᵢⱼ for each k."""

    def apply(self, M: Array, v: Array) -> Array:
        """(M∘Pₖ) v for each k, as columns."""

    def transposed(self) -> "Pattern": ...


class Partial(NamedTuple):
    """∂K/∂θ = factor·matrix for one θ or, with a pattern, factorₖ·matrix∘Pₖ for one θ a column."""

    matrix: Array
    factor: Any = 1.0
    pattern: Pattern | None = None

    def pullback(self, W: Array) -> Any:
        if self.pattern is None:
            return self.factor * inner(self.matrix, W)
        return self.factor * self.pattern.total(self.matrix * W)

    def pushforward(self, v: Array) -> Array:
        if self.pattern is None and v.ndim > 1:
            return self.factor * np.einsum("...ij,...j->...i", self.matrix, v)[..., None]
        if self.pattern is None:
            return np.float64(self.factor) * matmul(self.matrix, v[:, None])
        return self.factor * self.pattern.apply(self.matrix, v)

    def transposed(self) -> "Partial":
        return Partial(self.matrix.mT, self.factor, self.pattern and self.pattern.transposed())


Along = Callable[[int, Any, Any], Any]
"""K's derivative as one column of A moves by da, which runs down the rows, and of B by db."""


def unmoved(column: int, da: Any, db: Any) -> float:
    return 0.0


class Block(NamedTuple):
    """K(A, B), a function that yields its partials in the order of the parameters, and its
    derivative in the inputs. A formula that leaves that out gets it by differences."""

    value: Array
    partials: Callable[[], Iterable[Partial]] = tuple
    along: Along | None = None

    def moved(self, column: int, da: Any, db: Any) -> Any:
        assert self.along is not None
        return self.along(column, da, db)

    def pullback(self, W: Array) -> Array:
        """Σᵢⱼ Wᵢⱼ ∂Kᵢⱼ/∂θ for every θ."""
        return np.hstack([each.pullback(W) for each in self.partials()])

    def pushforward(self, v: Array) -> Array:
        """∂K/∂θ·v for every θ, as columns."""
        return np.concatenate([each.pushforward(v) for each in self.partials()], axis=-1)

    def linearised(self) -> "Block":
        """The same, with its partials computed once, for several contractions."""
        return Block(self.value, list(self.partials()).copy)

    def transposed(self) -> "Block":
        return Block(self.value.mT, lambda: (each.transposed() for each in self.partials()))


def add(blocks: Sequence[Block]) -> Block:
    def partials() -> Iterator[Partial]:
        for block in blocks:
            yield from block.partials()

    def along(column: int, da: Any, db: Any) -> Any:
        return sum(block.moved(column, da, db) for block in blocks)

    return Block(reduce(np.add, (block.value for block in blocks)), partials, along)


def multiply(blocks: Sequence[Block]) -> Block:
    def with_others() -> Iterator[tuple[Block, Array]]:
        for index, block in enumerate(blocks):
            yield block, reduce(np.multiply, (b.value for i, b in enumerate(blocks) if i != index))

    def partials() -> Iterator[Partial]:
        for block, others in with_others():
            for matrix, factor, pattern in block.partials():
                yield Partial(matrix * others, factor, pattern)

    def along(column: int, da: Any, db: Any) -> Any:
        return sum(block.moved(column, da, db) * others for block, others in with_others())

    if len(blocks) == 1:
        return blocks[0]
    return Block(reduce(np.multiply, (block.value for block in blocks)), partials, along)


def scale(block: Block, variance: float) -> Block:
    """variance·block, with the variance as one more parameter, ahead of the block's own."""

    def partials() -> Iterator[Partial]:
        yield Partial(block.value)
        for matrix, factor, pattern in block.partials():
            yield Partial(matrix, variance * factor, pattern)

    variance = float(variance)
    return Block(variance * block.value, partials, lambda *move: variance * block.moved(*move))


def on_columns(formula: Callable[[Pairs], Block], pairs: Pairs, columns: Array | None) -> Block:
    """A formula of some of the columns, as a block of them all."""
    own = pairs.on(columns)
    block = formula(own)
    if columns is None and block.along is not None:
        return block

    def along(column: int, da: Any, db: Any) -> Any:
        places = [column] if columns is None else np.flatnonzero(columns == column)
        move = block.along or partial(_by_differences, formula, own)
        return move(places[0], da, db) if len(places) else 0.0

    return Block(block.value, block.partials, along)


def _by_differences(
    formula: Callable[[Pairs], Block], pairs: Pairs, column: int, da: Any, db: Any
) -> Array:
    A, B, same, _ = pairs
    reach = np.ptp(B[..., column]) or np.abs(B[..., column]).max() or 1.0
    step = 1e-6 * reach / max(np.abs(da).max(), np.abs(db).max(), 1e-300)
    unit = step * np.eye(A.shape[-1])[column]
    dA, dB = unit * da, unit * np.atleast_2d(db).mT
    ahead, behind = (formula(Pairs(A + way * dA, B + way * dB, same)).value for way in (1, -1))
    return (ahead - behind) / (2 * step)


def each_column(value: Any, pairs: Pairs) -> Array:
    """A parameter for each column, whether it has one entry or one for each."""
    return value if isinstance(value, np.ndarray) else np.full(pairs.A.shape[-1], value)
