"""Independent jobs go through joblib, so that `joblib.parallel_config` spreads them."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    # Nobody can have asked for workers without importing joblib, which is slow to import.
    if len(items) > 1 and "joblib" in sys.modules:
        import joblib

        if joblib.effective_n_jobs(None) != 1:
            return joblib.Parallel()(joblib.delayed(function)(item) for item in items)
    return [function(item) for item in items]
