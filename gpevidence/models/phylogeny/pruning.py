"""Felsenstein's pruning and its adjoint, in Numba.

The tree is binary. Tips come first, and node `tips + i` joins the two nodes in `joins[i]`; the
last is the root. A branch is numbered by the node below it, and given by the five `terms` of
`substitution.py`. Site patterns go through in blocks, and are the innermost loop: a node's partial
likelihoods are a run of `WIDTH` numbers for each of A, C, G and T.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, helper

WIDTH = 64
_C, _G, _T = WIDTH, 2 * WIDTH, 3 * WIDTH
_BIAS, _MANTISSA_BITS = 1023, 52
# The binary exponent given to a likelihood of zero, which must lose to any other.
_NEVER = -(2**40)
# Python hears Ctrl-C only between compiled calls.
_BRANCHES_AT_ONCE = 2**18


@helper
def _read(partial: Array, p: int) -> Any:
    return partial[p], partial[p + _C], partial[p + _G], partial[p + _T]


@helper
def _write(partial: Array, p: int, v: Any) -> None:
    partial[p], partial[p + _C], partial[p + _G], partial[p + _T] = v


@helper
def _five(terms: Array) -> Any:
    return terms[0], terms[1], terms[2], terms[3], terms[4]


@helper
def _times(u: Any, v: Any) -> Any:
    return u[0] * v[0], u[1] * v[1], u[2] * v[2], u[3] * v[3]


@helper
def _class_sums(u: Any, v: Any) -> Any:
    """u·v over the purines, and over the pyrimidines."""
    return u[0] * v[0] + u[2] * v[2], u[1] * v[1] + u[3] * v[3]


@helper
def _carried(t: Any, pi: Any, v: Any) -> Any:
    """P v."""
    purines, pyrimidines = _class_sums(pi, v)
    r, y = t[2] * purines + t[4] * pyrimidines, t[3] * pyrimidines + t[4] * purines
    return t[0] * v[0] + r, t[1] * v[1] + y, t[0] * v[2] + r, t[1] * v[3] + y


@helper
def _power_of_two(exponent: int) -> Any:
    return np.int64(max(exponent + _BIAS, 0) << _MANTISSA_BITS).view(np.float64)


def _turns(blocks: int, branches: int) -> Iterator[tuple[int, int]]:
    """Ranges of the blocks, each of which goes along so many branches."""
    step = 1 + _BRANCHES_AT_ONCE // branches
    return ((first, min(first + step, blocks)) for first in range(0, blocks, step))


@helper
def _set_tips(codes: Array, partials: Array) -> None:
    """Once for a block, whatever the number of rates and parameter vectors."""
    for tip in range(len(codes)):
        for base in range(4):
            for p in range(WIDTH):
                partials[tip, base * WIDTH + p] = (codes[tip, p] >> base) & 1


@helper
def _prune(
    joins: Array, terms: Array, pi: Any, partials: Array, site: Array, exponents: Array
) -> None:
    """Each pattern's likelihood at one rate, as site·2^exponents."""
    tips = len(joins) + 1
    for p in range(WIDTH):
        exponents[p] = 0
    for i in range(len(joins)):
        left, right, out = partials[joins[i, 0]], partials[joins[i, 1]], partials[tips + i]
        a, b = _five(terms[joins[i, 0]]), _five(terms[joins[i, 1]])
        for p in range(WIDTH):
            _write(
                out, p, _times(_carried(a, pi, _read(left, p)), _carried(b, pi, _read(right, p)))
            )
        if joins[i, 2]:  # scaling by a power of two needs no log, and rounds nothing
            for p in range(WIDTH):
                v = _read(out, p)
                bits = np.float64(v[0] + v[1] + v[2] + v[3]).view(np.int64) >> _MANTISSA_BITS
                scale = _power_of_two(_BIAS - bits)
                _write(out, p, _times(v, (scale, scale, scale, scale)))
                exponents[p] += bits - _BIAS if bits else _NEVER
    root = partials[-1]
    for p in range(WIDTH):
        purines, pyrimidines = _class_sums(pi, _read(root, p))
        site[p] = purines + pyrimidines


def site_likelihoods(codes: Array, joins: Array, terms: Array, frequencies: Array) -> Any:
    """For each parameter vector and pattern, the sum over rates, as a number and a power of two.

    `codes` has shape (blocks, tips, WIDTH), and `terms` (vectors, rates, branches, 5).
    """
    vectors, rates, branches, _ = terms.shape
    sums = np.zeros((vectors, len(codes), WIDTH))
    powers = np.full((vectors, len(codes), WIDTH), 4 * _NEVER * branches)
    partials = np.empty((branches + 1, 4 * WIDTH))
    site, exponents = np.empty(WIDTH), np.empty(WIDTH, np.int64)
    given = codes, joins, terms, frequencies
    for turn in _turns(len(codes), vectors * rates * branches):
        _add_likelihoods(turn, *given, sums, powers, partials, site, exponents)
    return sums, powers


