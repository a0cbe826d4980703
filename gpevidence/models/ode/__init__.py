"""Ordinary differential equations, whose right-hand side is a user's function."""

from gpevidence.models.ode.fit import ODEFit
from gpevidence.models.ode.model import ODE

__all__ = ["ODE", "ODEFit"]
