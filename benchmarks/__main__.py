"""Times every feature through every interface, and lists the rows that lose to a peer."""

import argparse
import pkgutil
import time
from importlib import import_module

from benchmarks import sweep
from benchmarks.common import report
from benchmarks.sweep.case import HEADER, cpu_seconds, measure

AREAS = [module.name for module in pkgutil.iter_modules(sweep.__path__) if module.name != "case"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"of {', '.join(AREAS)}; all by default")
    parser.add_argument("-k", default="", metavar="TEXT", help="only features named with this")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()

    losses = []
    for area in options.areas or AREAS:
        rows = []
        for case in import_module(f"benchmarks.sweep.{area}").cases():
            if options.k in case.feature:
                row, worst = measure(case, cpu_seconds if options.cpu else time.perf_counter)
                rows.append(row)
                if worst < 1 and not case.beside.startswith("floor"):
                    losses.append((worst, row))
        report([area, *HEADER[1:]], rows)
    if losses:
        report(["slower than a peer, worst first", *HEADER[1:]], [row for _, row in sorted(losses)])
