"""A phylogeny: the model."""

from typing import Any

import numpy as np

from gpevidence.checks import Array, as_choice, as_count, as_numbers
from gpevidence.checks.wording import counted
from gpevidence.inference.search import Search
from gpevidence.model import Integrand, Mode, Model, Plan, Rung
from gpevidence.models.phylogeny import guides
from gpevidence.models.phylogeny.clock import ages_from_ratios, check_ratios
from gpevidence.models.phylogeny.fit import PhylogenyFit
from gpevidence.models.phylogeny.integrand import TreeIntegrand
from gpevidence.models.phylogeny.likelihood import TreeLikelihood
from gpevidence.models.phylogeny.reading import read_alignment, read_tree
from gpevidence.models.phylogeny.topology import Topology
from gpevidence.parameters import (
    Layout,
    Parameter,
    Request,
    Slot,
    Value,
    Values,
    checked_value,
    given_value,
)

_MOST_CATEGORIES = 256
_NEEDS = {
    "lengths": "clock=False; under a clock, give root_age and age_ratios",
    "root_age": "clock=True",
    "age_ratios": "clock=True, and a node besides the root",
    "kappa": 'substitution="HKY85"',
    "frequencies": 'substitution="HKY85"',
    "shape": "gamma_categories of 2 or more",
}


class Phylogeny(Model[PhylogenyFit]):
    """Nucleotides that evolve along a tree of fixed shape, each site by itself.

    Each parameter is a starting value, a `Parameter`, or None. Time is in expected substitutions
    per site. The default priors, in brackets, are used by `evidence` alone.

    Args:
        alignment: A path to FASTA, NEXUS or PHYLIP, such text, a dict of sequences by name, or a
            DendroPy matrix.
        tree: A path to Newick or NEXUS, such text, or a DendroPy tree. Its lengths are a start.
        substitution: "JC69" or "HKY85".
        gamma_categories: How many rates, from a gamma distribution, the sites may have.
        clock: Whether all tips are equally far from the root.
        lengths: With no clock, one for each of `branches` (exponential, of mean 0.1).
        root_age: Under a clock (exponential, of mean 1).
        age_ratios: Under a clock, the age of each of `nodes` but the root, over its parent's
            (such that the ages are uniform).
        kappa: For HKY85, the rate of transitions over that of transversions (κ/(1 + κ) uniform).
        frequencies: For HKY85, of A, C, G and T (flat Dirichlet).
        shape: Of the gamma distribution (exponential, of mean 1).

    Attributes:
        taxa, nodes: The names of the tips, and of the internal nodes with the root last.
        branches: For each branch, the name of the tip or node below it.
    """

    def __init__(
        self,
        alignment: Any,
        tree: Any,
        substitution: str = "JC69",
        gamma_categories: int | None = None,
        clock: bool = False,
        *,
        lengths: Value = None,
        root_age: Value = None,
        age_ratios: Value = None,
        kappa: Value = None,
        frequencies: Value = None,
        shape: Value = None,
    ) -> None:
        self.substitution = as_choice(substitution, "substitution", ("JC69", "HKY85"))
        count = 1 if gamma_categories is None else as_count(gamma_categories, "gamma_categories")
        if count > _MOST_CATEGORIES:
            raise ValueError(f"gamma_categories is {count}. Give {_MOST_CATEGORIES} at most.")
        if not isinstance(clock, bool | np.bool_):
            raise TypeError(f"clock is {clock!r}. Give True for a strict clock, or False for none.")
        self.gamma_categories, self.clock = count, bool(clock)
        data = read_alignment(alignment)
        self._tree = shaped = Topology(*read_tree(tree), self.clock)
        self.taxa, self.nodes = (
            tuple(shaped.names[: shaped.tips]),
            tuple(shaped.names[shaped.tips :]),
        )
        self.branches = tuple(shaped.names[: shaped.branches if clock else shaped.free_branches])
        self.sites, self._fingerprint = data.sites, data.fingerprint
        codes = data.patterns[data.rows_of(self.taxa)]

        rough = guides.parsimony_lengths(shaped, codes, data.counts)
        own = guides.branch_guides(shaped, rough, self.clock)
        own |= guides.hky_guides(data) if substitution == "HKY85" else {}
        own |= {"shape": guides.shape_guide()} if count > 1 else {}
        values = (lengths, root_age, age_ratios, kappa, frequencies, shape)
        given = {name: checked_value(v, name) for name, v in zip(_NEEDS, values, strict=True)}
        for name, value in given.items():
            if value is not None and name not in own:
                raise ValueError(
                    f"{name} is not a parameter of this model. It needs {_NEEDS[name]}."
                )
        check_ratios(given_value(given["age_ratios"]))
        ratios = given["age_ratios"]
        if isinstance(ratios, Parameter) and (ratios.bounded or ratios.prior is not None):
            check_ratios(ratios.support[1], "has a prior or bounds that reach")
        self._layout = Layout(Request(name, given[name], guide) for name, guide in own.items())
        self._exact = TreeLikelihood(shaped, codes, data.counts, self._layout, count)

    def ages(self, values: Values) -> dict[str, Array]:
        """Under a clock, each node's age by name, from `fit.parameters` or `evidence.draws`."""
        if not self.clock:
            raise ValueError("Nodes have ages only under a clock. Build the model with clock=True.")
        root, *ratios = (
            as_numbers(values.get(name, self._layout[name].read(self._layout.start)), name)
            for name in ("root_age", "age_ratios")
            if name in self._layout
        )
        rows = np.empty(
            (*np.broadcast_shapes(root.shape, *(r.shape[:-1] for r in ratios)), len(self.nodes))
        )
        rows[..., :-1], rows[..., -1] = ratios[0] if ratios else 0, root
        return dict(
            zip(self.nodes, np.moveaxis(ages_from_ratios(self._tree, rows), -1, 0), strict=True)
        )

    def _likelihood(self, given: Array) -> TreeLikelihood:
        return self._exact

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        layout = self._layout
        if not layout.free.any():
            return None
        # The data's own start is a good one. Any other may be on a plateau, so both are followed.
        other = self._tree.lengths is not None or (layout.given & layout.free).any()
        return Plan(
            [Rung(lambda near: self._exact, 1, 2 if other and mode == "search" else 1)], 1e-7
        )

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> PhylogenyFit:
        return PhylogenyFit(self, values, self._exact(values).value, found)

    def _integrand(self, widen: bool) -> Integrand:
        return TreeIntegrand(self, widen)

    def _entry_names(self, slot: Slot) -> list[str]:
        names = {"lengths": self.branches, "age_ratios": self.nodes[:-1], "frequencies": "ACGT"}
        return list(names.get(slot.name, [""]))

    def _title(self) -> str:
        rates = f"+Γ{self.gamma_categories}" * (self.gamma_categories > 1)
        return (
            f"Phylogeny of {len(self.taxa):,} taxa and {counted(self.sites, 'site')}: "
            f"{self.substitution}{rates}, {'strict' if self.clock else 'no'} clock"
        )
