"""One term of a fit's kernel or mean, predicted alone."""

from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks import Array, as_choice
from gpevidence.kernels import Sum
from gpevidence.model.prediction import Prediction, finite
from gpevidence.numerics.linalg import matmul

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit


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


def predict_component(fit: "GPFit", X: Array, name: str) -> Prediction:
    functions, terms = [f.label for f in fit.model._structure.functions], _terms(fit)
    as_choice(name, "component", (*terms, *functions, "mean"))
    if name in terms and _is_inside_a_product(fit, name):
        raise ValueError(f"{name!r} is in a sum that is multiplied by a kernel. Multiply it out.")
    with np.errstate(all="ignore"):
        if name in functions:
            return Prediction(fit._functions(X, name), np.zeros(len(X)), 0.0)
        if name == "mean":
            basis = fit._trend.basis(X)
            mean, variance = fit._trend.at(basis, fit._solution.correction), np.zeros(len(X))
        else:
            means, variance = fit._predictor_of(terms[name]).moments(X)
            mean, basis = means[:, 0], means[:, 1:]
        errors = matmul(basis, fit._mean_root)
    return Prediction(finite(mean), variance + np.vecdot(errors, errors), 0.0)
