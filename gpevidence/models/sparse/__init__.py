"""Linear models whose weights have normal priors, with precisions that are re-estimated."""

from gpevidence.models.sparse.fit import SparseBayesFit
from gpevidence.models.sparse.model import SparseBayes

__all__ = ["SparseBayes", "SparseBayesFit"]
