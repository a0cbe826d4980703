"""The Kalman filter, its adjoint and a tangent recursion, in Numba. `kalman.py` explains the terms.

Each runs on any pattern of nonzeros. A small pattern can also be compiled in, whereupon the loops
unroll and the state stays in registers, which is three to six times faster.
"""

from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, given, inline, written
from gpevidence.numerics.pattern import MOST_UNROLLED, Pattern

_PATTERN = types.UniTuple(types.Array(types.uint32, 1, "C", readonly=True), 6)


def _compile(function: Callable[..., None], arguments: list[Any], variant: object = ()) -> Any:
    # Variants are cached under their own names, since symbols from two processes could collide.
    function.__qualname__ += "_" + blake2b(repr(variant).encode(), digest_size=8).hexdigest()
    return compiled(*arguments)(function)


def _stack_memory(context: Any) -> Any:
    def build(target: Any, builder: Any, *unused: Any) -> Any:
        number = target.get_data_type(types.float64)
        return cgutils.alloca_once(builder, number, size=MOST_UNROLLED**2)

    return types.CPointer(types.float64)(), build


_stack: Any = intrinsic(_stack_memory)


@inline
def _scratch(on_stack: int, shape: Any) -> Array:
    return carray(_stack(), shape) if on_stack else np.empty(shape)


@inline
def _at(array: Array, step: int) -> int:
    """An array that is the same at every step has only one."""
    return min(step, array.shape[-1] - 1)


@inline
def _copy(target: Array, source: Array, d: int) -> None:
    for i in range(d):
        for j in range(d):
            target[i, j] = source[i, j]


@inline
def _add_product(out: Array, rows: Array, columns: Array, E: Array, k: int, X: Array) -> None:
    """out += E·X. One order of the loops unrolls, and the other vectorises."""
    if len(X) <= MOST_UNROLLED:
        for j in range(len(X)):
            for e in range(len(rows)):
                out[rows[e], j] += E[e, k] * X[columns[e], j]
    else:
        for e in range(len(rows)):
            i, source, entry = rows[e], columns[e], E[e, k]
            for j in range(len(X)):
                out[i, j] += entry * X[source, j]


@inline
def _move(v: Array, spare: Array, rows: Array, columns: Array, E: Array, k: int, d: int) -> None:
    """v += E·v."""
    for i in range(d):
        spare[i] = v[i]
    for e in range(len(rows)):
        v[rows[e]] += E[e, k] * spare[columns[e]]


@inline
def _transport(
    P: Array, D: Array, W: Array, rows: Array, columns: Array, E: Array, k: int, d: int
) -> None:
    """P += ADAᵀ − D, for A = I + E and a symmetric D, which is left holding DAᵀ."""
    for i in range(d):
        for j in range(d):
            W[i, j] = 0
    _add_product(W, rows, columns, E, k, D)
    for i in range(d):
        for j in range(d):
            D[i, j] += W[j, i]
            P[i, j] += W[j, i]
    _add_product(P, rows, columns, E, k, D)
    for i in range(d):
        for j in range(i):
            P[j, i] = P[i, j]


