"""Evidence against closed forms, quadrature and published values."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gpevidence import Model, Parameter
from tests import problems
from tests.support import reference_data

SAMPLERS = ["auto", "importance", "smc", "stepping-stone", "thermodynamic", "bridge"]


def assert_right(result, truth):
    assert result.reliable, result.reason
    assert abs(result.log_evidence - truth) <= 3 * result.error + 1e-6


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("problem", problems.CLOSED_FORMS)
def test_the_default_is_right(problem, seed):
    model, truth = problem()
    result = model.evidence(seed=seed)
    assert_right(result, truth)
    assert result.error <= 0.05


@pytest.mark.parametrize("method", SAMPLERS[1:])
@pytest.mark.parametrize("problem", [problems.beta_binomial, problems.two_peaks])
def test_every_sampler_is_right(problem, method):
    model, truth = problem()
    assert_right(model.evidence(method), truth)


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize(
    ("file", "problem", "bayes_factor"),
    [
        ("radiata_friel", problems.radiata_conjugate, 4553.65),
        ("radiata_carlin_chib", problems.radiata_independent, 4862.10),
    ],
)
def test_radiata(file, problem, bayes_factor, method):
    results = []
    for column in (0, 1):
        model, truth = problem(reference_data(file), column)
        results.append(model.evidence(method))
        assert_right(results[-1], truth)
    plain, adjusted = results
    slack = 3 * np.hypot(plain.error, adjusted.error) + 2e-6
    gap = adjusted.log_evidence - plain.log_evidence
    assert gap == pytest.approx(np.log(bayes_factor), abs=slack)


@pytest.mark.parametrize("method", SAMPLERS)
def test_mcycle(method):
    model, truth = problems.mcycle(reference_data("mcycle"))
    brief = {"stones": 15, "length": 1500} if method in SAMPLERS[3:5] else {"tolerance": 0.15}
    assert_right(model.evidence(method, **brief), truth)


@pytest.mark.parametrize("problem", [problems.beta_binomial, problems.boundary, problems.two_peaks])
def test_the_error_bar_is_neither_too_small_nor_too_large(problem):
    model, truth = problem()
    results = [model.evidence(seed=seed) for seed in range(50)]
    miss, error = np.array([(z.log_evidence - truth, z.error) for z in results]).T
    assert np.mean(np.abs(miss) <= 2 * error) >= 0.9
    assert error.mean() <= 2 * np.sqrt(np.mean(miss**2))


def test_a_smaller_tolerance_is_reached_or_said_not_to_be():
    model, truth = problems.boundary()
    result = model.evidence(tolerance=0.001)
    assert result.error <= 0.001
    assert_right(result, truth)
    assert (
        "tolerance was not reached"
        in model.evidence("importance", tolerance=1e-6, max_calls=10**4).reason
    )


def test_a_cheap_estimate_that_cannot_be_trusted_says_so():
    assert not problems.sinusoid()[0].evidence("importance").reliable
    assert not problems.funnel()[0].evidence("importance", max_calls=4000).reliable


def test_laplace_is_exact_on_a_normal_posterior_but_never_reliable():
    model, truth = problems.gaussian_30()
    result = model.evidence("laplace")
    assert result.log_evidence == pytest.approx(truth, abs=1e-4)
    assert not result.reliable


def test_thermodynamic_bounds_hold_the_truth_and_a_coarse_ladder_widens_the_error():
    model, truth = problems.boundary()
    result = model.evidence("thermodynamic", stones=8, length=2000)
    low, high = result.details["bounds"]
    assert low < truth < high
    assert abs(result.log_evidence - truth) < 3 * result.error
    assert_allclose(result.details["powers"], (np.arange(9) / 8) ** 5)
    assert "Discretisation bounds" in str(result)


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_likelihood_of_zero_over_part_of_the_prior(method):
    """Five draws from U(0, θ), the largest 2, under θ ~ U(0, 10)."""
    model = Model.from_function(
        lambda top: np.where(top > 2, -5 * np.log(top), -np.inf),
        {"top": Parameter(prior=stats.uniform(0, 10))},
        vectorized=True,
    )
    assert_right(model.evidence(method), np.log((2.0**-4 - 10.0**-4) / 40))


@pytest.mark.parametrize(
    ("prior", "bounds"),
    [
        (stats.norm(), (0.5, None)),
        (stats.norm(), (None, -6)),
        (stats.expon(), (1, 2)),
        (stats.beta(0.5, 0.5), None),
        (stats.cauchy(), None),
        (stats.gamma(0.01, scale=100), None),
    ],
)
def test_priors_are_normalised_inside_their_bounds(prior, bounds):
    model = Model.from_function(
        lambda x: -np.abs(x - 0.3), {"x": Parameter(prior=prior, bounds=bounds)}, vectorized=True
    )
    low, high = (None, None) if bounds is None else bounds
    ends = prior.cdf([-np.inf if low is None else low, np.inf if high is None else high])
    grid = prior.ppf(ends[0] + np.diff(ends) * (np.arange(10**5) + 0.5) / 10**5)
    assert_right(model.evidence(), np.log(np.mean(np.exp(-np.abs(grid - 0.3)))))


def test_draws_are_the_posterior_in_natural_units():
    draws = problems.beta_binomial()[0].evidence().draws["p"]
    assert draws.shape[0] == 1
    assert stats.kstest(draws[0], stats.beta(4, 8).cdf).statistic < 0.03
    draws = problems.two_peaks()[0].evidence().draws["x"]
    assert draws.shape[2:] == (2,)
    assert np.mean(draws[..., 0] > 0) == pytest.approx(0.7, abs=0.03)


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
def test_arviz_reads_our_draws_and_we_read_its():
    arviz = pytest.importorskip("arviz")
    model, truth = problems.boundary()
    draws = model.evidence().draws
    data = arviz.convert_to_dataset(draws)
    assert data["x"].dims[:2] == ("chain", "draw")
    assert_allclose(data["x"].mean(("chain", "draw")), draws["x"][0].mean(axis=0))
    assert model.evidence("bridge", draws=data).log_evidence == pytest.approx(truth, abs=0.05)


def sticky_chains(distribution, steps=2000, chains=4):
    """Autocorrelated draws with exactly this distribution, of shape (steps, chains)."""
    z = np.random.default_rng(0).normal(size=(steps, chains))
    for step in range(1, steps):
        z[step] = 0.8 * z[step - 1] + 0.6 * z[step]
    return distribution.ppf(special.ndtr(z))


@pytest.mark.parametrize(
    "form", [lambda p: {"p": p.T}, lambda p: {"p": p.ravel()}, lambda p: p[..., None]]
)
def test_bridge_from_other_samplers_draws(form):
    model, truth = problems.beta_binomial()
    assert_right(model.evidence("bridge", draws=form(sticky_chains(stats.beta(4, 8)))), truth)


def test_bridge_notices_draws_of_something_else():
    model, _ = problems.beta_binomial()
    result = model.evidence("bridge", draws={"p": sticky_chains(stats.beta(8, 8))})
    assert "do not follow" in result.reason
    one_peak = np.random.default_rng(0).normal(-4, 1, (3000, 2))
    assert "never visited" in problems.two_peaks()[0].evidence("bridge", draws=one_peak).reason


@pytest.mark.parametrize("delta", [0, 0.01])
def test_harmonic_means_solve_their_equation(delta):
    p = np.random.default_rng(0).beta(4, 8, 2000)
    options = {"delta": 0} if delta == 0 else {}
    result = problems.beta_binomial()[0].evidence("harmonic-mean", draws={"p": p}, **options)
    terms = 1 / (delta + (1 - delta) * stats.binom.pmf(3, 10, p) / np.exp(result.log_evidence))
    assert terms.mean() == pytest.approx(1, abs=1e-8)
    slope = np.mean(terms * (1 - delta * terms))
    assert result.error == pytest.approx(terms.std() / np.sqrt(2000) / slope, rel=0.2)
    assert "Not reliable: the harmonic mean" in str(result)


def test_results_depend_on_the_seed_alone_and_can_be_pickled():
    model, _ = problems.radiata_independent(
        np.random.default_rng(0).normal(30, 9, (20, 3)) * [1, 1, 100]
    )
    options = {"method": "stepping-stone", "stones": 10, "length": 300, "chains": 2, "seed": 3}
    alone = model.evidence(**options)
    with joblib.parallel_config(n_jobs=2):
        together = pickle.loads(pickle.dumps(model.evidence(**options)))
    assert (together.log_evidence, together.calls) == (alone.log_evidence, alone.calls)
    assert_array_equal(together.draws["noise"], alone.draws["noise"])


def test_progress_is_shown_on_request(capsys):
    problems.beta_binomial()[0].evidence(progress=True)
    assert "Evidence" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "nested"}, "Choose from 'auto'"),
        ({"tolerance": 0}, "tolerance is 0"),
        ({"stones": 10}, "stones is not used by method='auto'"),
        ({"method": "thermodynamic", "length": 5}, "100 or more"),
        ({"method": "harmonic-mean", "delta": 1}, "delta is 1"),
        ({"method": "bridge", "draws": {"q": np.ones(200)}}, "draws lacks p"),
        ({"method": "bridge", "draws": {"p": np.full(20, 0.5)}}, "at least 100"),
        ({"method": "bridge", "draws": {"p": np.linspace(-1, 1, 200)}}, "p = -1.0 at draw 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        problems.beta_binomial()[0].evidence(**options)


def of_one(function, prior, value=None):
    return Model.from_function(function, {"a": Parameter(value, prior=prior)}, vectorized=True)


@pytest.mark.parametrize("seed", range(4))
def test_a_spike_on_a_broad_peak_is_found(seed):
    parts = stats.norm(0, 0.5), stats.norm(0.2, 0.03)
    model = of_one(
        lambda a: np.logaddexp(*(p.logpdf(a).sum(axis=1) for p in parts)), stats.norm(np.zeros(4))
    )
    truth = np.log(sum(stats.norm(0, np.hypot(1, p.std())).pdf(p.mean()) ** 4 for p in parts))
    assert_right(model.evidence(seed=seed), truth)


def test_a_needle_at_the_starting_value_is_counted_or_doubted():
    parts = stats.norm(0, 0.5), stats.norm(1, 1e-6)
    model = of_one(lambda a: np.logaddexp(*(p.logpdf(a) for p in parts)), stats.norm(), 1.0)
    truth = np.log(sum(stats.norm(0, np.hypot(1, p.std())).pdf(p.mean()) for p in parts))
    assert_right(model.evidence(), truth)
    assert "tempering missed" in model.evidence("smc").reason


def test_a_von_mises_prior_is_one_turn():
    model = of_one(lambda a: 5 * np.cos(a - 3), stats.vonmises(1.0))
    assert_right(model.evidence(), np.log(special.i0(abs(1 + 5 * np.exp(3j))) / special.i0(1)))


@pytest.mark.parametrize(
    "prior",
    [stats.invgamma(1e-3, scale=1e-3), stats.gamma(1e-3, scale=1e3), stats.beta(0.01, 0.01)],
)
def test_mass_beyond_floating_point_is_doubted(prior):
    assert not of_one(np.zeros_like, prior).evidence(max_calls=10**5).reliable


def test_a_vague_prior_is_harmless_where_the_likelihood_vanishes():
    """Three events in unit time under Gamma(a, a): a negative binomial."""
    model = of_one(lambda a: 3 * np.log(a) - a - np.log(6), stats.gamma(1e-3, scale=1e3))
    assert_right(model.evidence(), stats.nbinom.logpmf(3, 1e-3, 1e-3 / 1.001))


@pytest.mark.parametrize(
    ("method", "options"), [("smc", {"max_calls": 500_000}), ("stepping-stone", {"length": 1000})]
)
def test_tempering_enters_a_funnels_neck(method, options):
    model, truth = problems.funnel()
    result = model.evidence(method, **options)
    assert abs(result.log_evidence - truth) < 3 * result.error < 1
