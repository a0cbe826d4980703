"""The Gaussian process model and its fit."""

from gpevidence.gp.fit import GPFit
from gpevidence.gp.model import GP

__all__ = ["GP", "GPFit"]
