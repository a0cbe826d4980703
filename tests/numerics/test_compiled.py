"""Compiled loops run with no cache, see Ctrl-C, and can be called from several threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pkgutil import resolve_name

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


def chain(rows):
    return MixedHMM(np.arange(rows) // 7 % 3, 2, "poisson")


def tree(sites, rates):
    letters = np.random.default_rng(0).choice(list("ACGT"), (20, sites))
    names = [f"t{tip}" for tip in range(20)]
    alignment = dict(zip(names, map("".join, letters), strict=True))
    return Phylogeny(alignment, f"({','.join(names)});", gamma_categories=rates)


def many_at_once(model):
    return lambda: model._exact.batch(np.ones((1000, model._layout.size)))


LONG_JOBS = {
    "one solution": ("ode.stepper._solve_from", lambda: pendulum(1e5).energy),
    "many solutions": ("ode.stepper._solve_from", lambda: many_at_once(pendulum(100.0))),
    "pruning": ("phylogeny.pruning._add_likelihoods", lambda: tree(4000, 256).energy),
    "its slopes": (
        "phylogeny.pruning._add_scores",
        lambda: partial(tree(2000, 256).energy, None, True),
    ),
}


@pytest.mark.parametrize("name", LONG_JOBS)
def test_a_long_loop_comes_back_to_python_and_stops_at_ctrl_c(name, monkeypatch):
    (path, job), calls = LONG_JOBS[name], []
    loop = resolve_name(path := f"gpevidence.models.{path}")

    def interrupted(*arguments):
        calls.append(loop(*arguments))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(path, interrupted)
    with pytest.raises(KeyboardInterrupt):
        job()()


def test_where_a_loop_pauses_changes_nothing(monkeypatch):
    def answers():
        energy, slopes = tree(300, 4).energy(gradient=True)
        return [energy, *slopes["lengths"], *many_at_once(pendulum(3.0))()[:3]]

    expected = answers()
    monkeypatch.setattr("gpevidence.models.ode.stepper._AT_ONCE", 7)
    monkeypatch.setattr("gpevidence.models.phylogeny.pruning._BRANCHES_AT_ONCE", 7)
    assert answers() == expected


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
