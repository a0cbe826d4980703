import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats
from statsmodels.tsa.statespace.initialization import Initialization
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from gpevidence import GP, NumericalError, Parameter, compare
from gpevidence.kernels import Matern12
from gpevidence.models import StateSpace, System
from tests.support import numerical_gradient, reference_data


def local_level(noise, step, **start):
    return System(transition=1, observation=1, process_noise=step, observation_noise=noise, **start)


def walk(steps=60, seed=0):
    rng = np.random.default_rng(seed)
    return np.cumsum(rng.normal(size=steps)) + rng.normal(size=steps)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e8, 0), (1, 1e9)])
def test_nile_in_any_units(unit, offset):
    flow = reference_data("nile")[:, 1] * unit + offset
    fit = StateSpace(flow, local_level, ["noise", "step"]).fit()
    assert fit.log_likelihood + 99 * np.log(unit) == pytest.approx(-632.545625, abs=1e-6)
    assert fit.parameters["noise"] / unit**2 == pytest.approx(15098.5, rel=2e-4)
    assert fit.parameters["step"] / unit**2 == pytest.approx(1469.18, rel=1e-3)
    assert fit.converged
    assert "restricted" in str(fit)


def test_a_local_level_is_the_likelihood_of_its_differences():
    y = walk()
    covariance = 2.5 * np.eye(59) - np.eye(59, k=1) - np.eye(59, k=-1)
    expected = stats.multivariate_normal(cov=covariance).logpdf(np.diff(y))
    model = StateSpace(y, local_level, {"noise": 1.0, "step": 0.5})
    assert -model.energy() == pytest.approx(expected, abs=1e-10)


def test_standard_deviations_fit_as_variances_do():
    y = 1e5 * walk()
    fit = StateSpace(y, lambda a, b: local_level(a**2, b**2), ["a", "b"]).fit()
    same = StateSpace(y, local_level, ["noise", "step"]).fit()
    assert fit.log_likelihood == pytest.approx(same.log_likelihood, abs=1e-5)


@pytest.mark.parametrize("step", [1e-6, 1e-2, 1, 1e4])
@pytest.mark.parametrize(
    "system",
    [
        local_level,
        lambda noise, step: trend(noise**2, step),
        lambda noise, step: local_level(noise, noise * step),
        lambda noise, step: local_level(noise + 0.1, step, initial_covariance=5),
        lambda noise, step: autoregression(0.9, step, noise),
    ],
)
def test_two_noises_end_where_a_long_search_does(system, step):
    rng = np.random.default_rng(0)
    y = np.cumsum(step**0.5 * rng.normal(size=80)) + rng.normal(size=80)
    y[30:34] = np.nan
    model = StateSpace(y, system, ["noise", "step"])
    assert model.fit().log_likelihood > model.fit({}, starts=3).log_likelihood - 1e-3


def test_a_noise_that_is_not_there_ends_at_its_limit():
    y = np.random.default_rng(0).normal(size=101)
    fit = StateSpace(np.diff(y), local_level, ["noise", "step"]).fit()
    assert fit.parameters["noise"] == pytest.approx(np.diff(y).var(ddof=1), rel=1e-3)
    assert "there is none of this noise" in str(fit)


