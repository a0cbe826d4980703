"""State-space models, whose matrices are a user's function of named parameters."""

from gpevidence.models.statespace.fit import States, StateSpaceFit
from gpevidence.models.statespace.model import StateSpace
from gpevidence.models.statespace.system import System

__all__ = ["StateSpace", "StateSpaceFit", "States", "System"]
