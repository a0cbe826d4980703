"""Covariance functions, combined with `+` and `*`."""

from gpevidence.kernels.base import Formula, Kernel, Product, Sum
from gpevidence.kernels.block import Block, Pairs, Partial
from gpevidence.kernels.categorical import Categorical
from gpevidence.kernels.changepoint import ChangePoint
from gpevidence.kernels.check import check_kernel
from gpevidence.kernels.elementary import Brownian, Constant, Linear, Polynomial, White
from gpevidence.kernels.kumaraswamy import Kumaraswamy
from gpevidence.kernels.oscillating import Periodic, SpectralMixture
from gpevidence.kernels.oscillator import SHO
from gpevidence.kernels.stationary import (
    RBF,
    Matern,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    Spherical,
    Stationary,
)

__all__ = [
    "RBF",
    "SHO",
    "Block",
    "Brownian",
    "Categorical",
    "ChangePoint",
    "Constant",
    "Formula",
    "Kernel",
    "Kumaraswamy",
    "Linear",
    "Matern",
    "Matern12",
    "Matern32",
    "Matern52",
    "Pairs",
    "Partial",
    "Periodic",
    "Polynomial",
    "Product",
    "RationalQuadratic",
    "SpectralMixture",
    "Spherical",
    "Stationary",
    "Sum",
    "White",
    "check_kernel",
]
