"""A tree's fixed shape: its names, the order in which it is pruned, and its Newick text."""

import re
from collections import Counter

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.phylogeny.alignment import require_distinct
from gpevidence.models.phylogeny.reading import Node

# Partial likelihoods are scaled once they are a product of this many unscaled factors. Twice as
# many mismatches on the shortest branches that a fit allows still do not underflow.
_FACTORS_UNSCALED = 12


class Topology:
    """Tips come first, then internal nodes with children before parents, and so the root last.

    A branch has the number of the node below it. No node has a single child and, without a clock,
    the root's two branches are one.

    Attributes:
        names: Of each node. An internal one with no name of its own is "A+B", the last common
            ancestor of those two tips.
        free_branches: How many lengths there are without a clock. Two tips share one.
        children: Of each internal node.
        parents: Of each node but the root.
        lengths: The tree's own, or None unless every branch has one.
    """

    def __init__(self, nodes: list[Node], rooted: bool | None, clock: bool) -> None:
        below: list[list[int]] = [[] for _ in nodes]
        for index, node in enumerate(nodes[1:], 1):
            below[node.parent].append(index)
        tips = [index for index, own in enumerate(below) if not own]
        if not all(nodes[tip].label.strip() for tip in tips):
            raise ValueError("tree has a tip with no name. Look for a stray comma or bracket.")
        require_distinct((nodes[tip].label for tip in tips), "tree")
        if len(tips) < 2:
            raise ValueError("tree has one tip. It needs at least two.")
        lengths = np.array([node.length for node in nodes], float)
        stands_for = list(range(len(nodes)))
        for index in reversed(range(len(nodes))):
            below[index] = [stands_for[child] for child in below[index]]
            if len(below[index]) == 1:
                stands_for[index] = below[index].pop()
                lengths[stands_for[index]] += lengths[index]
        top = below[stands_for[0]]
        if clock:
            _require_rooted(rooted, len(top))
        elif len(top) == 2 and len(tips) > 2:
            kept, merged = top if below[top[1]] else top[::-1]
            lengths[kept] += lengths[merged]
            top[top.index(merged) : top.index(merged) + 1], below[merged] = below[merged], []
        order = tips + _children_first(below, stands_for[0])
        number = {old: new for new, old in enumerate(order)}
        self.tips, self.branches = len(tips), len(order) - 1
        self.free_branches = self.branches if self.tips > 2 else 1
        self.children = [[number[child] for child in below[old]] for old in order[self.tips :]]
        self.parents = np.empty(self.branches, int)
        for parent, children in enumerate(self.children, self.tips):
            self.parents[children] = parent
        self.names = self._named([nodes[old].label.strip() for old in order])
        # Neighbour joining leaves small negative lengths.
        own = lengths[order[:-1]]
        self.lengths = own.clip(min=0) if np.isfinite(own).all() else None
        self._marked = clock and len(top) > 2

    def _named(self, labels: list[str]) -> list[str]:
        names, first_tips, uses = labels[: self.tips], labels[: self.tips], Counter(labels)
        for label, children in zip(labels[self.tips :], self.children, strict=True):
            first_tips.append(first_tips[children[0]])
            is_name = label[:1].isalpha() and uses[label] == 1  # and not a support value
            name = label if is_name else f"{first_tips[-1]}+{first_tips[children[-1]]}"
            while not is_name and uses[name]:  # a tip may be called A+B too
                name += "′"
            uses[name] += not is_name
            names.append(name)
        return names

    def clade_sizes(self) -> Array:
        """The internal nodes in each internal node's subtree, itself included."""
        sizes = np.zeros(self.branches + 1)
        for node, children in enumerate(self.children, self.tips):
            sizes[node] = 1 + sizes[children].sum()
        return sizes[self.tips :]

    def binary(self) -> tuple[Array, Array]:
        """The same tree with polytomies split by branches of no length: for each join, its two
        nodes and whether to scale it; and the place in that tree of each branch of this one."""
        places, factors, joins = list(range(self.tips)), [1] * self.tips, []
        # Related taxa are often listed together. In a huge polytomy, a long run that agrees on one
        # base would make the others underflow before the rest were heard.
        rng = np.random.default_rng(0)
        for children in self.children:
            last, *others = (places[child] for child in rng.permutation(children))
            for other in others:
                unscaled = factors[last] + factors[other]
                joins.append([last, other, unscaled >= _FACTORS_UNSCALED])
                last = len(factors)
                factors.append(1 if joins[-1][2] else unscaled)
            places.append(last)
        joins[-1][2] = True
        return np.array(joins, np.int64), np.array(places[:-1])

    def newick(self, lengths: Array) -> str:
        texts = dict(enumerate(map(_quoted, self.names[: self.tips])))
        for node, children in enumerate(self.children, self.tips):
            texts[node] = f"({','.join(f'{texts.pop(c)}:{lengths[c]:.10g}' for c in children)})"
        return "[&R] " * self._marked + texts[self.branches] + ";"


def _require_rooted(rooted: bool | None, degree: int) -> None:
    if rooted is False or (degree > 2 and not rooted):
        sign = (
            "it is marked so, as by [&U]" if rooted is False else f"its base has {degree} branches"
        )
        raise ValueError(
            f"tree is unrooted ({sign}), and a clock needs a root. Root it, as on an outgroup, or "
            "begin it with [&R] if its base is the root."
        )


def _children_first(below: list[list[int]], root: int) -> list[int]:
    """The internal nodes, from left to right."""
    order, waiting = [], [root]
    while waiting:
        order.append(waiting.pop())
        waiting += [child for child in below[order[-1]] if below[child]]
    return order[::-1]


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.|/+-]+", name) else "'" + name.replace("'", "''") + "'"
