"""The conformance check that every kernel must pass, ours and users' alike."""

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array
from gpevidence.checks.table import Table
from gpevidence.kernels.base import Kernel, check_is_kernel
from gpevidence.kernels.binding import Binding, KernelMap
from gpevidence.kernels.block import Pairs
from gpevidence.parameters import Layout

_ROWS = 40
_TRIALS = 6


def check_kernel(kernel: Kernel, X: ArrayLike | None = None, *, seed: int = 0) -> None:
    """Raise AssertionError, saying why, unless a kernel is a covariance with right gradients.

    It is tried at its given values and at others that a fit might start from. X defaults to
    random inputs, one of them repeated, in up to three columns or as many as the kernel names.
    """
    check_is_kernel(kernel, "kernel")
    rng = np.random.default_rng(seed)
    table = Table.of(_random_inputs(kernel, rng) if X is None else X)
    rows = table.values
    binding = Binding(kernel, table, rng.normal(size=len(rows)), 1.0)
    layout = Layout(binding.requests)
    kernel_at = KernelMap(binding, layout)
    for values in layout.draw_starts(_TRIALS, rng):
        _check_matrix(kernel_at(values), rows)
        _check_gradients(kernel_at, layout, values, rows, rng)


def _random_inputs(kernel: Kernel, rng: np.random.Generator) -> Array:
    nodes = list(kernel.walk())
    named = [c + 1 if c >= 0 else -c for n in nodes for c in n.columns or () if isinstance(c, int)]
    sizes = [
        np.shape(getattr(value, "value", value))[-1:]
        for node in nodes
        if node.columns is None
        for value in (getattr(node, key) for key in node.per_column_names)
    ]
    allowed = min([3, *(node.most_columns for node in nodes if node.columns is None)])
    width = max([*named, *(size[0] for size in sizes if size)], default=int(allowed))
    X = rng.uniform(-2, 3, (_ROWS, width))
    X[-1] = X[0]
    return X


def _require(holds: object, kernel: Kernel, fault: str) -> None:
    if not holds:
        raise AssertionError(f"{kernel} {fault}.")


def _check_matrix(kernel: Kernel, X: Array) -> None:
    K = kernel.block(Pairs(X, X, same=True)).value
    _require(K.shape == (len(X), len(X)), kernel, f"gives shape {K.shape} for {len(X)} rows")
    _require(np.isfinite(K).all(), kernel, "gives values that are not finite")
    slack = 1e-9 * np.abs(K).max()
    _require(np.abs(K - K.T).max() <= slack, kernel, "is not symmetric")
    lowest = np.linalg.eigvalsh(K)[0]
    _require(lowest >= -slack, kernel, f"is not positive definite: an eigenvalue is {lowest:.3g}")
    _require(
        np.abs(kernel.diagonal(X) - K.diagonal()).max() <= slack, kernel, "has a wrong diagonal"
    )
    half = len(X) // 2
    corner = kernel.block(Pairs(X[:half], X[half:])).value
    agrees = np.abs(corner - K[:half, half:]).max(initial=0) <= slack
    _require(agrees, kernel, "gives other values in a block than in the whole matrix")


def _check_gradients(
    kernel_at: KernelMap, layout: Layout, values: Array, X: Array, rng: np.random.Generator
) -> None:
    kernel, pairs = kernel_at(values), Pairs(X, X, same=True)
    block = kernel.block(pairs)
    W, v = rng.normal(size=block.value.shape), rng.normal(size=len(X))
    pulled, wanted = block.pullback(W), len(kernel_at.selection)
    _require(len(pulled) == wanted, kernel, f"gives {len(pulled)} derivatives, not {wanted}")
    pulled, pushed = pulled @ kernel_at.selection, block.pushforward(v) @ kernel_at.selection
    units = np.where(layout.positive, values, layout.span_high - layout.span_low)
    for slot in layout.slots:
        for entry in range(slot.where.start, slot.where.stop):
            step = 1e-7 * units[entry] * np.eye(layout.size)[entry]
            above, below = (kernel_at(values + way * step).block(pairs).value for way in (1, -1))
            slope = (above - below) / 2e-7
            slack = len(X) * (1e-5 * np.abs(slope).max() + 1e-7 * np.abs(block.value).max())
            errors = [
                abs(pulled[entry] * units[entry] - np.sum(W * slope)),
                np.abs(pushed[:, entry] * units[entry] - slope @ v).max(),
            ]
            _require(np.max(errors) <= slack, kernel, f"has a wrong derivative in {slot.name}")
