"""The seam between a Gaussian process and its linear algebra. K includes the noise throughout."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.kernels import Kernel
from gpevidence.numerics.linalg import matmul, square_root

EPSILON = float(np.finfo(np.float64).eps)
JITTERS = (0.0, *(10.0**power for power in range(-15, -3)))


def not_positive_definite(kernel: Kernel) -> NumericalError:
    return NumericalError(
        f"The covariance matrix is not positive definite, even with jitter, at {kernel}. "
        "Try other values, or check a kernel of your own with check_kernel."
    )


class Gradient(NamedTuple):
    """Derivatives of −½(logdet + tr RᵀK⁻¹R) − penalty.

    Attributes:
        alpha: K⁻¹r, where r is R's first column.
        kernel: In each of the kernel's partials.
        noise: In each row's noise variance.
        directions: ∂K/∂θ·alpha for each partial, as columns. They give the curvature, and are
            None unless asked for and on offer.
    """

    alpha: Array
    kernel: Array
    noise: Array
    directions: Array | None = None


class Predictor(ABC):
    """The latent function at new inputs, given columns B of values at the training inputs."""

    @abstractmethod
    def means(self, X: Array) -> Array:
        """K(X, training) K⁻¹ B."""

    @abstractmethod
    def moments(self, X: Array) -> tuple[Array, Array]:
        """`means`, and the variance at each row."""

    @abstractmethod
    def covariance(self, X: Array) -> Array: ...

    def deviations(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Rows drawn from N(0, covariance)."""
        root = square_root(self.covariance(X))
        return matmul(rng.standard_normal((count, root.shape[1])), root.T)


class Linearisable(ABC):
    """K, factorised at one set of parameter values: all that a search needs.

    Attributes:
        penalty: What an approximation subtracts from the log likelihood.
        jitter: The share of the kernel's diagonal that was added to it.
        rounding: About how far rounding moves the log likelihood.
        rough: Whether it is in lower precision.
    """

    logdet: float
    penalty: float = 0.0
    jitter: float = 0.0
    rounding: float = 0.0
    rough: bool = False

    @abstractmethod
    def solve(self, B: Array) -> Array:
        """K⁻¹B, for a matrix B."""

    def gram(self, B: Array) -> Array:
        """BᵀK⁻¹B. A solver may put off factorising until it can do both in one pass."""
        return matmul(B.T, self.solve(B))

    @abstractmethod
    def pullback(self, B: Array, mixture: Array, *, directions: bool = False) -> Gradient:
        """For R = B·mixture. A solver may go on from its work on `gram(B)`."""


class Factor(Linearisable):
    """All that a fit needs."""

    @abstractmethod
    def inverse_diagonal(self) -> Array: ...

    @abstractmethod
    def predict(self, B: Array, term: int | None = None) -> Predictor:
        """Of the function or, for its moments alone, of one term of a kernel that is a sum."""

    def extended(self, X: Array, noise: Array) -> "Factor | None":
        """On these rows, which begin with its own, if that can be had cheaper than afresh."""
        return None


class Prepared(ABC):
    """A solver on fixed inputs, with the work done that does not change from step to step."""

    @abstractmethod
    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        """Factorise with the least jitter that works, or raise NumericalError.

        `rough` allows lower precision.
        """

    @abstractmethod
    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> Linearisable:
        """As `factor`, for a search. The jitter is constant, just above rounding error, because
        jitter that came and went would put steps in the likelihood."""


class Solver(ABC):
    """`linear` says that its time is linear in the rows, so that it needs no cheaper stand-in."""

    name: str
    kind: str = "exact"
    linear: bool = False

    def jitter_floor(self, rows: int) -> float:
        """The share of K's diagonal that is just above the rounding error of a factorisation."""
        return 10 * rows * EPSILON

    @abstractmethod
    def prepare(self, X: Array, kernel: Kernel) -> Prepared: ...
