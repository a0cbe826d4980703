"""The seam between a Gaussian process and its linear algebra. K includes the noise throughout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gpevidence.checks import Array, NumericalError, require_memory
from gpevidence.kernels import Kernel
from gpevidence.numerics.linalg import invert_lower, matmul, square_root

EPSILON = float(np.finfo(np.float64).eps)
JITTERS = (0.0, *(10.0**power for power in range(-15, -3)))
_MOST_PARTS = 1024
Result = TypeVar("Result")
Found = TypeVar("Found")


def with_least_jitter(
    attempt: Callable[[float], Result], kernel: Kernel, jitters: Sequence[float] = JITTERS
) -> Result:
    for jitter in jitters:
        with suppress(NumericalError):
            return attempt(jitter)
    raise NumericalError(
        f"The covariance matrix is not positive definite, even with jitter, at {kernel}. "
        "Try other values, or check a kernel of your own with check_kernel."
    )


def part_slices(rows: int, fewest: int) -> list[slice]:
    """Equal parts for workers. They depend on the rows alone, so that the sums do too."""
    count = int(np.clip(rows // max(fewest, 16 * math.isqrt(rows)), 1, _MOST_PARTS))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def rows_of_groups(codes: Array) -> list[Array]:
    order = codes.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def left_out_by_blocks(
    solved: Array, groups: Array, factor_of: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """As `Factor.groups_left_out`, from K⁻¹B and the lower Cholesky factor of each block P of K⁻¹.

    The errors are P⁻¹K⁻¹B, with the covariance P⁻¹.
    """
    errors, variances = np.empty(solved.shape), np.empty(len(solved))
    for rows in rows_of_groups(groups):
        require_memory(len(rows), 6, "Leaving out a group")
        root = invert_lower(np.asfortranarray(np.tril(factor_of(rows))))
        errors[rows] = matmul(root.T, matmul(root, solved[rows]))
        variances[rows] = np.vecdot(root.T, root.T)
    return errors, variances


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


class Moves(NamedTuple):
    """How each of a model's values moves K and the residual.

    Attributes:
        kernel: The 0/1 matrix from the kernel's partials to the values.
        noise: Pairs of a value's entry and the slope of each row's noise in it.
        shifts: The same, for how it lowers the first column of R, once multiplied by `rate`.
        stretch: Each value's change per unit of the coordinate that the information is wanted in.
        carried: Idle entries, at which the information has B's columns after the first.
    """

    kernel: Array
    noise: Sequence[tuple[int, Array]]
    shifts: Sequence[tuple[int, Array]]
    rate: float
    stretch: Array
    carried: Array

    def matrices(self, columns: int) -> tuple[Array, Array]:
        """To the gradient and to V, from the partials, the noises, the shifts and B's columns."""
        unit = np.eye(len(self.stretch))
        noise, shifts = (unit[[entry for entry, _ in own]] for own in (self.noise, self.shifts))
        idle = np.zeros((columns, len(unit)))
        to_gradient = np.vstack([self.kernel, noise, self.rate * shifts, idle])
        idle[1 + np.arange(len(self.carried)), self.carried] = 1
        moved = np.vstack([self.kernel, noise, math.sqrt(2) * self.rate * shifts])
        return to_gradient, np.vstack([moved * self.stretch, idle])

    @property
    def arrays(self) -> list[Array]:
        return [array for _, array in (*self.noise, *self.shifts)]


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

    def slopes(self, X: Array, columns: Sequence[int]) -> tuple[Array, Array] | None:
        """Of the means and of the variance that the data explain, along these columns of X: shapes
        (rows, columns, B's) and (rows, columns). None if they follow from K(X, training)."""
        return None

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
    def slopes(
        self, B: Array, mixture: Array, moves: Moves, curvature: bool
    ) -> tuple[Array, Array | None]:
        """The gradient of −½(logdet + tr RᵀK⁻¹R) − penalty in a model's values, for R = B·mixture.

        With `curvature`, also VᵀK⁻¹V or an estimate of it, where Vᵢ = ∂K/∂θᵢ·α + √2·shiftᵢ. It is
        twice the average information.
        """


class Whole(Linearisable):
    """One that can afford to have a few numbers for every row in one place."""

    @abstractmethod
    def pullback(self, B: Array, mixture: Array, *, directions: bool = False) -> Gradient:
        """For R = B·mixture. A solver may go on from its work on `gram(B)`."""

    def slopes(
        self, B: Array, mixture: Array, moves: Moves, curvature: bool
    ) -> tuple[Array, Array | None]:
        pulled = self.pullback(B, mixture, directions=curvature)
        gradient = pulled.kernel @ moves.kernel
        for entry, slope in moves.noise:
            gradient[entry] += np.add.reduce(slope * pulled.noise)
        for entry, shift in moves.shifts:
            gradient[entry] += np.einsum("i,i", shift, pulled.alpha) * moves.rate
        if pulled.directions is None:
            return gradient, None
        V = matmul(moves.kernel.T, pulled.directions.T).T
        for entry, slope in moves.noise:
            V[:, entry] += slope * pulled.alpha
        for entry, shift in moves.shifts:
            V[:, entry] += shift * (math.sqrt(2) * moves.rate)
        V *= moves.stretch
        V[:, moves.carried] = B[:, 1 : 1 + len(moves.carried)]
        return gradient, self.gram(V)


class Factor(Linearisable):
    """All that a fit needs."""

    solver: "Solver"

    def notes(self) -> Iterator[str]:
        """How good an approximation it is, as measured."""
        yield from ()

    def rows_left_out(self, B: Array) -> tuple[Array, Array]:
        """The error and its variance when each row of B is predicted from the others."""
        variances = 1 / self.inverse_diagonal()
        return self.solve(B) * variances[:, None], variances

    @abstractmethod
    def groups_left_out(self, B: Array, groups: Array) -> tuple[Array, Array]:
        """The same from outside its group, which is a code from 0, with what K has `missed`."""

    def missed(self) -> Array | float:
        """Each row's variance that K leaves out, and that a prediction there would include."""
        return 0.0

    @abstractmethod
    def inverse_diagonal(self) -> Array: ...

    @abstractmethod
    def predict(self, B: Array, mixture: Array, term: int | None = None) -> Predictor:
        """Given B·mixture: the function or, for its moments alone, one term of a sum of kernels."""

    def extended(self, X: Array, noise: Array) -> "Factor | None":
        """On these rows, which begin with its own, if that can be had cheaper than afresh."""
        return None


class Lazy(Factor, Generic[Found]):
    """One that factorises in the same pass as its first `gram`, which sets `_found`."""

    _noise: Array
    _found: Found | None = None

    @property
    def _settled(self) -> Found:
        if self._found is None:
            with np.errstate(all="ignore"):
                self.gram(np.zeros((len(self._noise), 1)))
        assert self._found is not None
        return self._found

    logdet = property(lambda self: self._settled.logdet)
    rounding = property(lambda self: self._settled.rounding)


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

    def near(self, kernel: Kernel, noise: Array) -> "Prepared":
        """An approximation that follows the values, frozen as it is laid out for these."""
        return self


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
