"""Arithmetic on the short contiguous rows of a small matrix, for compiled code.

LLVM vectorises a loop for long arrays, and leaves most of a short row to its scalar remainder.
These emit the vector instructions themselves, or straight-line code if the length is a constant,
and compile much sooner than the loops that they stand for.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gpevidence.numerics.compiled import Decorator

_NUMBER, _WIDTHS = ir.DoubleType(), (4, 2, 1)
_FAST = ("contract", "nsz", "reassoc")
_intrinsic: Decorator = intrinsic(prefer_literal=True)


def _lanes(width: int) -> Any:
    return _NUMBER if width == 1 else ir.VectorType(_NUMBER, width)


class _Rows:
    """Emits code on the arrays among a call's arguments. The last argument is their length."""

    def __init__(self, target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, self._length = builder, arguments[-1]
        self._constant = getattr(signature.args[-1], "literal_value", None)
        self._data = [
            target.make_array(kind)(target, builder, value).data
            for kind, value in zip(signature.args, arguments, strict=True)
            if isinstance(kind, types.Array)
        ]

    def pieces(self) -> Iterator[tuple[int, list[Any]]]:
        """Each piece's width, and a pointer to it in each array."""
        builder, length, number = self.builder, self._length, self._length.type

        def piece(index: Any, width: int) -> tuple[int, list[Any]]:
            kind = _lanes(width).as_pointer()
            return width, [builder.bitcast(builder.gep(data, [index]), kind) for data in self._data]

        if self._constant is not None:
            index = 0
            for width in _WIDTHS if self._constant >= _WIDTHS[0] else (1,):
                while index + width <= self._constant:
                    yield piece(number(index), width)
                    index += width
            return
        widest, *others = _WIDTHS
        whole = builder.and_(length, number(-widest))
        with cgutils.for_range_slice(builder, number(0), whole, number(widest)) as (index, _):
            yield piece(index, widest)
        for width in others:
            with builder.if_then(cgutils.is_true(builder, builder.and_(length, number(width)))):
                yield piece(builder.and_(length, number(-2 * width)), width)

    def load(self, pointer: Any) -> Any:
        return self.builder.load(pointer, align=8)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, pointer, align=8)

    def add_product(self, a: Any, b: Any, pointer: Any) -> None:
        product = self.builder.fmul(a, b, flags=_FAST)
        self.store(self.builder.fadd(self.load(pointer), product, flags=_FAST), pointer)


def _emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = emit(_Rows(target, builder, signature, arguments), *arguments)
        return target.get_dummy_value() if result is None else result

    return build


@_intrinsic
def clear(context: Any, x: Any, length: Any) -> Any:
    def emit(rows: _Rows, *unused: Any) -> None:
        for width, (x,) in rows.pieces():
            rows.store(_lanes(width)(None), x)

    return types.none(x, length), _emitting(emit)


@_intrinsic
def copy(context: Any, x: Any, y: Any, length: Any) -> Any:
    """x = y."""

    def emit(rows: _Rows, *unused: Any) -> None:
        for _, (x, y) in rows.pieces():
            rows.store(rows.load(y), x)

    return types.none(x, y, length), _emitting(emit)


@_intrinsic
def add(context: Any, x: Any, a: Any, y: Any, length: Any) -> Any:
    """x += a·y."""

    def emit(rows: _Rows, _: Any, a: Any, *unused: Any) -> None:
        for width, (x, y) in rows.pieces():
            each = a if width == 1 else _lanes(width)(None)
            for lane in range(width * (width > 1)):
                each = rows.builder.insert_element(each, a, cgutils.int32_t(lane))
            rows.add_product(each, rows.load(y), x)

    return types.none(x, types.float64, y, length), _emitting(emit)


@_intrinsic
def dot(context: Any, x: Any, y: Any, length: Any) -> Any:
    def emit(rows: _Rows, *unused: Any) -> Any:
        builder = rows.builder
        sums = {width: cgutils.alloca_once(builder, _lanes(width)) for width in _WIDTHS}
        for width, pointer in sums.items():
            rows.store(_lanes(width)(None), pointer)
        for width, (x, y) in rows.pieces():
            rows.add_product(rows.load(x), rows.load(y), sums[width])
        total = rows.load(sums.pop(1))
        for width, pointer in sums.items():
            for lane in range(width):
                part = builder.extract_element(rows.load(pointer), cgutils.int32_t(lane))
                total = builder.fadd(total, part, flags=_FAST)
        return total

    return types.float64(x, y, length), _emitting(emit)


@_intrinsic
def scratch(context: Any, work: Any, index: Any, length: Any) -> Any:
    """`work[index]` or, if the length is a constant, a matrix that can be kept in registers."""
    kind = types.Array(types.float64, 2, "C")

    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(length, types.IntegerLiteral):
            getitem = target.get_function(operator.getitem, kind(work, types.intp))
            return getitem(builder, arguments[:2])
        width, matrix = length.literal_value, target.make_array(kind)(target, builder)
        data = cgutils.alloca_once(builder, _NUMBER, size=width**2)
        shape, strides = (
            [cgutils.intp_t(n) for n in pair] for pair in ((width, width), (8 * width, 8))
        )
        populate_array(matrix, data, shape, strides, 8, meminfo=None)
        return matrix._getvalue()

    return kind(work, types.intp, length), build