def multivariate(steps, changing, correlated, start):
    """Three states and two outputs, with a parameter in every matrix."""
    rng = np.random.default_rng(1)
    lead = (steps + 3,) * changing
    A, Z = 0.3 * rng.normal(size=(*lead, 3, 3)), rng.normal(size=(*lead, 2, 3))
    root = rng.normal(size=(*lead, 3, 3))
    drift, offset, sizes = (rng.normal(size=(*lead, *shape)) for shape in ((3,), (2,), (1, 1)))
    starts = {
        "known": lambda p: {"initial_covariance": [p, 1, 2]},
        "diffuse": lambda p: {},
        "mixed": lambda p: {"initial_covariance": [0, p, 2], "diffuse": [0]},
        "stationary": lambda p: {"initial_covariance": "stationary"},
    }

    def system(a, z, q, r, shared, c, m, p):
        return System(
            transition=A + a * np.eye(3),
            observation=Z + z,
            process_noise=q * root @ root.mT,
            observation_noise=(1 + sizes**2) * [[r, shared * correlated], [shared * correlated, 1]],
            drift=c * drift,
            offset=c * offset,
            initial_mean=[m, 0, 1],
            **starts[start](p),
        )

    y = 2 * rng.normal(size=(steps, 2))
    y[rng.random(y.shape) < 0.2] = y[0, 1] = y[7:10] = np.nan
    values = {"a": 0.1, "z": 0.2, "q": 0.7, "r": 0.5, "shared": 0.3, "c": 0.4, "m": -1.0, "p": 3.0}
    return y, system, values


def peer(y, system, start):
    y = np.vstack([y, np.full((3, 2), np.nan)])
    model = KalmanSmoother(2, 3, tolerance=0)
    model.bind(y)
    names = {
        "transition": ("transition", 2),
        "design": ("observation", 2),
        "state_cov": ("process_noise", 2),
        "obs_cov": ("observation_noise", 2),
        "state_intercept": ("drift", 1),
        "obs_intercept": ("offset", 1),
    }
    for theirs, (ours, rank) in names.items():
        value = getattr(system, ours)
        model[theirs] = np.moveaxis(value, 0, -1) if value.ndim > rank else value
    model["selection"], mean = np.eye(3), np.array(system.initial_mean)
    if start == "known":
        model.initialize_known(mean, np.diag(system.initial_covariance))
    elif start == "stationary":
        A, Q = model.transition[..., 0], model.state_cov[..., 0]
        covariance = np.linalg.solve(np.eye(9) - np.kron(A, A), Q.ravel()).reshape(3, 3)
        model.initialize_known(mean, covariance)
    elif start == "diffuse":
        model.initialize_diffuse()
    else:
        flat, proper = np.diag([1.0, 0, 0]), np.diag(system.initial_covariance)
        model.initialize(Initialization.from_components(3, mean * [0, 1, 1], proper, flat))
    return model.smooth()


def likeliest_path(y, system):
    """Under a flat start, by least squares on all the states at once."""
    A, Z, Q, R, drift, offset = (
        np.broadcast_to(each, (43, *each.shape[-rank:]))
        for each, rank in zip(astuple(system), (2, 2, 2, 2, 1, 1), strict=False)
    )
    states, equations = np.eye(120).reshape(40, 3, 120), []
    for k, seen in enumerate(~np.isnan(y)):
        equations.append((Z[k][seen] @ states[k], (y[k] - offset[k])[seen], R[k][seen][:, seen]))
        if k:
            equations.append((states[k] - A[k - 1] @ states[k - 1], drift[k - 1], Q[k - 1]))
    white = np.vstack(
        [np.linalg.solve(np.linalg.cholesky(C), np.c_[M, b]) for M, b, C in equations]
    )
    return np.linalg.lstsq(white[:, :-1], white[:, -1])[0].reshape(40, 3)


STARTS = {"known": 0, "stationary": 0, "mixed": 1, "diffuse": 3}


