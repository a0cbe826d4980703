"""Compiled loops run with no cache, see Ctrl-C, and can be called from several threads."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpevidence import Parameter
from gpevidence.models import ODE, MixedHMM, Phylogeny


def test_it_compiles_where_no_cache_can_be_written(tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # nobody can make a folder in a file
    (script := tmp_path / "script.py").write_text(
        "from gpevidence.numerics.compiled import compiled\n"
        "double = compiled()(lambda x: 2 * x)\n"
        "print(double(21), double.stats.cache_path)"
    )
    folders = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked / "inside"))
    printed = subprocess.check_output([sys.executable, script], env=os.environ | folders, text=True)
    assert printed.split() == ["42", "None"]


def swing(t, y, pull):
    return y[1], -pull * y[0]


def pendulum(end):
    initial = {"x": Parameter(1.0, fixed=True), "v": Parameter(0.0, fixed=True)}
    return ODE([0, end], {"x": [1, 0]}, swing, {"pull": 1.0}, initial, max_steps=10**9)


def chain(rows, **values):
    return MixedHMM(np.arange(rows) // 7 % 3, 2, "poisson", **values)


def tree(sites, rates):
    letters = np.random.default_rng(0).choice(list("ACGT"), (20, sites))
    names = [f"t{tip}" for tip in range(20)]
    alignment = dict(zip(names, map("".join, letters), strict=True))
    return Phylogeny(alignment, f"({','.join(names)});", gamma_categories=rates)


def slopes_alone(model):
    with np.errstate(divide="ignore"):
        found = model._exact(model._layout.start)
    return lambda: found.slopes(np.ones(model._layout.size), False)


def many_at_once(model):
    return lambda: model._exact.batch(np.ones((1000, model._layout.size)))


ONE_WAY = Parameter([[0.9, 0.1], [0, 1]], fixed=True)
LONG_JOBS = {
    "one solution": lambda: pendulum(1e5).energy,
    "many solutions": lambda: many_at_once(pendulum(100.0)),
    "forward": lambda: chain(1_500_000).energy,
    "backward": lambda: slopes_alone(chain(1_500_000)),
    "path": lambda: chain(1_500_000).condition()._given_data.path,
    "forward in logs": lambda: chain(100_000, transition=ONE_WAY).energy,
    "backward in logs": lambda: slopes_alone(chain(100_000, transition=ONE_WAY)),
    "pruning": lambda: tree(6000, 256).energy,
    "pruning's slopes": lambda: slopes_alone(tree(3000, 256)),
}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs Unix's timers")
@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_is_heard_inside_a_compiled_loop(name):
    """Python hears signals between its own steps. Only a call that listens hears three in one."""
    job, places = LONG_JOBS[name](), []
    job()  # it is compiled first

    def handler(number, frame):
        places.append((frame, frame.f_lasti))
        if "models" in frame.f_code.co_filename.split(os.sep) and places[-3:] == places[-1:] * 3:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 2e-4)

    before = signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 2e-4)
            job()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize(
    ("model", "ask"),
    [
        (lambda: pendulum(5.0), lambda fit, k: fit.predict(np.arange(50.0) + k).mean),
        (lambda: chain(3000), lambda fit, k: fit.path if k % 2 else fit.state_probabilities),
        (lambda: tree(300, 4), lambda fit, k: fit.model.energy({"shape": 1 + k}, True)[1]["shape"]),
    ],
    ids=["ODE", "HMM", "tree"],
)
def test_threads_share_one_fit(model, ask):
    alone, shared = model().condition(), model().condition()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda k: ask(shared, k), range(16)))
    for k, answer in enumerate(answers):
        np.testing.assert_array_equal(answer, ask(alone, k))
