"""The Kalman filter, its adjoint and a tangent recursion, in Numba. `kalman.py` explains the terms.

Each runs on any pattern of nonzeros. A small pattern can also be compiled in, whereupon the loops
unroll and the state stays in registers, which is three to six times faster.
"""

import math
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, given, helper, inline, written
from gpevidence.numerics.pattern import MOST_UNROLLED, Pattern

_PATTERN = types.UniTuple(types.Array(types.uint32, 1, "C", readonly=True), 7)


def _compile(function: Callable[..., Any], arguments: list[Any], variant: object) -> Any:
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
    return carray(_stack(), shape) if on_stack else np.zeros(shape)


@helper
def _width(d: int) -> int:
    """Rows are padded with zeros, as a vectorised loop leaves its remainder to slow scalar code."""
    return d if d <= MOST_UNROLLED else (d + 15) // 16 * 16


@helper
def _at(steps: int, step: int) -> int:
    """An array that is the same at every step has only one."""
    return step if steps > 1 else 0


@helper
def _copy(target: Array, source: Array, d: int) -> None:
    for i in range(d):
        for j in range(d):
            target[i, j] = source[i, j]


@helper
def _dot(M: Array, row: int, v: Array, length: int) -> float:
    total = 0.0
    for j in range(length):
        total += M[row, j] * v[j]
    return total