@pytest.mark.filterwarnings("ignore:The univariate filtering approach")
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("changing", [False, True])
def test_a_multivariate_model_with_gaps(changing, correlated, start, monkeypatch):
    monkeypatch.setattr("gpevidence.numerics.kalman._MOST_STEPS", 11)
    y, system, values = multivariate(40, changing, correlated, start)
    model, expected = StateSpace(y, system, values), peer(y, system(**values), start)
    fit = model.condition()
    # statsmodels counts log 2π for the observations that the diffuse states use up.
    constant = STARTS[start] * np.log(2 * np.pi) / 2
    assert fit.log_likelihood == pytest.approx(expected.llf + constant, abs=1e-8)

    def assert_same(got, theirs, steps):
        assert_allclose(got, np.moveaxis(theirs, -1, 0)[steps], atol=1e-7)

    # Its diffuse smoother is wrong at first if the transition changes.
    if start == "diffuse":
        assert_allclose(fit.smoothed.mean, likeliest_path(y, system(**values)), atol=1e-7)
    assert_same(fit.smoothed.mean[5:], expected.smoothed_state, slice(5, 40))
    assert_same(fit.smoothed.covariance[5:], expected.smoothed_state_cov, slice(5, 40))
    assert_same(fit.filtered.mean[5:], expected.filtered_state, slice(5, 40))
    assert_same(fit.filtered.covariance[5:], expected.filtered_state_cov, slice(5, 40))
    forecast, Z = fit.forecast(3), np.broadcast_to(system(**values).observation, (43, 2, 3))[40:]
    assert_same(forecast.mean, expected.forecasts, slice(40, None))
    latent = Z @ np.moveaxis(expected.predicted_state_cov, -1, 0)[40:43] @ Z.mT
    assert_allclose(forecast.latent_std**2, latent.diagonal(axis1=1, axis2=2))
    noise = np.broadcast_to(system(**values).observation_noise, (43, 2, 2))[40:]
    assert_allclose(forecast.std**2, (latent + noise).diagonal(axis1=1, axis2=2))

    gradient = model.energy(gradient=True)[1]
    for name, slope in numerical_gradient(model.energy, values, values, 1e-3).items():
        assert gradient[name] == pytest.approx(slope, rel=1e-6, abs=1e-7)


def test_an_entry_that_is_zero_still_has_a_slope():
    y, system, values = multivariate(30, False, True, "known")
    model = StateSpace(y, system, values | {"shared": 0.0})
    slope = numerical_gradient(model.energy, {"shared": 0.0}, ["shared"])["shared"]
    assert model.energy(gradient=True)[1]["shared"] == pytest.approx(slope, rel=1e-6)


def trend(noise=1.0, bend=0.0):
    return System(
        transition=[[1, 1], [0, 1]],
        observation=[1, 0],
        process_noise=[0, bend],
        observation_noise=noise,
    )


def test_a_diffuse_line_is_recursive_least_squares():
    y, t = walk(20), np.arange(20)
    fit = StateSpace(y, trend).condition()
    assert_allclose(fit.filtered.std[0], [1, np.inf])
    assert_allclose(fit.filtered.mean[0], [y[0], np.nan])
    for k in (1, 7, 19):
        design = np.vander(t[: k + 1] - k, 2, increasing=True)
        assert_allclose(fit.filtered.mean[k], np.linalg.lstsq(design, y[: k + 1])[0])
        assert_allclose(fit.filtered.covariance[k], np.linalg.inv(design.T @ design))
    design = np.vander(t, 2, increasing=True)
    assert_allclose(fit.smoothed.covariance[0], np.linalg.inv(design.T @ design))


def test_a_regressor_that_starts_faint_is_still_least_squares():
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(200), rng.normal(size=200) * np.where(np.arange(200) < 70, 1e-7, 1)]
    y = X @ [3, 2] + rng.normal(size=200)
    system = System(transition=np.eye(2), observation=X, process_noise=0, observation_noise=1)
    filtered = StateSpace(y, lambda: system).condition().filtered
    for k in (30, 71, 150, 199):
        inverse = np.linalg.pinv(X[: k + 1])
        assert_allclose(filtered.mean[k], inverse @ y[: k + 1])
        assert_allclose(filtered.covariance[k], inverse @ inverse.T)


def test_a_diffuse_start_needs_no_observation_noise():
    y = walk()
    fit = StateSpace(y, lambda bend: trend(0, bend), ["bend"]).fit()
    bends = np.diff(y, 2)
    assert fit.log_likelihood == pytest.approx(
        stats.norm(0, np.mean(bends**2) ** 0.5).logpdf(bends).sum()
    )


