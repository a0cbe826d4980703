import math

import numpy as np
import pytest
from scipy import stats

from gpevidence import Model, Parameter

Y = np.random.default_rng(0).normal(5000, 3, 30)


def log_likelihood(level, spread):
    return -0.5 * np.sum((Y - level) ** 2) / spread**2 - 30 * math.log(
        spread * math.sqrt(2 * np.pi)
    )


def gradient(level, spread):
    misfit = Y - level
    return {"level": misfit.sum() / spread**2, "spread": misfit @ misfit / spread**3 - 30 / spread}


@pytest.mark.parametrize("given", [None, gradient])
def test_fit_is_maximum_likelihood_with_its_textbook_errors(given):
    parameters = {"level": None, "spread": Parameter(bounds=(0, None))}
    fit = Model.from_function(log_likelihood, parameters, gradient=given).fit()
    assert fit.converged
    assert fit.parameters == pytest.approx({"level": Y.mean(), "spread": Y.std()}, abs=1e-3)
    expected = {"level": Y.std() / np.sqrt(30), "spread": Y.std() / np.sqrt(60)}
    assert fit.standard_errors == pytest.approx(expected, rel=0.01)
    assert "Model of log_likelihood" in str(fit)


@pytest.mark.parametrize("given", [None, gradient])
def test_evidence_and_energy_with_a_fixed_parameter(given):
    parameters = {
        "level": Parameter(prior=stats.norm(4900, 100)),
        "spread": Parameter(3, fixed=True),
    }
    model = Model.from_function(log_likelihood, parameters, gradient=given)
    truth = stats.multivariate_normal(np.full(30, 4900), 1e4 + 9 * np.eye(30)).logpdf(Y)
    result = model.evidence()
    assert result.reliable
    assert result.log_evidence == pytest.approx(truth, abs=3 * result.error)
    assert list(result.draws) == ["level"]
    slope = model.energy({"level": 5001}, gradient=True)[1]["level"]
    assert slope == pytest.approx(101 / 1e4 - gradient(5001, 3)["level"], rel=1e-6)
    with pytest.raises(TypeError, match="not a regression"):
        result.predict([1.0])


def test_a_model_with_nothing_free_has_its_likelihood_as_evidence():
    fixed = {"level": Parameter(5000, fixed=True), "spread": Parameter(3, fixed=True)}
    result = Model.from_function(log_likelihood, fixed).evidence("smc")
    assert (result.log_evidence, result.error) == (log_likelihood(5000, 3), 0)


def test_calls_are_counted():
    calls = []
    model = Model.from_function(
        lambda a: calls.append(a) or -a * a, {"a": Parameter(prior=stats.norm())}
    )
    assert model.evidence().calls == len(calls)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_nan_is_reported_with_its_values(vectorized):
    model = Model.from_function(
        lambda a: np.log(a), {"a": Parameter(prior=stats.norm(2, 1))}, vectorized=vectorized
    )
    with pytest.raises(ValueError, match=r"gave nan at a=-\d"):
        model.evidence()


def test_a_users_exception_is_passed_on_with_its_values():
    with pytest.raises(ValueError, match=r"called with a=-\d"):
        Model.from_function(
            lambda a: math.log(a), {"a": Parameter(prior=stats.norm(2, 1))}
        ).evidence()


@pytest.mark.parametrize(
    ("function", "parameter", "message"),
    [
        (lambda a: -a * a, 1.0, "a has no prior"),
        (lambda a: -a * a, Parameter(bounds=(0, 1)), "a has no prior"),
        (lambda a: -a * a, Parameter(prior=stats.norm(0, np.inf)), "a has the improper prior"),
        (lambda a: -a * Y, Parameter(prior=stats.norm()), "Sum its terms"),
        (lambda a: None, Parameter(prior=stats.norm()), "returned None"),
        (lambda a: -np.inf, Parameter(prior=stats.norm()), "zero at every draw"),
    ],
)
def test_bad_models_are_refused(function, parameter, message):
    with pytest.raises((ValueError, TypeError, ArithmeticError), match=message):
        Model.from_function(function, {"a": parameter}).evidence()


def test_a_standard_error_survives_a_large_offset():
    fit = Model.from_function(
        lambda a: stats.t.logpdf(a, 3, 2459000.3, 1e-3), {"a": 2459000.29}
    ).fit()
    assert fit.standard_errors["a"] == pytest.approx(1e-3 * np.sqrt(3 / 4), rel=0.02)


def test_a_wrong_gradient_is_named():
    model = Model.from_function(lambda a: -a * a, {"a": 1.0}, gradient=lambda a: {"a": 2 * a})
    with pytest.raises(ValueError, match=r"gradient gives 2\.0 for a"):
        model.fit()


def test_a_users_arithmetic_error_is_not_hidden():
    with pytest.raises(ZeroDivisionError):
        Model.from_function(lambda a: float(a) / 0, {"a": Parameter(prior=stats.norm())}).evidence()
