"""How each family's fit or evidence becomes a picture's subject."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpevidence.checks import Array
from gpevidence.checks.columns import Column
from gpevidence.checks.table import Table
from gpevidence.gp import GP
from gpevidence.gp.experts import Experts, ExpertsFit
from gpevidence.model import Comparison, Distribution, Evidence, Fit, Model, Prediction
from gpevidence.models import ODE, Linear, SparseBayes, StateSpaceFit
from gpevidence.plot.canvas import kind_of
from gpevidence.plot.subject import Subject

Result = Fit | ExpertsFit | Evidence


def subject_of(result: Any) -> Subject:
    require(result, Result, "a fit or an evidence")
    model = result.model
    if isinstance(model, GP | Experts):
        return _of_process(result)
    if isinstance(model, Linear | SparseBayes):
        if not model.X.shape[1]:
            raise ValueError("This model has no inputs to draw it against. Print it instead.")
        return _plain(model.X, model._names or (), model.y, result.predict, model._y_names)
    if isinstance(model, ODE):
        return _plain(model.t[:, None], ("t",), model.y, result.predict, model.observed)
    if isinstance(result, StateSpaceFit):
        return _of_steps(result)
    raise TypeError(
        f"This {type(result).__name__} does not predict y from inputs, so it has no such picture. "
        "Try plot.profile or plot.path for a fit, and plot.draws for an evidence."
    )


def _of_process(result: Any) -> Subject:
    data = result.model._data
    rows, like_the_data, words = data.rows, {}, []
    # Weight 1 and no error bar, which predict assumes, may be like none of the rows.
    if (rows.weights != 1).any():
        like_the_data["weights"] = np.median(rows.weights)
        words.append("weight")
    if rows.y_error.any():
        like_the_data["y_error"] = np.median(rows.y_error)
        words.append("error bar")

    def predict(X: Array, **options: Any) -> Distribution:
        own: Distribution = result.predict(data.table.with_values(X), **(options or like_the_data))
        return own

    return Subject(
        data.table.with_values(rows.X),
        rows.y[:, None],
        [data.y_name or "y"],
        predict,
        rows.y_error if rows.y_error.any() else None,
        observed=f" of median {' and '.join(words)}" * bool(words),
        longitudes=_longitudes(result.model) if isinstance(result.model, GP) else (),
    )


def _longitudes(model: GP) -> tuple[int, ...]:
    nodes = (n for n in model._binding.kernel.walk() if getattr(n, "metric", None) == "lonlat")
    return tuple(0 if node._indices is None else int(node._indices[0]) for node in nodes)


def _of_steps(fit: StateSpaceFit) -> Subject:
    y = fit.model.y

    def predict(X: Array) -> Prediction:
        steps = X[:, 0].astype(int)
        ahead = steps.max() + 1 - len(y)
        parts = [fit.fitted, fit.forecast(ahead)] if ahead > 0 else [fit.fitted]
        mean, std, latent = np.hstack([(p.mean, p.std, p.latent_std) for p in parts])[:, steps]
        return Prediction(mean, latent**2, std**2 - latent**2)

    return _plain(np.arange(float(len(y)))[:, None], ("step",), y, predict)._replace(steps=True)


def _plain(
    X: Array, names: tuple[str, ...], y: Array, predict: Any, outputs: Sequence[str] = ("",)
) -> Subject:
    y = y.reshape(len(X), -1)
    if not all(outputs):
        outputs = [f"y{number}" for number in range(y.shape[1])] if y.shape[1] > 1 else ["y"]
    return Subject(Table(X, (Column(),) * X.shape[1], names), y, outputs, predict)


def require(given: Any, kinds: Any, wanted: str) -> None:
    if isinstance(given, kinds):
        return
    way_out = ""
    if isinstance(given, Model | Experts):
        way_out = " Pass what its fit() or evidence() returned."
    elif isinstance(given, Comparison):
        way_out = " Pass one model's evidence, as in comparison[comparison.best]."
    elif hasattr(given, "best") and hasattr(given, "comparison"):
        way_out = " Pass its best or its comparison."
    raise TypeError(f"This picture is of {wanted}, but was given {kind_of(given)}.{way_out}")


def require_names(names: Sequence[Any]) -> None:
    if any(isinstance(name, Axes) for name in names):
        raise TypeError("This picture takes parameters' names first. Give the axes as ax=.")