def autoregression(phi, step, noise):
    return replace(local_level(noise, step), transition=phi, initial_covariance="stationary")


def test_an_autoregression_is_a_gaussian_process():
    y, t = walk(80), np.arange(90.0)
    y[20:25] = np.nan
    seen = ~np.isnan(y)
    fit = StateSpace(y, autoregression, ["phi", "step", "noise"]).fit()
    same = GP(t[:80][seen], y[seen], Matern12(), mean="zero").fit()
    assert fit.log_likelihood == pytest.approx(same.log_likelihood, abs=1e-4)
    for ours, theirs in (
        (fit.fitted, same.predict(t[:80])),
        (fit.forecast(10), same.predict(t[80:])),
    ):
        assert_allclose([ours.mean, ours.std], [theirs.mean, theirs.std], rtol=1e-2, atol=1e-2)


def test_a_long_series_forgets_its_start():
    y = walk(30_000)
    model = StateSpace(y, local_level, ["noise", "step"])
    fit = model.fit()
    for name, error in fit.standard_errors.items():
        assert abs(fit.parameters[name] - 1) < 3 * error < 0.1
    values = {"noise": 2.0, "step": 0.5}
    for name, slope in numerical_gradient(model.energy, values, values, 1e-3).items():
        assert model.energy(values, gradient=True)[1][name] == pytest.approx(slope, rel=1e-7)
    assert_allclose(fit.filtered.mean[-1], fit.smoothed.mean[-1])


def test_threads_share_a_fit():
    def answers(fit):
        return np.r_[fit.forecast(3).std, fit.fitted.mean, fit.filtered.mean[2:, 1]]

    model = StateSpace(walk(3000), lambda: trend(1.0, 0.1))
    with ThreadPoolExecutor(4) as pool:
        for each in pool.map(answers, [model.condition()] * 4):
            assert_allclose(each, answers(model.condition()), rtol=1e-12)


def test_evidence_matches_quadrature_and_compares():
    y, prior = walk(), stats.lognorm(1.0)

    def proper(step):
        return local_level(1.0, step, initial_covariance=100)

    model = StateSpace(y, proper, {"step": Parameter(prior=prior)})
    logs = np.linspace(-5, 4, 200)
    heights = [log - model.energy({"step": np.exp(log)}) for log in logs]
    result = model.evidence()
    truth = special.logsumexp(heights) + np.log(logs[1] - logs[0])
    assert result.reliable and abs(result.log_evidence - truth) < 3 * result.error
    assert "flat" in str(compare({"walk": result, "flat": StateSpace(y, lambda: proper(0))}))
    with pytest.raises(ValueError, match="initial_covariance"):
        compare({"walk": result, "diffuse": StateSpace(y, lambda: local_level(1, 1))})


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_sigma_points_equal_the_kalman_filter_on_a_linear_model(one_at_a_time):
    y, system, values = multivariate(25, True, True, "known")

    def as_function(matrices):
        if one_at_a_time:
            return lambda x, k: matrices[k] @ [float(entry) for entry in x]
        return lambda x, k: matrices[k] @ x

    def nonlinear(**values):
        linear = system(**values)
        A, Z = map(as_function, (linear.transition, linear.observation))
        return replace(linear, transition=A, observation=Z)

    models = [StateSpace(y, each, values) for each in (nonlinear, system)]
    assert [model.kind for model in models] == ["approximate", "exact"]

    def results(model):
        fit, (energy, gradient) = model.condition(), model.energy(gradient=True)
        yield from (energy, list(gradient.values()), fit.filtered.mean, fit.smoothed.covariance)
        yield from (fit.forecast(2).mean, fit.forecast(2).std, fit.fitted.latent_std)

    for got, expected in zip(*map(results, models), strict=True):
        assert_allclose(got, expected, rtol=1e-6, atol=1e-7)


