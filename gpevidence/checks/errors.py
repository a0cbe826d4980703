"""The library's own errors. All other bad input raises ValueError or TypeError."""


class NumericalError(ArithmeticError):
    """A likelihood or prediction cannot be computed in floating point at these values."""


class TooLargeError(MemoryError, ValueError):
    """A job is refused, before it starts, because it cannot fit in memory."""
