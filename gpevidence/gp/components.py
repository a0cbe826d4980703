"""One term of a fit's kernel or mean, predicted alone."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpevidence.checks import Array, as_choice
from gpevidence.kernels import Kernel, Sum
from gpevidence.kernels.block import Pairs
from gpevidence.model.prediction import Prediction, finite
from gpevidence.numerics.linalg import matmul

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit

_MOST_PAIRS, _PAIRS_AT_ONCE, _FEWEST_AVERAGED = 2e7, 100_000, 16


class Centred(NamedTuple):
    """A component less its own average over the inputs, so that its level is in no doubt.

    With an approximate solver its variance is left as it is.
    """

    name: str


def _terms(fit: "GPFit") -> dict[str, int | None]:
    """Each name in the kernel, and the place in the sum of the term that it is in."""
    binding, is_sum = fit.model._binding, isinstance(fit.kernel, Sum)
    terms = enumerate(fit.kernel.parts if is_sum else [fit.kernel])
    nodes = ((node, place) for place, term in terms for node in term.walk())
    return {binding.label(n): p if is_sum else None for n, p in nodes if n.parameter_names}


def _is_inside_a_product(fit: "GPFit", name: str) -> bool:
    inner = (node for node in fit.kernel.walk() if isinstance(node, Sum) and node is not fit.kernel)
    leaves = (leaf for node in inner for leaf in node.walk() if leaf.parameter_names)
    return any(fit.model._binding.label(leaf) == name for leaf in leaves)


def predict_component(fit: "GPFit", X: Array, component: str | Centred) -> Prediction:
    name, centred = (component.name, True) if isinstance(component, Centred) else (component, False)
    functions, terms = [f.label for f in fit.model._structure.functions], _terms(fit)
    as_choice(name, "component", (*terms, *functions, "mean"))
    if name in terms and _is_inside_a_product(fit, name):
        raise ValueError(f"{name!r} is in a sum that is multiplied by a kernel. Multiply it out.")
    count = max(int(_MOST_PAIRS // len(fit._rows.y)), _FEWEST_AVERAGED)
    averaged = np.random.default_rng(0).permutation(len(X))[:count] if centred else None
    variance, basis = np.zeros(len(X)), np.zeros((len(X), len(fit._mean_root)))
    with np.errstate(all="ignore"):
        if name in functions:
            mean = fit._functions(X, name)
        elif name == "mean":
            basis = fit._trend.basis(X)
            mean = fit._trend.at(basis, fit._solution.correction)
        else:
            means, variance = _moments(fit, X, terms[name], averaged)
            mean, basis = means[:, 0], means[:, 1:]
        if centred:
            mean, basis = mean - mean[averaged].mean(), basis - basis[averaged].mean(axis=0)
        errors = matmul(basis, fit._mean_root)
    return Prediction(finite(mean), variance + np.vecdot(errors, errors), 0.0)


def _moments(
    fit: "GPFit", X: Array, place: int | None, averaged: Array | None
) -> tuple[Array, Array]:
    """With rows `averaged`, the variance is var f − 2 cov(f, f̄) + var f̄, for their average f̄."""
    if averaged is None or fit._solver.kind != "exact":
        return fit._predictor_of(place).moments(X)
    term = fit.kernel if place is None else fit.kernel.parts[place]
    with_rows, with_X = (_average(term, A, X[averaged]) for A in (fit._rows.X, X))
    B = np.column_stack([fit._targets, with_rows])
    means, variance = fit._solution.factor.predict(B, np.eye(B.shape[1]), place).moments(X)
    shared = with_X - means[:, -1]
    return means[:, :-1], (variance - 2 * shared + shared[averaged].mean()).clip(min=0)


def _average(kernel: Kernel, A: Array, B: Array) -> Array:
    """Of each row of k(A, B)."""
    strips = np.array_split(A, min(1 + len(A) * len(B) // _PAIRS_AT_ONCE, len(A)))
    return np.concatenate([kernel.block(Pairs(own, B, False)).value.mean(axis=1) for own in strips])
