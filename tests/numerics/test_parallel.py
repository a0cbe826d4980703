"""Ctrl-C stops threads and compiled loops, with most of their work undone."""

import signal
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gpevidence import GP, Vecchia
from gpevidence.numerics import maxmin
from gpevidence.numerics.parallel import stop_if_abandoned, threaded_map
from gpevidence.numerics.threads import thread_count
from gpevidence.solvers.vecchia import stack
from tests.support import noisy_surface

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture(autouse=True)
def two_threads():
    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with threadpool_limits(2):
        yield
    signal.signal(signal.SIGINT, before)


def test_jobs_in_hand_give_up_and_the_rest_never_start():
    started, finished, both = [], [], threading.Barrier(2, press_ctrl_c)

    def job(number):
        started.append(threading.current_thread())
        both.wait(30)
        for _ in range(3000):
            stop_if_abandoned()
            time.sleep(0.01)
        finished.append(number)

    with pytest.raises(KeyboardInterrupt):
        threaded_map(job, range(50))
    for thread in started:
        thread.join(60)
    assert len(started) == 2 and not finished
    assert thread_count() == 2


def test_a_pass_of_vecchia_stops_and_the_model_still_works(monkeypatch):
    model = GP(*noisy_surface(rows=5000), solver=Vecchia(5))
    energy, asked, once = model.energy(), [], iter([press_ctrl_c])

    def ask():
        asked.append(None)
        next(once, lambda: time.sleep(0.01))()
        stop_if_abandoned()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stack, "_ENTRIES_AT_ONCE", 1)
        patch.setattr(stack, "_FEWEST_SETS", 1)
        patch.setattr(stack, "stop_if_abandoned", ask)
        model.energy()
    assert len(asked) < 2500  # of 2,500 stacks in each of two parts
    assert model.energy() == energy


def test_the_max_min_order_stops(monkeypatch):
    fill, placed = maxmin._fill, []

    def interrupted(*arguments):
        placed.append(fill(*arguments)[0])
        press_ctrl_c()
        time.sleep(5)

    monkeypatch.setattr(maxmin, "_fill", interrupted)
    with pytest.raises(KeyboardInterrupt):
        maxmin.max_min_order(np.linspace(0, 1, 2_000_000)[:, None], 0)
    assert 0 < sum(placed) < 200_000
