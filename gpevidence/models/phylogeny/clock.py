"""A strict clock, whose parameters are the root's age and each other node's age over its parent's.

Any ratios from 0 to 1 make a valid tree. Ages and ratios are of the internal nodes, along the last
axis, with the root's age last in both.
"""

from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.phylogeny.topology import Topology


def check_ratios(ratios: Any, verb: str = "goes up to") -> None:
    if ratios is not None and np.max(ratios, initial=0) > 1:
        raise ValueError(
            f"age_ratios {verb} {np.max(ratios):g}, but no node is older than its parent. Keep it "
            "between 0 and 1."
        )


def ages_from_ratios(tree: Topology, ratios: Array) -> Array:
    ages = ratios.copy()
    for node, parent in reversed(list(enumerate(tree.parents[tree.tips :] - tree.tips))):
        ages[..., node] *= ages[..., parent]
    return ages


def lengths_from_ratios(tree: Topology, ratios: Array) -> Array:
    lengths = ages_from_ratios(tree, ratios)[..., tree.parents - tree.tips]
    lengths[..., tree.tips :] *= 1 - ratios[..., :-1]
    return lengths


def ratios_from_lengths(tree: Topology, lengths: Array) -> Array:
    """Each age is the mean path to the tips below. Where that is no clock, ratios may exceed 1."""
    ages, tips = np.zeros(tree.branches + 1), np.ones(tree.branches + 1)
    for node, children in enumerate(tree.children, tree.tips):
        tips[node] = tips[children].sum()
        ages[node] = (ages[children] + lengths[children]) @ tips[children] / tips[node]
    return ages[tree.tips :] / np.append(ages[tree.parents[tree.tips :]], 1)


def slopes_in_ages(tree: Topology, in_lengths: Array) -> Array:
    """From a row of slopes for each branch."""
    slopes = np.array([in_lengths[children].sum(axis=0) for children in tree.children])
    slopes[:-1] -= in_lengths[tree.tips :]
    return slopes


def slopes_in_ratios(tree: Topology, ratios: Array, in_ages: Array) -> Array:
    """From a row of slopes for each age. A ratio scales every age in its subtree."""
    slopes = in_ages * ages_from_ratios(tree, ratios)[:, None]
    for node, parent in enumerate(tree.parents[tree.tips :] - tree.tips):
        slopes[parent] += slopes[node]
    return slopes / ratios[:, None]
