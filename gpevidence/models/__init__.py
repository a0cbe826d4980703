"""Model families other than Gaussian processes. Each has `fit`, `energy` and `evidence`."""

from gpevidence.models.linear import Linear, LinearFit
from gpevidence.models.normal_gamma import NormalGamma

__all__ = ["Linear", "LinearFit", "NormalGamma"]
