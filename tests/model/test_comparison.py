from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpevidence import GP, Model, Parameter, compare
from gpevidence.kernels import RBF, Matern12
from gpevidence.model import Prediction
from gpevidence.model.function import FunctionModel
from gpevidence.model.mixture_prediction import MixturePrediction
from gpevidence.models import Linear

rng = np.random.default_rng(0)
T = rng.uniform(0, 10, 40)
Y = np.sin(T) + 0.1 * rng.normal(size=40)


def exactly(log_evidence, kind="exact"):
    family = type("Family", (FunctionModel,), {"kind": kind})
    return family(lambda: log_evidence, {}, None, False, None)


def test_the_table_from_known_evidences():
    models = {
        name: exactly(value)
        for name, value in zip("dbace", (-14, -10.5, -10, -12, -30), strict=True)
    }
    table = compare(models, prior_probabilities={"a": 1, "b": 3, "c": 1, "d": 1, "e": 1}).to_frame()
    assert list(table.index) == list("abcde")
    assert_allclose(table.ln_bayes_factor, [0, -0.5, -2, -4, -20])
    assert_allclose(10**table.log10_bayes_factor, np.exp(table.ln_bayes_factor))
    odds = np.exp(table.ln_bayes_factor) * [1, 3, 1, 1, 1]
    assert_allclose(table.probability, odds / odds.sum())
    words = ["", "not worth more than a bare mention", "positive", "strong", "very strong"]
    assert list(table.evidence_against) == words


def test_rival_families_are_ranked_and_averaged():
    models = {
        "line": Linear(T, Y),
        "rough": GP(T, Y, Matern12()),
        "smooth": GP(T[::-1], Y[::-1], RBF()),
    }
    result = compare(models)
    assert list(result.evidences) == ["smooth", "rough", "line"]
    factor, error = result.log_bayes_factor("smooth", "line")
    assert factor == result["smooth"].log_evidence - result["line"].log_evidence
    assert error == np.hypot(result["smooth"].error, result["line"].error)
    assert "Default priors of smooth (twice as wide" in str(result)
    assert "rbf.lengthscale ~ lognorm" in str(result)

    odds = {name: np.exp(-each.log_evidence) for name, each in result.evidences.items()}
    even, new = compare(result.evidences, prior_probabilities=odds), [1.0, 12.0]
    expected = np.mean([each.predict(new).mean for each in result.evidences.values()], axis=0)
    assert_allclose(even.predict(new).mean, expected)
    with joblib.parallel_config(n_jobs=2):
        assert str(compare(models)) == str(result)


def test_a_tie_is_called_a_tie_and_names_stay_text():
    model = Model.from_function(
        lambda a: -a * a, {"a": Parameter(prior=stats.norm())}, vectorized=True
    )
    result = compare(
        {"<b>one</b>": model, "two": model.evidence(), "three": model.evidence("laplace")}
    )
    assert "The error cannot separate" in str(result)
    assert "three is not reliable" in str(result)
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;one" in result._repr_html_()


def test_bounds_get_no_bayes_factor():
    result = compare({"a": exactly(-1, "bound"), "b": exactly(-2, "bound")})
    assert "No Bayes factors" in str(result)
    with pytest.raises(ValueError, match="only a bound"):
        result.log_bayes_factor("a", "b")


@pytest.mark.parametrize(
    ("rival", "message"),
    [
        (lambda: GP(T, 2 * Y), "different observations"),
        (lambda: Linear(T[1:], Y[1:]), r"\(40 against 39\)"),
        (lambda: Model.from_function(lambda: 0, {}, observations=-Y), "different observations"),
        (lambda: exactly(0, "restricted"), "restricted likelihood"),
        (lambda: GP(T, Y).fit(), "optimised, not integrated out"),
    ],
)
def test_unlike_things_are_refused(rival, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare({"a": GP(T, Y), "b": rival()})


def test_a_mixture_has_exact_moments_quantiles_and_density():
    means, variances, weights = (
        np.array([[0.0, 1], [9, 1]]),
        np.array([[1.0, 4], [0.25, 0.01]]),
        [0.3, 0.7],
    )
    mixture = MixturePrediction(
        [Prediction(*each, 0.5) for each in zip(means, variances, strict=True)], [3, 7]
    )
    parts = stats.norm(means, np.sqrt(variances + 0.5))
    assert_allclose(mixture.std**2, weights @ parts.moment(2) - (weights @ means) ** 2)
    assert_allclose(mixture.std**2 - mixture.latent_std**2, 0.5)
    assert_allclose(mixture.log_density([2, 2]), np.log(weights @ parts.pdf(2)))
    for level, end in zip((0.025, 0.975), mixture.interval(), strict=True):
        assert_allclose(weights @ parts.cdf(end), level)
    latent = stats.norm(means, np.sqrt(variances))
    assert_allclose(weights @ latent.cdf(mixture.quantile(0.31, latent=True)), 0.31)


def test_a_mixture_draws_each_row_from_its_own_weights():
    parts = [Prediction(np.array([0.0, 10.0]) + shift, np.zeros(2), 1e-4) for shift in range(3)]
    weights = np.array([[0.7, 0.3, 0.0], [0.1, 0.4, 0.5]])
    picks = np.rint(MixturePrediction(parts, weights).sample(4000) - [0, 10])
    for some in (picks[:2000], picks[2000:]):
        assert_allclose(np.mean(some[..., None] == range(3), axis=0), weights, atol=0.04)
    assert abs(np.corrcoef(picks.T)[0, 1]) < 0.06


def test_threads_that_first_use_an_evidence_together_get_what_one_alone_would():
    jobs = [lambda z: z.predict([1.0, 12.0], draws=20).std, lambda z: z.draws["noise"]] * 2
    alone, shared = (GP(T[:15], Y[:15], RBF()).evidence() for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        for job, got in zip(jobs, pool.map(lambda job: job(shared), jobs), strict=True):
            assert_array_equal(got, job(alone))
