import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpevidence import GP, GPRegressor, Parameter, compare, warps
from gpevidence import kernels as k
from tests.support import noisy_surface, numerical_gradient, random_kernel, reference_data

X, latent = noisy_surface(rows=60, noise=0.2)
y = np.exp(latent) / 10
NEW = np.array([[0.2, 0.4], [0.9, 0.1], [3.0, -2.0]])
WARPS = [
    *("log", "boxcox", "yeojohnson", "logit", "sinh-arcsinh", "tanh"),
    *(warps.BoxCox(power) for power in (0.0, -1.0, 2.0)),
    *(warps.YeoJohnson(power) for power in (-1.0, 3.0)),
    warps.Logit(-1, 2),
    ["boxcox", warps.SinhArcsinh(0.3, 0.8), warps.Tanh(1), "yeojohnson", "yeojohnson"],
]


def test_the_log_warp_is_a_plain_process_on_the_log():
    warped, plain = GP(X, y, warp="log").fit(), GP(X, np.log(y)).fit()
    expected = plain.log_marginal_likelihood - np.log(y).sum()
    assert warped.log_marginal_likelihood == pytest.approx(expected, abs=1e-5)
    for ours, normal in ((warped.predict(NEW), plain.predict(NEW)), (warped.loo(), plain.loo())):
        truth = stats.lognorm(normal.std, scale=np.exp(normal.mean))
        got = ours.median, ours.mean, ours.std, *ours.interval(0.9), ours.log_density(ours.mean)
        wanted = truth.median(), truth.mean(), truth.std(), *truth.interval(0.9)
        assert_allclose(got, [*wanted, truth.logpdf(ours.mean)], rtol=2e-3, atol=1e-4)
    assert_allclose(np.log(warped.sample(NEW, 5)), plain.sample(NEW, 5), atol=5e-3)
    assert (warped.predict(NEW).log_density([0, -1, -2]) == -np.inf).all()


@pytest.mark.parametrize(
    ("name", "peer"), [("BoxCox", stats.boxcox), ("YeoJohnson", stats.yeojohnson)]
)
def test_a_power_is_scipys(name, peer):
    seen = y if name == "BoxCox" else stats.zscore(y)
    z, slope = peer(seen, 0.4), (peer(seen + 1e-7, 0.4) - peer(seen - 1e-7, 0.4)) / 2e-7
    jacobian = np.log(slope * seen.std() / y.std()).sum()
    fit = GP(X, y, warp=getattr(warps, name)(Parameter(0.4, fixed=True))).fit()
    assert fit.log_likelihood == pytest.approx(GP(X, z).fit().log_likelihood + jacobian, abs=1e-4)


@pytest.mark.parametrize("warp", WARPS, ids=str)
def test_the_density_integrates_to_one_and_to_the_moments(warp):
    fit = GP(X, y, warp=warp).condition()
    for x in NEW:
        p = fit.predict(x)
        levels = stats.norm.cdf(np.linspace(-7, 7, 8001))
        edges = p.quantile(levels)[:, 0]
        kept = np.abs(edges) > 1e-200  # a high power's left tail underflows
        edges, lost = edges[kept], levels[kept][0]
        # The density may jump at the ends of the data, so no cell lies across them.
        edges = np.union1d(edges, np.clip([y.min(), y.max()], edges[0], edges[-1]))
        logged = edges[0] > 0
        along = np.log(edges) if logged else edges
        nodes = (along[:-1] + np.diff(along) * (0.5 + np.array([[-1], [1]]) / 12**0.5)).ravel()
        nodes = np.exp(nodes) if logged else nodes
        logs = fit.predict(np.tile(x, (len(nodes), 1))).log_density(nodes)
        masses = np.exp(logs) * nodes**logged * np.tile(np.diff(along), 2) / 2
        total, mean, square = (masses @ nodes**j for j in range(3))
        assert total + lost == pytest.approx(1, abs=1e-4)
        # Where a power is continued, the inverse has a kink that the quadrature feels.
        assert_allclose([p.mean[0], p.std[0]], [mean, np.sqrt(square - mean**2)], rtol=0.02)


