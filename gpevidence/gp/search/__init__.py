"""Kernel search: sums and products of base kernels, ranked by evidence and put into words."""

from gpevidence.gp.search.result import KernelSearch
from gpevidence.gp.search.run import search

__all__ = ["KernelSearch", "search"]
