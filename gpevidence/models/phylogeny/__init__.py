"""Nucleotide substitution along a fixed tree, with or without a molecular clock."""

from gpevidence.models.phylogeny.fit import PhylogenyFit
from gpevidence.models.phylogeny.model import Phylogeny

__all__ = ["Phylogeny", "PhylogenyFit"]
