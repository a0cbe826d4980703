"""Mixtures of experts, each a Gaussian process or a line, fitted by EM."""

from gpevidence.gp.experts.fit import ExpertsFit
from gpevidence.gp.experts.model import Experts

__all__ = ["Experts", "ExpertsFit"]
