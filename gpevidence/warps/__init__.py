"""Monotonic transformations of y, under which it is closer to a Gaussian process."""

from gpevidence.warps.formulas import BoxCox, Log, Logit, SinhArcsinh, Tanh, Warp, YeoJohnson

__all__ = ["BoxCox", "Log", "Logit", "SinhArcsinh", "Tanh", "Warp", "YeoJohnson"]
