"""Large data: the satellite set beside GPBoost, UCI sets, GPyTorch's SGPR, and a million rows.

python -m benchmarks.large [satellite] [choice] [uci] [inducing] [million]
"""

import multiprocessing
import resource
import sys
import time

import numpy as np
import pandas as pd

from benchmarks.common import DATA, race, report, table
from gpevidence import GP, Inducing, Vecchia
from gpevidence.kernels import Matern12, Matern32, Matern52, RationalQuadratic

PUBLISHED = {"elevators": 0.394, "kin40k": 0.099, "protein": 0.536}


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def scores(mean, std, y):
    return f"{np.sqrt(np.mean((mean - y) ** 2)):.3f}", f"{np.mean(abs(mean - y) < 1.96 * std):.3f}"


def satellite_data():
    data = pd.read_csv(DATA / "heaton_satellite.csv.gz")
    parts = (data[data.split == name] for name in ("train", "test"))
    return [
        each for part in parts for each in (part[["lon", "lat"]].to_numpy(), part.temp.to_numpy())
    ]


def satellite():
    import gpboost

    X, y, new, truth = satellite_data()

    def ours():
        p = GP(X, y, Matern12(ard=False), mean="linear", solver=Vecchia(20)).fit().predict(new)
        return p.mean, p.std

    def theirs():
        def design(Z):
            return np.c_[np.ones(len(Z)), Z - X.mean(axis=0)]

        options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 20}
        peer = gpboost.GPModel(gp_coords=X, **options)
        peer.fit(y=y, X=design(X))
        p = peer.predict(gp_coords_pred=new, X_pred=design(new), predict_var=True)
        return p["mu"], np.sqrt(p["var"])

    GP(X[:99], y[:99], solver="vecchia").fit()  # load the compiled code
    runs = zip(("ours", "GPBoost"), race(ours, theirs, repeats=1), strict=True)
    rows = [(name, f"{seconds:.1f}", *scores(*p, truth)) for name, (p, seconds) in runs]
    report(("fit and predict", "s", "RMSE", "95% coverage"), rows)


def choice():
    """Kernels are ranked on a tenth of the training rows under each mirror image of the gaps."""
    X, y, new, truth = satellite_data()
    cells = np.transpose([np.unique(column, return_inverse=True)[1] for column in X.T])
    seen = np.zeros(cells.max(axis=0) + 1, bool)
    seen[tuple(cells.T)] = True
    masks, rows = [~np.flip(seen, axes)[tuple(cells.T)] for axes in (0, 1, (0, 1))], []
    rough, smoother = Matern12(metric="rotated"), Matern32(metric="rotated")
    models = {
        "Matern52, constant mean (the default)": (None, "constant"),
        "Matern52 + Matern52, constant mean": (Matern52() + Matern52(), "constant"),
        "Matern12": (Matern12(), "linear"),
        "Matern12, rotated": (rough, "linear"),
        "Matern12 + Matern32, both rotated": (rough + smoother, "linear"),
        "Matern12 + two rotated Matern32": (
            Matern12() + smoother + Matern32(metric="rotated"),
            "linear",
        ),
        "RationalQuadratic, rotated": (RationalQuadratic(metric="rotated"), "linear"),
    }
    for name, (kernel, mean) in models.items():
        fit, errors = GP(X, y, kernel, mean=mean).fit(), []
        for hidden in masks:
            others = GP(X[~hidden], y[~hidden], kernel, mean=mean).condition(fit.parameters)
            errors += [others.predict_mean(X[hidden][::10]) - y[hidden][::10]]
        p, held_out = fit.predict(new), scores(np.hstack(errors), 1, 0)[0]
        rows.append((name, f"{fit.log_likelihood:,.0f}", held_out, *scores(p.mean, p.std, truth)))
    report(("kernel", "log likelihood", "RMSE in training gaps", "test RMSE", "coverage"), rows)


def split(name):
    """64% of the rows to train on and 20% to test, with y whitened as in Wang and others."""
    data = np.random.default_rng(0).permutation(table(f"uci_{name}"))
    train, test = data[: int(0.64 * len(data))], data[int(0.8 * len(data)) :]
    spread = train[:, -1].std()
    return train[:, :-1], train[:, -1] / spread, test[:, :-1], test[:, -1] / spread


def uci():
    def row(name):
        X, y, new, truth = split(name)
        fit, fitting = timed(lambda: GP(X, y).fit())
        mean, predicting = timed(lambda: fit.predict_mean(new))
        times = (f"{seconds:.1f}" for seconds in (fitting, predicting))
        return name, fit.solver, *times, scores(mean, 1, truth)[0], f"{PUBLISHED[name]}"

    report(("set", "solver", "fit s", "mean s", "RMSE", "published"), [*map(row, PUBLISHED)])


def inducing():
    import gpytorch
    import torch

    X, y, *_ = split("elevators")
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = GP(X, y, Matern52(np.full(18, 5.0), 1.0), noise=0.2, mean="zero", solver=Inducing(500))
    points = torch.tensor(np.array(model.condition()._near.Z))
    inputs, outputs = torch.tensor(X), torch.tensor(y)

    class Peer(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(inputs, outputs, gpytorch.likelihoods.GaussianLikelihood())
            base = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(ard_num_dims=18))
            self.kernel = gpytorch.kernels.InducingPointKernel(base, points, self.likelihood)
            self.kernel.inducing_points.requires_grad_(False)
            self.double()
            base.outputscale, base.base_kernel.lengthscale, self.likelihood.noise = 1.0, 5.0, 0.2

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(0 * x[:, 0], self.kernel(x))

    peer = Peer()
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(peer.likelihood, peer)

    def theirs():
        peer.zero_grad()
        (energy := -len(y) * bound(peer(inputs), outputs)).backward()
        return energy.item()

    runs = race(lambda: model.energy(gradient=True)[0], theirs, repeats=7)
    rows = [
        (name, f"{s:.3f}", f"{e:.2f}") for name, (e, s) in zip(("ours", "SGPR"), runs, strict=True)
    ]
    report(("value and gradient", "s", "energy"), rows)


def field_fit(rows, frequency):
    """In a process of its own, so that the time and the peak of memory are a user's."""
    rng = np.random.default_rng(1)
    X, waves = rng.random((rows + 2000, 2)), frequency * rng.standard_t(5, (60, 2))
    f = sum(np.cos(X @ wave + rng.uniform(0, 7)) for wave in waves) / np.sqrt(30)
    y = f + 0.1 * rng.normal(size=len(f))
    fit, seconds = timed(lambda: GP(X[:rows], y[:rows]).fit())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    p = fit.predict(X[rows:])
    return fit.solver, f"{seconds:.1f}", f"{peak:.2f}", *scores(p.mean, p.latent_std, f[rows:])


def million():
    rows = []
    for name, frequency in (("smooth", 2), ("rough", 100)):
        for size in (10**5, 10**6):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                rows.append((f"{name}, {size:,}", *pool.apply(field_fit, (size, frequency))))
    report(("field", "solver", "fit s", "peak GB", "RMSE of f", "coverage of f"), rows)


if __name__ == "__main__":
    for part in (satellite, choice, uci, inducing, million):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            # GPBoost's and PyTorch's OpenMP libraries cannot share a process.
            (process := multiprocessing.get_context("spawn").Process(target=part)).start()
            process.join()