@cache
def forward(fixed: Pattern) -> Any:
    """The filter, with this pattern compiled in unless it is empty."""
    size, known_outputs, known = fixed.size, fixed.outputs, fixed.arrays

    def run_filter(
        pattern: tuple[Array, ...],
        change: Array,
        shocks: Array,
        drift: Array,
        view: Array,
        noise: Array,
        data: Array,
        m: Array,
        covariance: Array,
        innovations: Array,
        variances: Array,
        kept_m: Array,
        kept_P: Array,
        kept_gains: Array,
    ) -> None:
        d = size if size else len(covariance)
        rows, columns, seen, restored, shock_rows, shock_columns = known if size else pattern
        outputs = known_outputs if size else len(variances)
        P, D, W = _scratch(size, (d, d)), _scratch(size, (d, d)), _scratch(size, (d, d))
        h, Ph = _scratch(size, len(seen)), _scratch(size, d)
        mean, x = _scratch(size, d), _scratch(size, d)
        _copy(P, covariance, d)
        for k in range(data.shape[2]):
            for o in range(outputs):
                for s in range(len(seen)):
                    h[s] = view[o, s, _at(view, k)]
                for i in range(d):
                    Ph[i] = 0
                    for s in range(len(seen)):
                        Ph[i] += P[i, seen[s]] * h[s]
                S = noise[o, _at(noise, k)]
                for s in range(len(seen)):
                    S += h[s] * Ph[seen[s]]
                variances[o, k], precision = S, 1 / S
                for c in range(len(m)):
                    v = data[c, o, k] if c < len(data) else 0.0
                    for s in range(len(seen)):
                        v -= h[s] * m[c, seen[s]]
                    innovations[c, o, k] = v
                if len(kept_P):
                    for i in range(d):
                        kept_gains[k, o, i] = Ph[i] * precision
                        for j in range(d):
                            kept_P[k, o, i, j] = P[i, j] - Ph[i] * Ph[j] * precision
                    for c in range(len(m)):
                        for i in range(d):
                            kept_m[k, o, c, i] = m[c, i] + Ph[i] * precision * innovations[c, o, k]

                # The move goes ahead of the step's last update, so as not to wait for 1/S.
                moves, now = o == outputs - 1, _at(change, k)
                if moves:
                    _copy(D, P, d)
                    for i in range(d):
                        D[i, i] -= restored[i]
                    _transport(P, D, W, rows, columns, change, now, d)
                    _move(Ph, x, rows, columns, change, now, d)
                    for e in range(len(shock_rows)):
                        P[shock_rows[e], shock_columns[e]] += shocks[e, _at(shocks, k)]
                for i in range(d):
                    for j in range(d):
                        P[i, j] -= Ph[i] * Ph[j] * precision
                for c in range(len(m)):
                    for i in range(d):
                        mean[i] = m[c, i]
                    if moves:
                        _move(mean, x, rows, columns, change, now, d)
                    if moves and c < len(drift):
                        for i in range(d):
                            mean[i] += drift[c, i, _at(drift, k)]
                    for i in range(d):
                        m[c, i] = mean[i] + Ph[i] * precision * innovations[c, o, k]
        _copy(covariance, P, d)

    return _compile(
        run_filter, [_PATTERN, *given(2, 2, 3, 3, 2, 3), *written(2, 2, 3, 2, 4, 4, 3)], fixed
    )


