"""A kernel for columns of categories."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from gpevidence.kernels.base import Formula
from gpevidence.kernels.block import Block, Pairs, Partial, each_column, unmoved
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Value, given_value


class Categorical(Formula):
    """k = variance·Πₖ (1 for the same category in column k, else similarityₖ).

    The similarity is the correlation between different categories, from 0 to 1.
    """

    parameter_names = ("variance", "similarity")
    per_column_names = ("similarity",)
    reads_categories = True
    similarity: Any

    def __init__(self, similarity: Value = None, variance: Value = None, **options: Any) -> None:
        super().__init__(variance, similarity=similarity, **options)
        if (value := given_value(self.similarity)) is not None and np.any(value > 1):
            raise ValueError(f"Categorical's similarity is {value}. It must be at most 1.")

    def unscaled(self, pairs: Pairs) -> Block:
        similarities: Any = each_column(self.similarity, pairs).astype(pairs.dtype)
        differ = [pairs.difference(column, 1.0) != 0 for column in range(len(similarities))]
        value = reduce(np.multiply, map(np.where, differ, similarities, [1] * len(differ)))

        def partials() -> Iterator[Partial]:
            for mask, similarity in zip(differ, similarities.tolist(), strict=True):
                yield Partial(value * mask, 1 / similarity)

        return Block(value, partials, unmoved)

    def guides(self, survey: Survey) -> dict[str, Guide]:
        start = survey.shaped(0.8 ** (1 / survey.width), self.is_per_column("similarity", survey))
        meanings = ("the categories have nothing in common", "the category makes no difference")
        span, limits = (0.3, 0.99), (1e-6, 1 - 1e-12)
        return {
            "similarity": Guide(start, span, limits, True, None, meanings, (1.0, 1.0), ceiling=1)
        }