def test_sigma_points_give_the_moments_of_a_square():
    def system():
        square = lambda x, k: x**2  # noqa: E731
        start = {"initial_mean": 2, "initial_covariance": 0.25}
        return System(
            transition=1, observation=square, process_noise=0, observation_noise=0.1, **start
        )

    expected = stats.norm(4.25, np.sqrt(4 * 4 * 0.25 + 2 * 0.25**2 + 0.1)).logpdf(5)
    assert StateSpace([5.0], system).condition().log_likelihood == pytest.approx(expected)


def test_a_noisy_pendulum_is_recovered():
    def pendulum(gravity, push, noise):
        def swing(state, step):
            angle, speed = state
            speed = speed - 0.05 * gravity * np.sin(angle)
            return angle + 0.05 * speed, speed

        return System(
            transition=swing,
            observation=lambda state, step: np.sin(state[0]),
            process_noise=[0, push],
            observation_noise=noise,
            initial_mean=[1.5, 0],
            initial_covariance=0.01,
        )

    truth, rng = {"gravity": 9.81, "push": 0.002, "noise": 0.01}, np.random.default_rng(0)
    swing, states = pendulum(**truth).transition, [np.array([1.5, 0])]
    for step in range(199):
        states.append(np.array(swing(states[-1], step)) + rng.normal(0, [0, 0.002**0.5]))
    angles = np.array(states)[:, 0]
    y = np.sin(angles) + 0.1 * rng.normal(size=200)
    fit = StateSpace(y, pendulum, {"gravity": 7.0, "push": None, "noise": None}).fit()
    for name, error in fit.standard_errors.items():
        assert abs(fit.parameters[name] - truth[name]) < 3 * error < 2 * truth[name]
    assert np.mean(np.abs(fit.smoothed.mean[:, 0] - angles) < 2 * fit.smoothed.std[:, 0]) > 0.85
    assert "approximate" in str(fit)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"observation": [1, 0, 0]}, ValueError, r"observation has shape \(3,\)"),
        ({"process_noise": [[1, 0.5], [0, 1]]}, ValueError, "not symmetric"),
        ({"process_noise": [[1, 2], [2, 1]]}, NumericalError, "negative variance"),
        ({"observation_noise": np.nan}, NumericalError, "observation_noise is not finite"),
        ({"observation_noise": 0}, NumericalError, "no variance"),
        ({"offset": np.zeros(5)}, ValueError, "5 steps"),
        ({"transition": np.eye(2)}, NumericalError, "diffuse start of state 1"),
        ({"initial_covariance": "stationary"}, NumericalError, "not stable"),
        ({"initial_covariance": "flat"}, ValueError, "stationary"),
        ({"diffuse": [2]}, ValueError, "from 0 to 1"),
        ({"observation": lambda x, k: x[0]}, ValueError, "cannot start diffuse"),
        ({"observation": lambda x, k: x, "initial_covariance": 1}, ValueError, "Return 1 number"),
    ],
)
def test_a_bad_system_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        StateSpace(walk(), lambda: replace(trend(), **changes)).fit()


@pytest.mark.parametrize("y", [[1.0], [1.0, 3.0], [2.0] * 5])
def test_two_noises_on_next_to_no_data(y):
    assert np.isfinite(StateSpace(y, local_level, ["noise", "step"]).fit().forecast().std).all()


@pytest.mark.parametrize("y", [[], [np.nan], [1, np.inf], np.ones((2, 2, 2)), ["a"]])
def test_bad_observations_are_refused(y):
    with pytest.raises(ValueError, match=r"^y "):
        StateSpace(y, trend)