@cache
def backward(fixed: Pattern) -> Any:
    """The smoother of Bryson and Frazier, which is also the filter's adjoint.

    The log likelihood's slope in a predicted mean is r, and in its covariance ½(rrᵀ − N).
    """
    size, known_outputs, known = fixed.size, fixed.outputs, fixed.arrays

    def run_smoother(
        pattern: tuple[Array, ...],
        change: Array,
        view: Array,
        innovations: Array,
        variances: Array,
        m: Array,
        P: Array,
        gains: Array,
        r: Array,
        information: Array,
        alpha: Array,
        precisions: Array,
        to_change: Array,
        to_shocks: Array,
        to_drift: Array,
        to_view: Array,
        kept_r: Array,
        kept_N: Array,
    ) -> None:
        d = size if size else len(information)
        rows, columns, seen, restored, shock_rows, shock_columns = known if size else pattern
        outputs = known_outputs if size else len(variances)
        N, NA, W = _scratch(size, (d, d)), _scratch(size, (d, d)), _scratch(size, (d, d))
        D, pull = _scratch(size, (d, d)), _scratch(size, len(rows))
        before, x, u = _scratch(size, d), _scratch(size, d), _scratch(size, d)
        last = outputs - 1
        _copy(N, information, d)
        for k in range(variances.shape[1] - 1, -1, -1):
            now = _at(to_shocks, k)
            for e in range(len(shock_rows)):
                to_shocks[e, now] -= 0.5 * N[shock_rows[e], shock_columns[e]]
            for c in range(len(r)):
                for e in range(len(shock_rows)):
                    to_shocks[e, now] += 0.5 * r[c, shock_rows[e]] * r[c, shock_columns[e]]
            for c in range(len(to_drift)):
                for i in range(d):
                    to_drift[c, i, _at(to_drift, k)] += r[c, i]

            now = _at(change, k)
            for i in range(d):
                for j in range(d):
                    D[i, j] = P[k, last, i, j]
                D[i, i] -= restored[i]
            _copy(NA, N, d)
            _transport(N, NA, W, columns, rows, change, now, d)
            for e in range(len(rows)):
                pull[e] = 0
            for j in range(d):
                for e in range(len(rows)):
                    pull[e] -= NA[rows[e], j] * D[columns[e], j]
            for c in range(len(r)):
                for i in range(d):
                    before[i] = r[c, i]
                _move(before, x, columns, rows, change, now, d)
                for i in range(d):
                    total = m[k, last, c, i]
                    for j in range(d):
                        total += D[i, j] * before[j]
                    x[i] = total
                for e in range(len(rows)):
                    pull[e] += r[c, rows[e]] * x[columns[e]]
                for i in range(d):
                    r[c, i] = before[i]
            for e in range(len(rows)):
                to_change[e, now] += pull[e]
            if len(kept_N):
                _copy(kept_N[k], N, d)
                for c in range(len(r)):
                    for i in range(d):
                        kept_r[k, c, i] = r[c, i]

            now = _at(view, k)
            for o in range(last, -1, -1):
                precision = own = 1 / variances[o, k]
                for i in range(d):
                    total = 0.0
                    for j in range(d):
                        total += N[i, j] * gains[k, o, j]
                    x[i] = u[i] = total
                    precision += total * gains[k, o, i]
                precisions[o, k] = precision
                for c in range(len(r)):
                    a = innovations[c, o, k] * own
                    for i in range(d):
                        a -= gains[k, o, i] * r[c, i]
                    alpha[c, o, k] = a
                    for i in range(d):
                        x[i] += a * r[c, i]
                    for s in range(len(seen)):
                        to_view[o, s, now] += a * m[k, o, c, seen[s]]
                        r[c, seen[s]] += a * view[o, s, now]
                for s in range(len(seen)):
                    total = -gains[k, o, seen[s]]
                    for j in range(d):
                        total += P[k, o, seen[s], j] * x[j]
                    to_view[o, s, now] += total
                # N ← (I − hgᵀ)N(I − ghᵀ) + hhᵀ/S, a factor at a time: expanded, it would cancel.
                for s in range(len(seen)):
                    for j in range(d):
                        N[seen[s], j] -= view[o, s, now] * u[j]
                for s in range(len(seen)):
                    total = -own * view[o, s, now]
                    for j in range(d):
                        total += N[seen[s], j] * gains[k, o, j]
                    u[seen[s]] = total
                for s in range(len(seen)):
                    for j in range(d):
                        N[j, seen[s]] -= view[o, s, now] * u[j]
        _copy(information, N, d)

    arguments = [_PATTERN, *given(2, 3), *written(3, 2, 4, 4, 3, 2, 2, 3, 2, 2, 2, 3, 3)]
    return _compile(run_smoother, [*arguments, *written(3, 3)], fixed)


@cache
def tangent(size: int) -> Any:
    """For one term of K, the derivative of its lower triangle (with half the diagonal) times α.

    The state is Σⱼ A…A hⱼαⱼ over the steps so far, and its derivative. With the steps reversed and
    each transition transposed and `early`, it gives the upper triangle.
    """

    def run_tangent(
        change: Array,
        d_change: Array,
        view: Array,
        d_view: Array,
        alpha: Array,
        early: bool,
        state: Array,
        out: Array,
    ) -> None:
        d = size if size else len(change)
        f, moved = _scratch(size, (2, d)), _scratch(size, (2, d))
        for i in range(d):
            f[0, i], f[1, i] = state[0, i], state[1, i]
        for half_step in range(2 * len(alpha)):
            k = half_step // 2
            if half_step % 2 == early:
                h, dh = view[_at(view, k)], d_view[_at(d_view, k)]
                out[k] += dh * f[0, 0] + h * (f[1, 0] + dh * alpha[k])
                f[0, 0] += h * alpha[k]
                f[1, 0] += dh * alpha[k]
                continue
            for i in range(d):
                value, slope = f[0, i], f[1, i]
                for j in range(d):
                    entry = change[i, j, _at(change, k)]
                    value += entry * f[0, j]
                    slope += entry * f[1, j] + d_change[i, j, _at(d_change, k)] * f[0, j]
                moved[0, i], moved[1, i] = value, slope
            for i in range(d):
                f[0, i], f[1, i] = moved[0, i], moved[1, i]
        for i in range(d):
            state[0, i], state[1, i] = f[0, i], f[1, i]

    outputs = [*written(2), types.Array(types.float64, 1, "A")]
    return _compile(run_tangent, [*given(3, 3, 1, 1, 1), types.boolean, *outputs], size)
