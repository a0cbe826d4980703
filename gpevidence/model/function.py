"""A model from a user's own log likelihood."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError, as_numbers
from gpevidence.inference.search import Search
from gpevidence.model.base import Model
from gpevidence.model.energy import LogLikelihood
from gpevidence.model.fingerprint import Fingerprint
from gpevidence.model.fit import Fit
from gpevidence.model.integrand import Integrand
from gpevidence.model.plan import Mode, Plan, Rung
from gpevidence.parameters import Layout, Value
from gpevidence.parameters.differences import either_side, sizes_of
from gpevidence.parameters.named import named_requests

_STARTS = 8
_ARITHMETIC = (ArithmeticError, np.linalg.LinAlgError)


class FunctionModel(Model[Fit]):
    """See `Model.from_function`."""

    def __init__(
        self,
        log_likelihood: Callable[..., Any],
        parameters: Mapping[str, Value],
        gradient: Callable[..., Any] | None,
        vectorized: bool,
        observations: Any,
    ) -> None:
        if not callable(log_likelihood):
            raise TypeError(f"log_likelihood is {log_likelihood!r}. Give a function.")
        self._layout = Layout(named_requests(parameters))
        self._function = _Function(
            log_likelihood, gradient, vectorized, self._layout, list(parameters)
        )
        self._fingerprint = None if observations is None else Fingerprint.of(observations)

    def _likelihood(self, given: Array) -> "_Function":
        return self._function

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        self._function.check_gradient(self._layout.start)
        rung = Rung(lambda near: self._function, 0, _STARTS if mode == "search" else 1)
        return Plan([rung], 1e-9) if self._layout.free.any() else None

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> Fit:
        return Fit(self, values, self._function(values).value, found)

    def _integrand(self, widen: bool) -> Integrand:
        return _FunctionIntegrand(self._layout, self._function)

    def _title(self) -> str:
        return f"Model of {getattr(self._function.function, '__name__', 'a function')}"


class _Function:
    """The user's function as a likelihood of vectors."""

    def __init__(
        self,
        function: Callable[..., Any],
        gradient: Callable[..., Any] | None,
        vectorized: bool,
        layout: Layout,
        names: list[str],
    ) -> None:
        self.function, self.gradient, self._vectorized, self._layout = (
            function,
            gradient,
            vectorized,
            layout,
        )
        self._slots = {name: layout[name] for name in names}
        self.solved = np.zeros(layout.size, bool)

    def batch(self, rows: Array) -> Array:
        """NaN wherever the function's arithmetic fails."""
        columns = {k: rows[:, s.where].reshape(-1, *s.shape).copy() for k, s in self._slots.items()}
        if self._vectorized:
            result = as_numbers(self.function(**columns), "log_likelihood")
        else:
            each = zip(*columns.values(), strict=True) if columns else [()] * len(rows)
            result = as_numbers(
                [self._call(dict(zip(columns, row, strict=True))) for row in each], "log_likelihood"
            )
        if result.shape not in ((len(rows),), (len(rows), 1)):
            shape, wanted = result.shape[not self._vectorized :], "one number"
            wanted += f" for each of the {len(rows)} points" * self._vectorized
            raise ValueError(f"log_likelihood returned shape {shape}. Sum its terms into {wanted}.")
        return result.ravel()

    def _call(
        self, arguments: dict[str, Any], forgiven: tuple[type[Exception], ...] = _ARITHMETIC
    ) -> Any:
        try:
            result = self.function(**arguments)
        except forgiven:
            return np.nan
        except Exception as error:
            error.add_note(f"log_likelihood was called with {_shown(arguments)}.")
            raise
        if result is None:
            raise TypeError("log_likelihood returned None. Return the log likelihood.")
        return result

    def _arguments(self, values: Array) -> dict[str, Any]:
        return {name: slot.read(values.copy()) for name, slot in self._slots.items()}

    def complain(self, values: Array, value: float) -> None:
        if not self._vectorized:
            self._call(self._arguments(values), forgiven=())  # if it raised, let it raise again
        raise ValueError(
            f"log_likelihood gave {value} at {_shown(self._arguments(values))}. Return -inf where "
            "the likelihood is zero, or keep the parameters away from there with bounds or priors."
        )

    def unchecked(self, values: Array) -> LogLikelihood:
        value = float(self.batch(values[None])[0])

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, None]:
            return stretch * (self._given_gradient if self.gradient else self._differences)(
                values
            ), None

        return LogLikelihood(
            value, values, slopes, 1e-15 * abs(value) if np.isfinite(value) else 0.0
        )

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        found = self.unchecked(values)
        if not found.value < np.inf:
            self.complain(values, found.value)
        return found

    def check_gradient(self, values: Array) -> None:
        if self.gradient is None or not np.isfinite(self.unchecked(values).value):
            return
        with np.errstate(all="ignore"), suppress(NumericalError):
            given, measured = self._given_gradient(values), self._differences(values)
            given = self._layout.shares.tangent(given, values)
            span = self._layout.span_high - self._layout.span_low
            wrong = np.abs(given - measured) * span > 0.05 * np.abs(measured) * span + 0.01
            for slot in self._layout.slots:
                if wrong[slot.where].any():
                    raise ValueError(
                        f"gradient gives {slot.read(given)} for {slot.name} at the start, but "
                        f"differences give {slot.read(measured)}. Correct it, or leave it out."
                    )

    def _given_gradient(self, values: Array) -> Array:
        assert self.gradient is not None
        given, gradient = self.gradient(**self._arguments(values)), np.zeros(len(values))
        for name, slot in self._slots.items():
            if not slot.parameter.fixed:
                if not isinstance(given, Mapping) or name not in given:
                    raise ValueError(
                        f"gradient gave no {name!r}. Return a dict of derivatives by name."
                    )
                gradient[slot.where] += slot.flatten(given[name])
        return gradient

    def _differences(self, values: Array) -> Array:
        """Central, or one-sided at a limit. Steps shrink until the function is nearly straight."""
        layout, free = self._layout, np.flatnonzero(self._layout.free)
        steps, gradient = 1e-5 * sizes_of(layout, values), np.zeros(len(values))
        own = np.eye(len(values), dtype=bool)[free]
        for _ in range(6):
            ahead, behind = np.where(
                own, np.array(either_side(layout, values, steps))[:, None], values
            )
            found = self.batch(layout.shares.scaled(np.vstack([values, ahead, behind])))
            above, below = (found[1:] - found[0]).reshape(2, -1)
            gradient[free] = (above - below) / (ahead - behind).sum(axis=1)
            central = ((ahead != values) & (behind != values)).any(axis=1)
            bent = central & ~(np.abs(above + below) < 1e-4 + 1e-12 * abs(found[0]))
            if not bent.any():
                break
            steps[free[bent]] /= 100
        if not np.isfinite(gradient).all():
            raise NumericalError("The likelihood is zero right beside this point.")
        return gradient


def _shown(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={np.asarray(value).tolist()}" for name, value in arguments.items())


class _Unchecked:
    """Evidence decides for itself which failures to report."""

    def __init__(self, function: _Function) -> None:
        self._function, self.solved = function, function.solved

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        return self._function.unchecked(values)


class _FunctionIntegrand(Integrand):
    def __init__(self, layout: Layout, function: _Function) -> None:
        super().__init__(layout, _Unchecked(function), widen=False)
        self._function, self.batch = function, function.batch
        self.has_slopes = function.gradient is not None
        if function._vectorized:
            self.max_calls, self.fewest_draws, self.survey_draws = 4_000_000, 2048, 8192
        else:
            self.chunk = 64

    def on_failure(self, sampled: Array) -> None:
        values = self.full(sampled[None])[0]
        self._function.complain(values, self._function.unchecked(values).value)
