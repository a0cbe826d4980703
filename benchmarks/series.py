"""The state-space solver against celerite2, and whole fits of long series.

Ours is `GP.energy` on a model that is already built. celerite2 is told that the times are sorted,
and its JAX form is compiled beforehand, with the data on the device.
"""

import argparse
import subprocess
import sys

import celerite2
import celerite2.jax
import jax
import numpy as np

from benchmarks.common import race, report
from gpevidence import GP
from gpevidence.kernels import SHO, Matern32

jax.config.update("jax_enable_x64", True)
NOISE = 0.1
KERNELS = {
    "Matern32": (
        Matern32(20.0, 1.0),
        [1.0, 20.0],
        lambda terms, p: terms.Matern32Term(sigma=p[0], rho=p[1], eps=1e-5),
    ),
    "SHO": (
        SHO(30.0, 2.0, 1.0),
        [1.0, 30.0, 2.0],
        lambda terms, p: terms.SHOTerm(sigma=p[0], rho=p[1], Q=p[2]),
    ),
    "Matern32 + 2 SHO": (
        Matern32(20.0, 1.0) + SHO(30.0, 2.0, 1.0) + SHO(7.0, 5.0, 1.0),
        [1.0, 20.0, 1.0, 30.0, 2.0, 1.0, 7.0, 5.0],
        lambda terms, p: (
            terms.Matern32Term(sigma=p[0], rho=p[1], eps=1e-5)
            + terms.SHOTerm(sigma=p[2], rho=p[3], Q=p[4])
            + terms.SHOTerm(sigma=p[5], rho=p[6], Q=p[7])
        ),
    ),
}
WHOLE_FIT = r"""
import re, sys, time
import numpy as np
start = time.perf_counter()
from gpevidence import GP
imported, rows, rng = time.perf_counter() - start, int(sys.argv[1]), np.random.default_rng(0)
t = np.sort(rng.uniform(0, rows, rows))
y = np.sin(t / 37 + 3 * np.sin(t / 301)) + np.sin(t / 1700) + 0.3 * rng.normal(size=rows)
start = time.perf_counter()
assert GP(t, y).fit().converged
seconds = imported + time.perf_counter() - start
print(seconds, re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
"""


def evaluations(name, rows):
    kernel, values, build = KERNELS[name]
    rng, values = np.random.default_rng(0), np.array([*values, NOISE])
    t, y = np.sort(rng.uniform(0, rows, rows)), rng.normal(size=rows)
    model = GP(t, y, kernel, noise=NOISE, mean="zero", solver="statespace", copies="keep")

    def peer(library, values, t, y):
        process = library.GaussianProcess(build(library.terms, values))
        process.compute(t, diag=values[-1], check_sorted=False)
        return -process.log_likelihood(y)

    with_gradient = jax.jit(jax.value_and_grad(lambda *given: peer(celerite2.jax, *given)))
    placed = jax.device_put((values, t, y))
    jobs = (
        model.energy,
        lambda: peer(celerite2, values, t, y),
        lambda: model.energy(gradient=True),
        lambda: jax.block_until_ready(with_gradient(*placed)),
    )
    cells = []
    for pair in (jobs[:2], jobs[2:]):
        ours, theirs = (np.ravel(jax.tree.leaves(job())[0])[0] for job in pair)
        assert abs(ours - theirs) < 1e-5 * abs(ours)
        (_, ours), (_, theirs) = race(*pair, repeats=max(3, min(200, 2 * 10**6 // rows)))
        cells += [f"{1e3 * ours:.3g}", f"{1e3 * theirs:.3g}", f"{theirs / ours:.1f}"]
    return [name, f"{rows:,}", *cells]


def whole_fit(rows):
    """In a fresh process, with the import and the loading of cached code."""
    runs = [subprocess.check_output([sys.executable, "-c", WHOLE_FIT, str(rows)]) for _ in range(3)]
    seconds, kilobytes = np.median([list(map(float, run.split())) for run in runs], axis=0)
    return [f"{rows:,}", f"{seconds:.2f}", f"{kilobytes * 1.024e-3:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=7, help="power of ten")
    sizes = 10 ** np.arange(3, parser.parse_args().largest + 1)
    header = ["value, ms", "celerite2", "x faster", "with gradient", "JAX", "x faster"]
    report(["kernel", "rows", *header], [evaluations(k, int(n)) for k in KERNELS for n in sizes])
    report(["default fit, rows", "seconds", "peak MB"], [whole_fit(n) for n in sizes[1:]])
