"""A real Dask cluster of separate processes gives the serial answers, even if it loses a worker."""

import os
import signal
import time

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from gpevidence import GP, Experts, Inducing, Vecchia, compare
from gpevidence.kernels import RBF, Matern12
from gpevidence.models import Linear
from gpevidence.numerics.cluster import Cluster
from gpevidence.numerics.parallel import parallel_map
from tests.support import noisy_surface

distributed = pytest.importorskip("distributed")
# Dask leaves sockets to the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
SOLVERS = [Vecchia(10), Inducing(40)]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def on_the_cluster(job):
    with joblib.parallel_config(backend="dask"):
        return job()


def test_jobs_run_in_other_processes_on_one_thread_each(client):
    def where(_):
        nested = parallel_map(lambda _: os.getpid(), [0, 1])
        return os.getpid(), nested, {each["num_threads"] for each in threadpool_info()}

    for pid, nested, threads in on_the_cluster(lambda: parallel_map(where, range(6))):
        assert pid != os.getpid() and nested == [pid, pid] and threads == {1}


def test_ctrl_c_cancels_the_jobs(client, monkeypatch):
    jobs = []

    def interrupted(futures):
        jobs.extend(futures)
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "gather", interrupted)
    with pytest.raises(KeyboardInterrupt):
        on_the_cluster(lambda: parallel_map(time.sleep, [0.1] * 50))
    assert len(jobs) == 50 and jobs[-1].cancelled()


def test_starts_chains_rivals_and_experts(client):
    X, y = noisy_surface(rows=40)

    def job():
        ladders = Linear(X, y).evidence("stepping-stone", stones=4, length=100, chains=2)
        rivals = compare({"smooth": GP(X, y, RBF()), "rough": GP(X, y, Matern12())})
        experts = Experts(*noisy_surface(rows=120), 2).fit(starts=1)
        found = [GP(X, y).fit(starts=4).energy, ladders.log_evidence, rivals["rough"].log_evidence]
        return [*found, *experts.predict(X).mean]

    np.testing.assert_allclose(on_the_cluster(job), job(), rtol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_parts_are_sent_once(client, solver, monkeypatch):
    sent, scatter = [], Cluster._sent
    monkeypatch.setattr(
        Cluster, "_sent", lambda self, items: sent.append(1) or scatter(self, items)
    )
    model = GP(*noisy_surface(rows=5000), solver=solver)
    for noise in (0.01, 0.02, 0.03):
        energy, gradient = on_the_cluster(lambda n=noise: model.energy({"noise": n}, gradient=True))
    assert len(sent) == 2  # the inputs, and y with the mean's basis
    serial = model.energy({"noise": 0.03}, gradient=True)
    assert [energy, gradient["noise"]] == pytest.approx([serial[0], serial[1]["noise"]], rel=1e-9)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_a_fit_survives_the_death_of_a_worker(client, solver, monkeypatch):
    client.wait_for_workers(2)
    model, passes = GP(*noisy_surface(rows=5000), solver=solver), []
    victim, gather = min(client.run(os.getpid).values()), client.gather

    def sabotaged(futures):
        passes.append(len(futures))
        if len(passes) == 3:
            os.kill(victim, signal.SIGTERM)
        return gather(futures)

    monkeypatch.setattr(client, "gather", sabotaged)
    fit, serial = on_the_cluster(lambda: model.fit(starts=1)), model.fit(starts=1)
    assert len(passes) > 4 and victim not in client.run(os.getpid).values()
    assert fit.energy == pytest.approx(serial.energy, abs=1e-6)
    np.testing.assert_allclose(fit._values, serial._values, rtol=1e-5)
