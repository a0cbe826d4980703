"""Each parameter's start, limits and default prior."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.phylogeny.alignment import Alignment
from gpevidence.models.phylogeny.clock import ratios_from_lengths
from gpevidence.models.phylogeny.topology import Topology
from gpevidence.parameters import Guide

_SHORTEST, _LONGEST = 1e-10, 100.0
_SATURATED = "the sequences are as different as unrelated ones"


def parsimony_lengths(tree: Topology, codes: Array, counts: Array) -> Array:
    """Changes per site in one most parsimonious history, by Fitch's and Hartigan's rule. Half a
    change is added so that no branch starts at zero."""
    bases = (1 << np.arange(4, dtype=np.uint8))[:, None]
    best = list(codes)
    for children in tree.children:
        votes = np.sum([best[child] & bases > 0 for child in children], axis=0)
        best.append((bases * (votes == votes.max(axis=0))).sum(axis=0, dtype=np.uint8))
    best[-1] = best[-1] & -best[-1]  # its lowest bit
    changes = np.empty(tree.branches)
    for node in reversed(range(tree.branches)):
        kept = best[node] & best[tree.parents[node]]
        best[node] = np.where(kept, kept, best[node] & -best[node])
        changes[node] = counts @ (kept == 0)
    return (changes + 0.5) / counts.sum()


def branch_guides(tree: Topology, rough: Array, clock: bool) -> dict[str, Guide]:
    """The tree's own lengths are the first start. They may be in other units, such as years, so
    the `rough` ones from the data are the second."""
    from scipy import stats

    first = rough if tree.lengths is None else tree.lengths.clip(_SHORTEST, _LONGEST)

    def length(start: Array, other: Array, mean: float, short: str) -> Guide:
        return Guide(
            start,
            (other / 3, np.maximum(3 * other, 1)),
            (_SHORTEST, _LONGEST),
            choices=other[None],
            meanings=(short, _SATURATED),
            distribution=stats.expon(scale=mean),
            wider=stats.expon(scale=2 * mean),
        )

    if not clock:
        count = tree.free_branches
        if tree.lengths is not None and count == 1:
            first = first.sum(keepdims=True)
        return {"lengths": length(first[:count], rough[:count], 0.1, "the branch has no length")}
    start, other = ratios_from_lengths(tree, first), ratios_from_lengths(tree, rough)
    guides = {"root_age": length(start[-1], other[-1], 1.0, "the sequences do not differ")}
    if len(start) > 1:
        # Ages that are uniform over all that the topology allows have ratios ~ Beta(k, 1).
        sizes = tree.clade_sizes()[:-1]
        other = other[:-1].clip(max=1 - 0.1 / sizes)
        guides["age_ratios"] = Guide(
            np.where((start[:-1] > 1) | (tree.lengths is None), other, start[:-1]),
            (other / 3, 1.0),
            (_SHORTEST, 1 - _SHORTEST),
            choices=other[None],
            meanings=("the node has age 0", "the node is as old as its parent"),
            ceiling=1.0,
            distribution=stats.beta(sizes, 1),
        )
    return guides


def hky_guides(alignment: Alignment) -> dict[str, Guide]:
    from scipy import stats

    frequencies = alignment.frequencies
    kappa = Guide(
        4.0,
        (1.0, 20.0),
        (1e-6, 1e6),
        meanings=("the data show no transitions", "the data show no transversions"),
        distribution=stats.betaprime(1, 1),  # κ/(1 + κ) is uniform
        wider=stats.fisk(0.5),  # the same, with log κ twice as wide
    )
    return {"kappa": kappa, "frequencies": Guide.shares(frequencies, choices=frequencies[None])}


def shape_guide() -> Guide:
    from scipy import stats

    return Guide(
        0.7,
        (0.2, 3.0),
        (1e-3, 1e6),
        meanings=("all change is in the fastest category", "all sites have one rate"),
        distribution=stats.expon(),
        wider=stats.expon(scale=2),
    )
