"""Where a state-space system's matrices are not zero."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpevidence.checks import Array, read_only

MOST_UNROLLED = 8
Indices = tuple[int, ...]


@dataclass(frozen=True)
class Pattern:
    """The places of a system's entries, in the order in which its arrays give them.

    Attributes:
        rows, columns: The entries of the change E.
        seen: The states that are observed.
        restored: For each state, 1 if the step restores it to unit variance, else 0.
        shock_rows, shock_columns: The entries of the shocks' covariance Q.
        outputs: How many are observed at each step.
        unrolled: Whether the work ahead is worth compiling the recursions for this pattern.
    """

    rows: Indices = ()
    columns: Indices = ()
    seen: Indices = ()
    restored: Indices = ()
    shock_rows: Indices = ()
    shock_columns: Indices = ()
    outputs: int = 1
    unrolled: bool = False

    @property
    def size(self) -> int:
        return len(self.restored)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """After E's come the states that it moves, or moves others by."""
        moves = self.rows, self.columns, sorted({*self.rows, *self.columns})
        each = *moves, self.seen, self.restored, self.shock_rows, self.shock_columns
        return tuple(read_only(np.array(indices, np.uint32)) for indices in each)

    @cached_property
    def compiled(self) -> "Pattern":
        """Itself if it is compiled in, else the empty pattern."""
        return self if self.unrolled and self.size <= MOST_UNROLLED else _ANY


_ANY = Pattern()
