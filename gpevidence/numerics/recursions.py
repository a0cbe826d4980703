"""The Kalman filter, its adjoint and a tangent recursion, in Numba. `kalman.py` explains the terms.

Each runs on any pattern of nonzeros. A small pattern can also be compiled in, whereupon the loops
unroll and the state stays in registers, which is three to six times faster. `work` is scratch
space for the others.
"""

import math
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from typing import Any

from numba import types

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, given, helper, inline, written
from gpevidence.numerics.pattern import Pattern
from gpevidence.numerics.rows import add, clear, copy, dot, scratch

_PATTERN = types.UniTuple(types.Array(types.uint32, 1, "C", readonly=True), 7)


def _compile(function: Callable[..., Any], arguments: list[Any], variant: object) -> Any:
    # Variants are cached under their own names, since symbols from two processes could collide.
    function.__qualname__ += "_" + blake2b(repr(variant).encode(), digest_size=8).hexdigest()
    return compiled(*arguments, *written(3), allocates=False)(function)


@helper
def _at(steps: int, step: int) -> int:
    """An array that is the same at every step has only one."""
    return step if steps > 1 else 0


@inline
def _move(v: Array, old: Array, rows: Array, columns: Array, E: Array) -> None:
    """v += E·old."""
    for e in range(len(rows)):
        v[rows[e]] += E[e] * old[columns[e]]


