"""Times every feature through every interface, and lists the rows that lose to a peer."""

import argparse
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import sweep
from benchmarks.common import report
from benchmarks.sweep.case import HEADER, report_area

AREAS = [module.name for module in pkgutil.iter_modules(sweep.__path__) if module.name != "case"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"of {', '.join(AREAS)}; all by default")
    parser.add_argument("-k", default="", metavar="TEXT", help="only features named with this")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()

    losses = []
    for area in options.areas or AREAS:
        # A process each, since the peers' pools of threads disturb one another.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            losses += pool.submit(report_area, area, options.k, options.cpu).result()
    if losses:
        report(["slower than a peer, worst first", *HEADER[1:]], [row for _, row in sorted(losses)])
