"""One fit in many threads, and Ctrl-C. The compiled and parallel loops are tested in numerics."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from gpevidence import GP, compare
from gpevidence import kernels as k
from gpevidence.solvers import dense
from tests.support import noisy_surface


@pytest.fixture
def restless():
    """Threads take turns so often that a race would show."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("warp", [None, "tanh"])
@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia", "inducing"])
def test_threads_that_first_use_a_fit_together_get_what_one_alone_would(restless, solver, warp):
    (X, y), new = noisy_surface(rows=150), noisy_surface(1, 20)[0]
    kernel = k.Matern32(columns=0, name="rough") + k.Matern52(columns=0)
    model = GP(X, y, kernel, mean="linear", warp=warp, solver=solver)
    jobs = [
        lambda fit: fit.predict(new).std,
        lambda fit: fit.predict(new, component="rough").std,
        lambda fit: fit.predict(new, gradient=True).std_gradient,
        lambda fit: fit.sample(new, 2),
        lambda fit: fit.loo().median,
        lambda fit: fit.update(new[:1], 0.0).predict_mean(new),
    ]
    expected, shared = [job(model.condition()) for job in jobs], model.condition()
    with ThreadPoolExecutor(6) as pool:
        for got, alone in zip(
            pool.map(lambda job: job(shared), jobs * 3), expected * 3, strict=True
        ):
            assert_array_equal(got, alone)


@pytest.mark.parametrize(
    "verb",
    [
        lambda model, fit: model.fit(),
        lambda model, fit: fit.profile("noise"),
        lambda model, fit: model.evidence(),
        lambda model, fit: compare({"one": model, "other": model}),
    ],
)
def test_ctrl_c_ends_a_run_at_its_next_factorisation_and_restores_blas(verb, monkeypatch):
    model = GP(*noisy_surface())
    fit, calls, cholesky = model.fit(), [], dense.cholesky

    def interrupted(K):
        calls.append(K)
        if len(calls) == 5:
            signal.default_int_handler(signal.SIGINT, None)
        return cholesky(K)

    with threadpool_limits(2), monkeypatch.context() as patch:
        before = threadpool_info()
        patch.setattr(dense, "cholesky", interrupted)
        with pytest.raises(KeyboardInterrupt):
            verb(model, fit)
        assert len(calls) == 5 and threadpool_info() == before
    assert np.isclose(model.fit().energy, fit.energy)