@compiled()
def _add_likelihoods(
    turn: tuple[int, int], codes: Array, joins: Array, terms: Array, frequencies: Array,
    sums: Array, powers: Array, partials: Array, site: Array, exponents: Array,
) -> None:  # fmt: skip
    vectors, rates, _, _ = terms.shape
    for block in range(turn[0], turn[1]):
        _set_tips(codes[block], partials)
        for row in range(vectors):
            f, total, power = frequencies[row], sums[row, block], powers[row, block]
            for rate in range(rates):
                _prune(joins, terms[row, rate], (f[0], f[1], f[2], f[3]), partials, site, exponents)
                for p in range(WIDTH):
                    most = max(power[p], exponents[p])
                    total[p] *= _power_of_two(power[p] - most)
                    total[p] += site[p] * _power_of_two(exponents[p] - most)
                    power[p] = most


@helper
def _descend(
    own: Any, other: Any, pi: Any, partial: Array, sibling: Array, above: Array, shares: Array,
    below: Array, slopes: Array,
) -> None:  # fmt: skip
    """Go down one branch. `above` is the parent's probability of all that is not under it.

    With u that times the sibling's message, the likelihood is uᵀPv. Its log's slopes, in the five
    terms and in the frequencies as they stand in P, are free of any scale that u and v have.
    """
    for p in range(WIDTH):
        u, v = _times(_read(above, p), _carried(other, pi, _read(sibling, p))), _read(partial, p)
        purines, pyrimidines = _class_sums(u, _carried(own, pi, v))
        scale = shares[p] / max(purines + pyrimidines, 1e-300)
        u = _times(u, (scale, scale, scale, scale))
        from_r, from_y = u[0] + u[2], u[1] + u[3]
        r, y = own[2] * from_r + own[4] * from_y, own[3] * from_y + own[4] * from_r
        stays, moves = _times(u, (own[0], own[1], own[0], own[1])), _times(pi, (r, y, r, y))
        _write(
            below,
            p,
            (stays[0] + moves[0], stays[1] + moves[1], stays[2] + moves[2], stays[3] + moves[3]),
        )
        (same_r, same_y), (to_r, to_y) = _class_sums(u, v), _class_sums(pi, v)
        _write(slopes, p, _times(v, (r, y, r, y)))
        _write(slopes, p + 4 * WIDTH, (same_r, same_y, from_r * to_r, from_y * to_y))
        slopes[p + 8 * WIDTH] = from_r * to_y + from_y * to_r


@helper
def _add_slopes(out: Array, t: Any, slopes: Array) -> None:
    for p in range(WIDTH):
        s = _read(slopes, p + 4 * WIDTH)
        out[p] += (
            t[0] * s[0] + t[1] * s[1] + t[2] * s[2] + t[3] * s[3] + t[4] * slopes[p + 8 * WIDTH]
        )


def site_scores(
    codes: Array, joins: Array, terms: Array, f: Array, changes: Array, sums: Array, powers: Array
) -> Array:
    """The slopes of each pattern's log likelihood, with shape (slopes, blocks, WIDTH).

    `changes` has slopes of `terms` along its first axis: in the branch's own length, and then in
    what all branches share, ending with the frequencies if they are wanted. The result has a row
    for each branch, and then one for each of those.
    """
    rates, branches, _ = terms.shape
    scores = np.zeros((branches + len(changes) - 1, len(codes), WIDTH))
    nodes, runs = np.empty((2, branches + 1, 4 * WIDTH)), np.empty((4, 9 * WIDTH))
    given = codes, joins, terms, f, changes, sums, powers
    for turn in _turns(len(codes), len(changes) * rates * branches):
        _add_scores(turn, *given, scores, nodes, runs, np.empty(WIDTH, np.int64))
    return scores


@compiled()
def _add_scores(
    turn: tuple[int, int], codes: Array, joins: Array, terms: Array, f: Array, changes: Array,
    sums: Array, powers: Array, scores: Array, nodes: Array, runs: Array, exponents: Array,
) -> None:  # fmt: skip
    rates, branches, _ = terms.shape
    tips, pi, shared = len(joins) + 1, (f[0], f[1], f[2], f[3]), len(changes) - 1
    partials, outside = nodes[0], nodes[1]
    site, shares, slopes, direct = runs[0], runs[1], runs[2], runs[3]
    for block in range(turn[0], turn[1]):
        _set_tips(codes[block], partials)
        for p in range(4 * WIDTH):
            direct[p] = 0
        for rate in range(rates):
            _prune(joins, terms[rate], pi, partials, site, exponents)
            for p in range(WIDTH):
                weight = _power_of_two(exponents[p] - powers[block, p]) / sums[block, p]
                shares[p] = weight * site[p]
                _write(outside[branches], p, pi)
                for base in range(4):
                    direct[base * WIDTH + p] += weight * partials[branches, base * WIDTH + p]
            for step in range(branches - 1, -1, -1):
                i, side = step // 2, step % 2
                node, sibling = joins[i, side], joins[i, 1 - side]
                _descend(
                    _five(terms[rate, node]), _five(terms[rate, sibling]), pi, partials[node],
                    partials[sibling], outside[tips + i], shares, outside[node], slopes,
                )  # fmt: skip
                for k in range(shared + 1):
                    row = branches + k - 1 if k else node
                    _add_slopes(scores[row, block], _five(changes[k, rate, node]), slopes)
                for p in range(4 * WIDTH):
                    direct[p] += slopes[p]
        for base in range(4 if shared >= 4 else 0):
            for p in range(WIDTH):
                scores[base - 4, block, p] += direct[base * WIDTH + p]