@inline
def _add_product(
    out: Array, rows: Array, columns: Array, E: Array, k: int, X: Array, size: int
) -> None:
    """out += E·X. One order of the loops unrolls for a known size, and the other vectorises."""
    if size:
        for j in range(size):
            for e in range(len(rows)):
                out[rows[e], j] += E[e, k] * X[columns[e], j]
    else:
        for e in range(len(rows)):
            i, source, entry = rows[e], columns[e], E[e, k]
            for j in range(X.shape[1]):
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
    P: Array,
    D: Array,
    W: Array,
    rows: Array,
    columns: Array,
    moving: Array,
    E: Array,
    k: int,
    size: int,
) -> None:
    """P += ADAᵀ − D, for A = I + E and a symmetric D. It needs only D's moving rows, and leaves
    those of DAᵀ there."""
    d, count = len(P), len(moving)
    for a in range(count):
        for j in range(W.shape[1]):
            W[moving[a], j] = 0
    _add_product(W, rows, columns, E, k, D, size)
    for a in range(count):
        for b in range(count):
            i, j = moving[a], moving[b]
            D[i, j] += W[j, i]
            P[i, j] += W[j, i]
    _add_product(P, rows, columns, E, k, D, size)
    for a in range(count):
        for j in range(d if count < d else a):
            P[j, moving[a]] = P[moving[a], j]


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
    ) -> tuple[float, float, float, float]:
        d = size if size else len(covariance)
        rows, columns, moving, seen, restored, above, beside = known if size else pattern
        outputs, w = known_outputs if size else len(variances), _width(d)
        P, D, W = _scratch(size, (d, w)), _scratch(size, (d, w)), _scratch(size, (d, w))
        h, Ph = _scratch(size, d), _scratch(size, w)
        logdet, product, misfit, shares, most = 0.0, 1.0, 0.0, 0.0, 0.0
        mean, x = _scratch(size, d), _scratch(size, d)
        _copy(P, covariance, d)
        for k in range(data.shape[2]):
            for o in range(outputs):
                S, share = noise[o, _at(noise.shape[1], k)], 0.0
                for j in range(w):
                    Ph[j] = 0
                for s in range(len(seen)):
                    h[s] = entry = view[o, s, _at(view.shape[2], k)]
                    share, row = share + entry * entry, seen[s]
                    for j in range(w):
                        Ph[j] += P[row, j] * entry
                for s in range(len(seen)):
                    S += h[s] * Ph[seen[s]]
                variances[o, k], precision = S, 1 / S
                shares, most = shares + share * precision, max(most, share * precision)
                if 1e-100 < product * S < 1e100:  # a logarithm would take longer than the step
                    product *= S
                elif math.inf != S:
                    logdet, product = logdet + math.log(product) + math.log(S), 1.0
                for c in range(len(m)):
                    v = data[c, o, k] if c < len(data) else 0.0
                    for s in range(len(seen)):
                        v -= h[s] * m[c, seen[s]]
                    innovations[c, o, k] = v
                    misfit += 0.0 if c else v * precision * v
                if len(kept_P):
                    for i in range(d):
                        kept_gains[k, o, i] = gain = Ph[i] * precision
                        for j in range(d):
                            kept_P[k, o, i, j] = P[i, j] - gain * Ph[j]
                    for c in range(len(m)):
                        for i in range(d):
                            kept_m[k, o, c, i] = m[c, i] + Ph[i] * precision * innovations[c, o, k]

                # The move goes ahead of the step's last update, so as not to wait for 1/S.
                moves, now = o == outputs - 1, _at(change.shape[1], k)
                if moves:
                    for a in range(len(moving)):
                        row = moving[a]
                        for j in range(w):
                            D[row, j] = P[row, j]
                        D[row, row] -= restored[row]
                    _transport(P, D, W, rows, columns, moving, change, now, size)
                    _move(Ph, x, rows, columns, change, now, d)
                    for e in range(len(above)):
                        P[above[e], beside[e]] += shocks[e, _at(shocks.shape[1], k)]
                for i in range(d):
                    gain = Ph[i] * precision
                    for j in range(w):
                        P[i, j] -= gain * Ph[j]
                for c in range(len(m)):
                    for i in range(d):
                        mean[i] = m[c, i]
                    if moves:
                        _move(mean, x, rows, columns, change, now, d)
                    if moves and c < len(drift):
                        for i in range(d):
                            mean[i] += drift[c, i, _at(drift.shape[2], k)]
                    for i in range(d):
                        m[c, i] = mean[i] + Ph[i] * precision * innovations[c, o, k]
        _copy(covariance, P, d)
        return logdet + math.log(product), misfit, shares, most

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
        rows, columns, moving, seen, restored, above, beside = known if size else pattern
        outputs, w = known_outputs if size else len(variances), _width(d)
        N, NA, W = _scratch(size, (d, w)), _scratch(size, (d, w)), _scratch(size, (d, w))
        D, pull = _scratch(size, (d, w)), _scratch(size, len(rows))
        before, x, u = _scratch(size, w), _scratch(size, w), _scratch(size, w)
        h, gain = _scratch(size, w), _scratch(size, w)
        for j in range(w):
            h[j] = 0
        last = outputs - 1
        _copy(N, information, d)
        for k in range(variances.shape[1] - 1, -1, -1):
            now = _at(to_shocks.shape[1], k)
            for e in range(len(above)):
                to_shocks[e, now] -= 0.5 * N[above[e], beside[e]]
            for c in range(len(r)):
                for e in range(len(above)):
                    to_shocks[e, now] += 0.5 * r[c, above[e]] * r[c, beside[e]]
            for c in range(len(to_drift)):
                for i in range(d):
                    to_drift[c, i, _at(to_drift.shape[2], k)] += r[c, i]

            now = _at(change.shape[1], k)
            for a in range(len(moving)):
                row = moving[a]
                for j in range(d):
                    D[row, j], NA[row, j] = P[k, last, row, j], N[row, j]
                D[row, row] -= restored[row]
            _transport(N, NA, W, columns, rows, moving, change, now, size)
            for e in range(len(rows)):
                pull[e] = -_dot(NA, rows[e], D[columns[e]], w)
            for c in range(len(r)):
                for i in range(d):
                    before[i] = r[c, i]
                _move(before, x, columns, rows, change, now, d)
                for a in range(len(moving)):
                    x[moving[a]] = m[k, last, c, moving[a]] + _dot(D, moving[a], before, w)
                for e in range(len(rows)):
                    pull[e] += r[c, rows[e]] * x[columns[e]]
                for i in range(d):
                    r[c, i] = before[i]
            for e in range(len(rows)):
                to_change[e, now] += pull[e]
            if len(kept_N):
                for i in range(d):
                    for j in range(d):
                        kept_N[k, i, j] = N[i, j]
                for c in range(len(r)):
                    for i in range(d):
                        kept_r[k, c, i] = r[c, i]

            now = _at(view.shape[2], k)
            for o in range(last, -1, -1):
                precision = own = 1 / variances[o, k]
                for s in range(len(seen)):
                    h[seen[s]] = view[o, s, now]
                for i in range(d):
                    gain[i] = gains[k, o, i]
                for i in range(d):
                    x[i] = u[i] = _dot(N, i, gain, w)
                    precision += u[i] * gain[i]
                precisions[o, k] = precision
                for c in range(len(r)):
                    solved = innovations[c, o, k] * own
                    for i in range(d):
                        solved -= gain[i] * r[c, i]
                    alpha[c, o, k] = solved
                    for i in range(d):
                        x[i] += solved * r[c, i]
                    for s in range(len(seen)):
                        to_view[o, s, now] += solved * m[k, o, c, seen[s]]
                        r[c, seen[s]] += solved * h[seen[s]]
                # N ← (I − hgᵀ)N(I − ghᵀ) + hhᵀ/S, a factor at a time: expanded, it would cancel.
                for i in range(d):
                    before[i] = u[i]
                for s in range(len(seen)):
                    row, entry, total = seen[s], h[seen[s]], -gain[seen[s]]
                    for j in range(d):
                        total += P[k, o, row, j] * x[j]
                    to_view[o, s, now] += total
                    for j in range(w):
                        N[row, j] -= entry * u[j]
                    before[row] = _dot(N, row, gain, w) - own * entry
                for i in range(d):
                    entry = before[i]
                    for j in range(w):
                        N[i, j] -= entry * h[j]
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
                h, dh = view[_at(len(view), k)], d_view[_at(len(d_view), k)]
                out[k] += dh * f[0, 0] + h * (f[1, 0] + dh * alpha[k])
                f[0, 0] += h * alpha[k]
                f[1, 0] += dh * alpha[k]
                continue
            for i in range(d):
                value, slope = f[0, i], f[1, i]
                for j in range(d):
                    entry = change[i, j, _at(change.shape[2], k)]
                    value += entry * f[0, j]
                    slope += entry * f[1, j] + d_change[i, j, _at(d_change.shape[2], k)] * f[0, j]
                moved[0, i], moved[1, i] = value, slope
            for i in range(d):
                f[0, i], f[1, i] = moved[0, i], moved[1, i]
        for i in range(d):
            state[0, i], state[1, i] = f[0, i], f[1, i]

    outputs = [*written(2), types.Array(types.float64, 1, "A")]
    return _compile(run_tangent, [*given(3, 3, 1, 1, 1), types.boolean, *outputs], size)