@pytest.mark.parametrize("field", ["offset", "drift"])
@pytest.mark.parametrize(("unit", "level"), [(1, 20), (1e4, 1e6), (1e-6, 0)])
def test_an_autoregression_about_a_mean_in_any_units(field, unit, level):
    z = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=200))

    def system(phi, step, shift):
        return replace(autoregression(phi, step, 0), **{field: shift})

    parameters = {"phi": Parameter(0.5, bounds=(-1, 1)), "step": None, "shift": None}
    fit = StateSpace(unit * z + level, system, parameters).fit()
    same = GP(np.arange(200), unit * z + level, Matern12(), noise=0).fit()
    assert fit.log_likelihood == pytest.approx(same.log_likelihood, abs=1e-3)
    assert "limit" not in str(fit)


def test_a_covariance_between_outputs_in_large_units():
    y = 1e4 * np.random.default_rng(0).multivariate_normal([0, 0], [[1, 1], [1, 2]], 100)

    def system(a, b, c):
        noise = [[a, c], [c, b]]
        return System(transition=np.eye(2), observation=1, process_noise=0, observation_noise=noise)

    fit = StateSpace(y, system, ["a", "b", "c"]).fit()
    assert_allclose(list(fit.parameters.values()), np.cov(y.T)[[0, 1, 0], [0, 1, 1]], rtol=2e-3)


@pytest.mark.parametrize("field", ["transition", "observation", "process_noise"])
def test_a_flat_array_as_long_as_y_changes_with_the_step(field):
    changing = np.linspace(0.5, 1, 60)
    flat, full = (
        StateSpace(walk(), lambda each=each: replace(local_level(1, 1), **{field: each})).energy()
        for each in (changing, changing[:, None, None])
    )
    assert flat == full


@pytest.mark.parametrize("vague", [1e3, 1e8])
def test_a_vague_start_is_smoothed_as_well_as_a_diffuse_one(vague):
    y, system = 1e-3 * walk(), trend(1e-6, 1e-9)
    diffuse = StateSpace(y, lambda: system).condition()
    proper = StateSpace(y, lambda: replace(system, initial_covariance=vague)).condition()
    assert_allclose(proper.smoothed.std, diffuse.smoothed.std, rtol=1e-6)
    assert_allclose(proper.filtered.mean[1:], diffuse.filtered.mean[1:], atol=1e-9)
    assert proper.filtered.std[0, 1] == pytest.approx(vague**0.5)


def test_functions_that_branch_or_leave_their_domain():
    def system(start):
        return System(
            transition=lambda x, k: x if k < 10 else max(x[0], 0),
            observation=lambda x, k: math.log(x[0]),
            process_noise=1e-4,
            observation_noise=0.01,
            initial_mean=start,
            initial_covariance=1e-4,
        )

    fit = StateSpace(np.full(20, -1.0), system, {"start": 1.0}).fit()
    assert fit.parameters["start"] == pytest.approx(np.exp(-1), rel=0.01)
    with pytest.raises(TypeError, match=r"cannot take the parameters \['begin'\]"):
        StateSpace(np.ones(3), system, ["begin"])


@pytest.mark.parametrize("as_function", [False, True])
def test_growing_dynamics_keep_their_covariance_over_many_steps(as_function):
    A, Q = np.array([[1.05, 0.3], [-0.3, 1.05]]), 0.1 * np.eye(2)
    y = np.random.default_rng(0).normal(size=400)
    m, P, expected = np.zeros(2), np.eye(2), 0.0
    for value in y:
        S = P[0, 0] + 0.5
        expected += stats.norm.logpdf(value, m[0], S**0.5)
        m, P = A @ (m + P[0] * (value - m[0]) / S), A @ (P - np.outer(P[0], P[0]) / S) @ A.T + Q
        P = (P + P.T) / 2
    system = System(
        transition=(lambda state, step: A @ state) if as_function else A,
        observation=[1, 0],
        process_noise=Q,
        observation_noise=0.5,
        initial_mean=[0, 0],
        initial_covariance=np.eye(2),
    )
    assert -StateSpace(y, lambda: system).energy() == pytest.approx(expected, rel=1e-9)
