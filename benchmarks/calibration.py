"""Every method on problems of known evidence, over many seeds: is the error bar honest?

`error / miss` is the mean error bar over the root mean square distance from the truth.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import report, table
from tests import problems

# Shorter than the defaults, so that a hundred seeds take minutes.
METHODS = {
    "auto": {},
    "importance": {},
    "bridge": {},
    "smc": {"max_calls": 500_000},
    "stepping-stone": {"length": 1000},
    "thermodynamic": {"length": 1000},
    "laplace": {},
    "harmonic-mean": {},
}
PROBLEMS = {
    **{build.__name__: build for build in problems.CLOSED_FORMS},
    "radiata": lambda: problems.radiata_independent(table("radiata_carlin_chib")),
    "mcycle": lambda: problems.mcycle(table("mcycle")),
}


def calibrate(name, method, seeds):
    model, truth = PROBLEMS[name]()
    if name == "mcycle" and method not in ("auto", "importance", "laplace"):
        seeds = max(seeds // 10, 1)  # each of its calls is a factorisation
    runs = [model.evidence(method, seed=seed, **METHODS[method]) for seed in range(seeds)]
    miss, error, reliable = np.array(
        [(z.log_evidence - truth, z.error, z.reliable) for z in runs]
    ).T
    spread = np.sqrt(np.mean(miss**2))
    return [
        name,
        str(seeds),
        f"{miss.mean():+.3f}",
        f"{error.mean():.3f}",
        f"{error.mean() / spread:.1f}",
        f"{np.mean(np.abs(miss) <= 2 * error):.0%}",
        f"{reliable.mean():.0%}",
        str(int(np.sum(reliable * (np.abs(miss) > 4 * error)))),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    header = ["seeds", "bias", "error", "error / miss", "covered", "reliable", "reliable but 4 off"]
    for method in options.methods:
        names = reversed(options.problems)  # the slowest first
        jobs = (delayed(calibrate)(name, method, options.seeds) for name in names)
        report([method, *header], Parallel(n_jobs=-1)(jobs)[::-1])