@inline
def _transport(
    P: Array,
    D: Array,
    W: Array,
    x: Array,
    rows: Array,
    columns: Array,
    moving: Array,
    E: Array,
    d: int,
) -> None:
    """P += ADAᵀ − D, for A = I + E and a symmetric D. It needs only D's moving rows, and leaves
    those of DAᵀ there."""
    for a in range(len(moving)):
        clear(W[moving[a]], d)
    for e in range(len(rows)):
        add(W[rows[e]], E[e], D[columns[e]], d)
    clear(x, d)
    for a in range(len(moving)):
        for b in range(len(moving)):
            x[moving[b]] = W[moving[b], moving[a]]
        add(D[moving[a]], 1.0, x, d)
        add(P[moving[a]], 1.0, x, d)
    for e in range(len(rows)):
        add(P[rows[e]], E[e], D[columns[e]], d)
    for a in range(len(moving)):
        i = moving[a]
        for j in range(d if len(moving) < d else a):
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
        work: Array,
    ) -> tuple[float, float, float, float]:
        d = size if size else len(covariance)
        outputs = known_outputs if size else len(variances)
        rows, columns, moving, seen, restored, above, beside = known if size else pattern
        P, D, W = scratch(work, 0, d), scratch(work, 1, d), scratch(work, 2, d)
        h, Ph, x = scratch(work, 3, d)[0], scratch(work, 4, d)[0], scratch(work, 5, d)[0]
        mean = scratch(work, 6, d)[0]
        logdet, product, misfit, shares, most = 0.0, 1.0, 0.0, 0.0, 0.0
        for i in range(d):
            copy(P[i], covariance[i], d)
        for k in range(data.shape[2]):
            E = change[:, _at(change.shape[1], k)]
            for o in range(outputs):
                clear(Ph, d)
                share = 0.0
                for s in range(len(seen)):
                    h[s] = view[o, s, _at(view.shape[2], k)]
                    share += h[s] * h[s]
                    add(Ph, h[s], P[seen[s]], d)
                S = noise[o, _at(noise.shape[1], k)]
                for s in range(len(seen)):
                    S += h[s] * Ph[seen[s]]
                variances[o, k], precision = S, 1 / S
                shares, most = shares + share * precision, max(most, share * precision)
                if 1e-100 < product * S < 1e100:  # a logarithm would take longer than the step
                    product *= S
                elif math.inf != S:
                    logdet, product = logdet + math.log(product) + math.log(S), 1.0
                if len(kept_P):
                    for i in range(d):
                        kept_gains[k, o, i] = Ph[i] * precision
                        copy(x, P[i], d)
                        add(x, -Ph[i] * precision, Ph, d)
                        copy(kept_P[k, o, i], x, d)
                for c in range(len(m)):
                    v = data[c, o, k] if c < len(data) else 0.0
                    copy(mean, m[c], d)
                    for s in range(len(seen)):
                        v -= h[s] * mean[seen[s]]
                    innovations[c, o, k] = v
                    misfit += 0.0 if c else v * precision * v
                    add(mean, v * precision, Ph, d)
                    if len(kept_P):
                        copy(kept_m[k, o, c], mean, d)
                    if o == outputs - 1:
                        copy(x, mean, d)
                        _move(mean, x, rows, columns, E)
                        for i in range(d if c < len(drift) else 0):
                            mean[i] += drift[c, i, _at(drift.shape[2], k)]
                    copy(m[c], mean, d)

                # The move goes ahead of the step's last update, so as not to wait for 1/S.
                if o == outputs - 1:
                    for a in range(len(moving)):
                        copy(D[moving[a]], P[moving[a]], d)
                        D[moving[a], moving[a]] -= restored[moving[a]]
                    _transport(P, D, W, x, rows, columns, moving, E, d)
                    copy(x, Ph, d)
                    _move(Ph, x, rows, columns, E)
                    for e in range(len(above)):
                        P[above[e], beside[e]] += shocks[e, _at(shocks.shape[1], k)]
                for i in range(d):
                    add(P[i], -Ph[i] * precision, Ph, d)
        for i in range(d):
            copy(covariance[i], P[i], d)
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
        work: Array,
    ) -> None:
        d = size if size else len(information)
        outputs = known_outputs if size else len(variances)
        rows, columns, moving, seen, restored, above, beside = known if size else pattern
        N, NA, W = scratch(work, 0, d), scratch(work, 1, d), scratch(work, 2, d)
        h, u, x = scratch(work, 3, d)[0], scratch(work, 4, d)[0], scratch(work, 5, d)[0]
        own, after = scratch(work, 6, d)[0], scratch(work, 7, d)[0]
        clear(h, d)
        for i in range(d):
            copy(N[i], information[i], d)
        for k in range(variances.shape[1] - 1, -1, -1):
            now, last = _at(change.shape[1], k), P[k, outputs - 1]
            E, to_E, to_Q = (
                change[:, now],
                to_change[:, now],
                to_shocks[:, _at(to_shocks.shape[1], k)],
            )
            for e in range(len(above)):
                to_Q[e] -= 0.5 * N[above[e], beside[e]]
            for a in range(len(moving)):
                copy(NA[moving[a]], N[moving[a]], d)
            _transport(N, NA, W, x, columns, rows, moving, E, d)
            for e in range(len(rows)):
                i, j = rows[e], columns[e]
                to_E[e] += NA[i, j] * restored[j] - dot(NA[i], last[j], d)
            for c in range(len(r)):
                copy(after, r[c], d)
                for e in range(len(above)):
                    to_Q[e] += 0.5 * after[above[e]] * after[beside[e]]
                for i in range(d if c < len(to_drift) else 0):
                    to_drift[c, i, _at(to_drift.shape[2], k)] += after[i]
                copy(own, after, d)
                _move(own, after, columns, rows, E)
                for a in range(len(moving)):
                    i = moving[a]
                    x[i] = m[k, outputs - 1, c, i] + dot(last[i], own, d) - restored[i] * own[i]
                for e in range(len(rows)):
                    to_E[e] += after[rows[e]] * x[columns[e]]
                copy(r[c], own, d)
                if len(kept_N):
                    copy(kept_r[k, c], own, d)
            if len(kept_N):
                for i in range(d):
                    copy(kept_N[k, i], N[i], d)

            now = _at(view.shape[2], k)
            for earlier in range(outputs):
                o = outputs - 1 - earlier
                precision, gain, to_h = 1 / variances[o, k], gains[k, o], to_view[o, :, now]
                for s in range(len(seen)):
                    h[seen[s]] = view[o, s, now]
                for i in range(d):
                    x[i] = u[i] = dot(N[i], gain, d)
                precisions[o, k] = precision + dot(u, gain, d)
                for c in range(len(r)):
                    copy(own, r[c], d)
                    alpha[c, o, k] = pull = innovations[c, o, k] * precision - dot(gain, own, d)
                    add(x, pull, own, d)
                    for s in range(len(seen)):
                        to_h[s] += pull * m[k, o, c, seen[s]]
                        own[seen[s]] += pull * h[seen[s]]
                    copy(r[c], own, d)
                # N ← (I − hgᵀ)N(I − ghᵀ) + hhᵀ/S, a factor at a time: expanded, it would cancel.
                copy(own, u, d)
                for s in range(len(seen)):
                    i = seen[s]
                    to_h[s] += dot(P[k, o, i], x, d) - gain[i]
                    add(N[i], -h[i], u, d)
                    own[i] = dot(N[i], gain, d) - precision * h[i]
                for i in range(d):
                    add(N[i], -own[i], h, d)
        for i in range(d):
            copy(information[i], N[i], d)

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
        work: Array,
    ) -> None:
        d = size if size else len(change)
        f, df = scratch(work, 0, d)[0], scratch(work, 1, d)[0]
        old, d_old = scratch(work, 2, d)[0], scratch(work, 3, d)[0]
        copy(f, state[0], d)
        copy(df, state[1], d)
        for half_step in range(2 * len(alpha)):
            k = half_step >> 1
            if half_step & 1 == early:
                h, dh = view[_at(len(view), k)], d_view[_at(len(d_view), k)]
                out[k] += dh * f[0] + h * (df[0] + dh * alpha[k])
                f[0] += h * alpha[k]
                df[0] += dh * alpha[k]
                continue
            E, dE = change[:, :, _at(change.shape[2], k)], d_change[:, :, _at(d_change.shape[2], k)]
            copy(old, f, d)
            copy(d_old, df, d)
            for i in range(d):
                for j in range(d):
                    f[i] += E[i, j] * old[j]
                    df[i] += E[i, j] * d_old[j] + dE[i, j] * old[j]
        copy(state[0], f, d)
        copy(state[1], df, d)

    outputs = [*written(2), types.Array(types.float64, 1, "A")]
    return _compile(run_tangent, [*given(3, 3, 1, 1, 1), types.boolean, *outputs], size)