@pytest.mark.parametrize("warp", WARPS, ids=str)
@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_gradients(warp, solver):
    errors = 0.1 * y if solver == "dense" else None
    model = GP(X, y, k.Matern32(columns=0), warp=warp, y_error=errors, mean="linear", solver=solver)
    values = model.condition().parameters
    gradient = model.energy(values, gradient=True)[1]
    for name, slope in numerical_gradient(model.energy, values, values, 1e-4).items():
        assert_allclose(gradient[name], slope, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("warp", ["boxcox", "yeojohnson", "sinh-arcsinh", "tanh"])
def test_a_fitted_warp_helps_and_has_no_units(warp):
    fit, scaled = (GP(X, y * unit, warp=warp).fit() for unit in (1, 1e9))
    assert fit.converged and fit.log_likelihood > GP(X, y).fit().log_likelihood + 5
    assert scaled.log_likelihood + 60 * np.log(1e9) == pytest.approx(fit.log_likelihood, abs=0.01)
    assert "Warp: " in str(fit)


def test_box_cox_finds_the_power():
    X, z = noisy_surface(rows=300, noise=0.3)
    fit = GP(X, (z + 3) ** 2, warp="boxcox").fit()
    assert abs(fit.parameters["boxcox.power"] - 0.5) < 3 * fit.standard_errors["boxcox.power"] < 0.4


def real_case(name):
    data = reference_data(name)
    if name == "meuse":
        return data[:, :2], data[:, 4], {}
    kernel = k.Matern32() + k.Periodic(Parameter(1.0, fixed=True))
    return data[:, 0], data[:, 1], {"kernel": kernel, "mean": "linear"}


@pytest.mark.parametrize("name", ["airline", "meuse"])
def test_real_data_prefer_a_warp(name):
    X, y, options = real_case(name)
    rivals = {"plain": None, "warped": "boxcox"}
    result = compare(
        {key: GP(X, y, warp=warp, **options) for key, warp in rivals.items()}, tolerance=0.3
    )
    assert result.evidences["warped"].log_evidence > result.evidences["plain"].log_evidence + 10
    averaged = result.evidences["warped"].predict(X[:3], draws=20)
    assert (averaged.interval(0.99)[0] > 0).all()
    held = np.arange(len(y)) % 4 == 1
    plain, warped = (
        GP(X[~held], y[~held], warp=warp, **options).fit().predict(X[held]).log_density(y[held])
        for warp in rivals.values()
    )
    assert warped.mean() > plain.mean() + 0.1


def test_error_bars_go_through_the_warp():
    fit = GP(X, y, warp="log", y_error=0.05 * y).fit()
    plain = GP(X, np.log(y), y_error=0.05).fit()
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood - np.log(y).sum(), abs=1e-4)
    ours = fit.predict(NEW, y_error=0.3 * fit.predict(NEW).median)
    assert_allclose(np.log(ours.interval()), plain.predict(NEW, y_error=0.3).interval(), atol=5e-3)
    assert fit.model.kind == "approximate"


def test_the_estimator_takes_a_warp():
    estimator = pickle.loads(pickle.dumps(GPRegressor(warp="log").fit(X, y)))
    p = GP(X, y, warp="log").fit().predict(NEW)
    assert str(p).startswith("WarpedPrediction(mean=")
    assert_allclose(estimator.predict(NEW), p.mean)
    assert_allclose(estimator.predict(NEW, return_std=True)[1], p.std)
    assert estimator.sample_y(NEW, 100).min() > 0
    with pytest.raises(ValueError, match="no covariance"):
        estimator.predict(NEW, return_cov=True)


@pytest.mark.parametrize(
    ("warp", "values", "message"),
    [
        ("log", [1, 2, 0, -1], "0 at row 2"),
        ("logit", [0.5, 1, 0.2, 0.1], "row 1.*below 1"),
        ("log", [2, 2, 2, 2], "constant"),
        (["tanh", "log"], [1, 2, 3, 4], "first"),
        ("sqrt", [1, 2, 3, 4], "boxcox"),
    ],
)
def test_refusals(warp, values, message):
    with pytest.raises(ValueError, match=message):
        GP([0, 1, 2, 3], values, warp=warp)


class Exponential(k.Formula):
    """With no derivative in the inputs."""

    def unscaled(self, pairs):
        return k.Block(np.exp(pairs.A @ pairs.B.mT))


@pytest.mark.parametrize("seed", range(25))
def test_an_input_warp_goes_on_any_kernel(seed):
    rng = np.random.default_rng(seed)
    inner = random_kernel(rng) if seed else k.Kumaraswamy(Exponential(columns=[2, 1]), 0.7, 1.4)
    kernel = k.Kumaraswamy(inner, 0.6, 1.7, columns=[None, 1, [2, 0]][seed % 3])
    model = GP(rng.uniform(-1, 1, (25, 3)), rng.normal(size=25), kernel)
    values = model.condition().parameters
    names = [name for name in values if name.startswith("kumaraswamy")]
    gradient = model.energy(values, gradient=True)[1]
    for name, slope in numerical_gradient(model.energy, values, names, 1e-6).items():
        assert_allclose(gradient[name], slope, rtol=1e-4, atol=1e-5)


def test_an_input_warp_follows_a_chirp():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0, 10, (2, 200))
    y = np.sin(0.04 * x**3) + 0.05 * rng.normal(size=200)
    plain, warped = (GP(x, y, kernel).fit() for kernel in (k.RBF(), k.Kumaraswamy(k.RBF())))
    assert warped.log_likelihood > plain.log_likelihood + 20
    assert warped.parameters["kumaraswamy.a"] == pytest.approx(3, abs=1)
    assert np.abs(warped.predict(new).mean - np.sin(0.04 * new**3)).mean() < 0.025
    far = warped.predict([-50, 60])
    assert np.isfinite(far.mean).all() and far.std[1] > 0.5


@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize("warp", ["yeojohnson", "sinh-arcsinh", ["log", "tanh"]], ids=str)
def test_a_flexible_warp_has_sane_tails(warp, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, 380)
    y = np.exp(2 * np.sin(x) + rng.normal(size=380))
    ours, plain = (GP(x[:80], y[:80], warp=w).fit().predict(x[80:]) for w in (warp, None))
    assert ours.log_density(y[80:]).mean() > plain.log_density(y[80:]).mean()
    assert ours.mean.max() < y[:80].max()
