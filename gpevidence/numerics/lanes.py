"""Eight numbers that Numba adds, multiplies and divides as one.

It finds such instructions by itself only for long loops, and a step of a recursion is a short one.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpevidence.checks import Array

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_TYPE = _Lanes("lanes")
register_model(_Lanes)(lambda manager, own: models.PrimitiveModel(manager, own, _VECTOR))


def aligned(*shape: int) -> Array:
    """An empty array with a last axis of lanes, none of which straddles two lines of the cache."""
    spare = np.empty(LANES * (math.prod(shape) + 1))
    first = -spare.ctypes.data // 8 % LANES
    return spare[first : first - LANES].reshape(*shape, LANES)


def _as_lanes(context: Any, array: Any) -> Any:
    """A contiguous array whose last axis is of the lanes, as one that has lanes for entries."""

    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old = target.make_array(array)(target, builder, arguments[0])
        new = target.make_array(signature.return_type)(target, builder)
        shape, strides = (unpack_tuple(builder, each)[:-1] for each in (old.shape, old.strides))
        data = builder.bitcast(old.data, new.data.type)
        target.populate_array(
            new, data=data, shape=shape, strides=strides, itemsize=8 * LANES, meminfo=None
        )
        return new._getvalue()

    if array.layout != "C" or array.dtype != types.float64:
        return None
    return types.Array(_TYPE, array.ndim - 1, "C", aligned=False)(array), build


def _in_every_lane(context: Any, number: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, arguments[0], ir.IntType(32)(lane))
        return lanes

    return _TYPE(types.float64), build


def _define(instruction: str, operation: Any) -> None:
    type_callable(operation)(lambda context: lambda a, b: _TYPE if a == b == _TYPE else None)
    lower_builtin(operation, _TYPE, _TYPE)(
        lambda target, builder, signature, both: getattr(builder, instruction)(*both)
    )


as_lanes: Any = intrinsic(_as_lanes)
in_every_lane: Any = intrinsic(_in_every_lane)
for _operation in (operator.add, operator.iadd):
    _define("fadd", _operation)
for _operation in (operator.mul, operator.imul):
    _define("fmul", _operation)
_define("fdiv", operator.truediv)
