"""The columns that a kernel reads when it names none."""

from collections.abc import Collection

from gpevidence.checks.table import Table
from gpevidence.kernels.base import Kernel, Product, Sum
from gpevidence.kernels.categorical import Categorical
from gpevidence.kernels.stationary import Matern52


def _shared_out(table: Table, covariates: Collection[int]) -> tuple[list[int], list[int]]:
    """Those of numbers, and of categories. Covariates stay out, unless there is nothing else."""
    every = range(len(table.kinds))
    own = [column for column in every if column not in covariates] or list(every)
    categories = [column for column in own if table.kinds[column].kind == "category"]
    return [column for column in own if column not in categories], categories


def default_kernel(table: Table, covariates: Collection[int] = ()) -> Kernel:
    return Matern52() if _shared_out(table, covariates)[0] else Categorical()


def _is_open(node: Kernel) -> bool:
    return node.columns is None and bool(node.parameter_names) and not node.ignores_inputs


def with_columns(kernel: Kernel, table: Table, covariates: Collection[int]) -> Kernel:
    """Open kernels get the numbers, and an open Categorical the categories. If there is no
    Categorical, each term of the sum that has an open kernel is multiplied by one."""
    numbers, categories = _shared_out(table, covariates)
    if len(numbers) == len(table.kinds):
        return kernel
    if not numbers and all(table.kinds[column].is_numeric for column in categories):
        numbers = categories

    def filled(node: Kernel) -> Kernel:
        node = node._replace(parts=tuple(map(filled, node.parts)))
        if not _is_open(node):
            return node
        if not (own := categories if node.reads_categories else numbers):
            kind = "categories" if node.reads_categories else "numbers"
            raise ValueError(f"{node} has no column of {kind} to read. Choose with columns=.")
        return node._replace(columns=tuple(map(table.label, own)))

    def completed(term: Kernel) -> Kernel:
        reads = any(_is_open(node) and not node.parts for node in term.walk())
        return Product(term, Categorical()) if reads else term

    if categories not in ([], numbers) and not any(node.reads_categories for node in kernel.walk()):
        kernel = (
            Sum(*map(completed, kernel.parts)) if isinstance(kernel, Sum) else completed(kernel)
        )
    return filled(kernel)
