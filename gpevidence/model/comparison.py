"""Rival models, ranked by their evidence."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from gpevidence.checks import Seed, as_numbers
from gpevidence.model.base import Model
from gpevidence.model.evidence import Evidence, describe_defaults
from gpevidence.model.mixture_prediction import MixturePrediction
from gpevidence.model.table import Grid, Section, Sectioned, with_error, wrapped
from gpevidence.numerics.logs import normalised
from gpevidence.numerics.parallel import parallel_map

# Kass and Raftery (1995), in ln B: their scale is 2, 6 and 10 in twice that.
_WORDING = (
    (1, "not worth more than a bare mention"),
    (3, "positive"),
    (5, "strong"),
    (np.inf, "very strong"),
)
_NEGLIGIBLE_PROBABILITY = 1e-6


def compare(
    models: Mapping[str, "Model[Any] | Evidence"],
    *,
    prior_probabilities: Mapping[str, float] | None = None,
    seed: Seed = 0,
    **options: Any,
) -> "Comparison":
    """Rank models of the same observations by their evidence.

    Args:
        models: Models, or finished results of `evidence`, by name.
        prior_probabilities: By name, in any scale. The default is equal.
        seed, options: Passed to each model's `evidence`.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError('compare takes a dict of models by name, as in {"smooth": GP(X, y), ...}.')
    for name, each in models.items():
        if not isinstance(each, Model | Evidence):
            if callable(refusal := getattr(each, "evidence", None)):
                refusal()  # a model that has none says why
            raise TypeError(
                f"{name!r} is a {type(each).__name__}. Pass the model itself, or what its "
                "evidence() returned: a fit has its parameters optimised, not integrated out."
            )
    rivals = {name: m.model if isinstance(m, Evidence) else m for name, m in models.items()}
    _require_alike(rivals)
    models = {
        k: m._alongside(rivals.values()) if isinstance(m, Model) else m for k, m in models.items()
    }
    weights = dict.fromkeys(models, 1.0) if prior_probabilities is None else prior_probabilities
    priors = as_numbers([weights.get(name, np.nan) for name in models], "prior_probabilities")
    if len(weights) != len(models) or not ((priors > 0) & (priors < np.inf)).all():
        raise ValueError(f"prior_probabilities needs a positive number for each of {list(models)}.")
    if isinstance(seed, np.random.Generator):  # or the result would depend on who drew first
        seed = int(seed.integers(2**63))
    results = parallel_map(partial(_finish, seed=seed, **options), list(models.values()))
    return Comparison(
        dict(zip(models, results, strict=True)), dict(zip(models, priors, strict=True))
    )


def _finish(rival: "Model[Any] | Evidence", **options: Any) -> Evidence:
    result = rival if isinstance(rival, Evidence) else rival.evidence(**options)
    _ = result.prior_sensitivity  # computed here, where it is done in parallel
    return result


def _require_alike(models: Mapping[str, "Model[Any]"]) -> None:
    for name, model in models.items():
        if model.kind == "restricted":
            raise ValueError(
                f"{name!r} has a restricted likelihood, which is not a probability of the "
                "observations. Build it with the ordinary one: leave reml off or, for a "
                "state-space model, give an initial_covariance and no diffuse states."
            )
    known = {name: model._fingerprint for name, model in models.items() if model._fingerprint}
    for (first, a), (second, b) in combinations(known.items(), 2):
        if a != b:
            counts = f" ({a.size:,} against {b.size:,})" * (a.size != b.size)
            raise ValueError(
                f"{first!r} and {second!r} are of different observations{counts}, so their "
                "evidences cannot be compared. Give both the same data, in the same units"
                + ', and copies="keep" if a GP merged repeated rows' * bool(counts)
                + "."
            )


class Comparison(Sectioned):
    """What `compare` returns. Print it for the table.

    Attributes:
        evidences: Each model's `Evidence`, best first.
        best: The name of the model with the highest evidence.
    """

    def __init__(self, evidences: Mapping[str, Evidence], priors: Mapping[str, float]) -> None:
        self.evidences = dict(sorted(evidences.items(), key=lambda item: -item[1].log_evidence))
        self.best, self._priors = next(iter(self.evidences)), priors
        self._bounds = [name for name, each in evidences.items() if each.kind == "bound"]

    def __getitem__(self, name: str) -> Evidence:
        return self.evidences[name]

    def _require_no_bounds(self) -> None:
        if self._bounds:
            raise ValueError(
                f"{self._bounds[0]!r} gives only a bound, and the gap between bounds is no Bayes "
                "factor. Use an exact or approximate solver."
            )

    def log_bayes_factor(self, first: str, second: str) -> tuple[float, float]:
        """The natural log of the Bayes factor for the first against the second, and its error."""
        self._require_no_bounds()
        a, b = self[first], self[second]
        return a.log_evidence - b.log_evidence, 0.0 if a is b else float(np.hypot(a.error, b.error))

    @property
    def probabilities(self) -> dict[str, float]:
        """Each model's posterior probability, given that one of them is true."""
        self._require_no_bounds()
        logs = [
            each.log_evidence + np.log(self._priors[name]) for name, each in self.evidences.items()
        ]
        return dict(zip(self.evidences, normalised(np.array(logs)).tolist(), strict=True))

    def predict(self, X: Any, **options: Any) -> MixturePrediction:
        """The models' predictions, weighted by their probabilities.

        If the models have different inputs, X is a frame with them all, or a dict by model name.
        """
        weights = {k: p for k, p in self.probabilities.items() if p > _NEGLIGIBLE_PROBABILITY}
        if isinstance(X, Mapping) and (missing := [name for name in weights if name not in X]):
            raise ValueError(
                f"X is a dict, so it needs the inputs of each model by name: {missing}."
            )
        parts = [self[k].predict(X[k] if isinstance(X, Mapping) else X, **options) for k in weights]
        return MixturePrediction(parts, list(weights.values()))

    def _records(self) -> Iterator[dict[str, Any]]:
        for name, each in self.evidences.items():
            factor = error = probability = np.nan
            wording = ""
            if not self._bounds:
                factor, error = self.log_bayes_factor(name, self.best)
                probability = self.probabilities[name]
                wording = next(words for limit, words in _WORDING if -factor <= limit)
                wording = "too close to call" if -factor < 2 * error else wording
            yield {
                "model": name,
                "log_evidence": each.log_evidence,
                "error": each.error,
                "ln_bayes_factor": factor,
                "ln_bayes_factor_error": error,
                "log10_bayes_factor": factor / np.log(10),
                "log10_bayes_factor_error": error / np.log(10),
                "probability": probability,
                "evidence_against": "" if name == self.best else wording,
                "reliable": each.reliable,
                "prior_sensitivity": each.prior_sensitivity,
                "method": each.method,
                "kind": each.kind,
            }

    def to_records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame` as dicts, which need no pandas."""
        return list(self._records())

    @property
    def notes(self) -> list[str]:
        """The sentences below the table."""
        return list(self._notes())

    def to_frame(self) -> Any:
        """The table as a pandas frame, indexed by model. Bayes factors are against the best."""
        import pandas

        return pandas.DataFrame(self.to_records()).set_index("model")

    def _table(self) -> tuple[list[str], list[list[str]]]:
        header = ["model", "log evidence", "ln B", "log10 B", "probability", "evidence against"]
        rows = [
            [
                f"{row['model']}{' (not reliable)' * (not row['reliable'])}",
                with_error(row["log_evidence"], row["error"]),
                with_error(row["ln_bayes_factor"], row["ln_bayes_factor_error"]),
                with_error(row["log10_bayes_factor"], row["log10_bayes_factor_error"]),
                f"{row['probability']:.3g}",
                row["evidence_against"],
            ]
            for row in self._records()
        ]
        shown = 2 if self._bounds else len(header)
        return header[:shown], [row[:shown] for row in rows]

    def _notes(self) -> Iterator[str]:
        if self._bounds:
            yield f"No Bayes factors: {', '.join(map(str, self._bounds))} gave only a lower bound."
        else:
            yield f"B is the Bayes factor against {self.best}; the wording is Kass and Raftery's."
            yield from self._close_calls()
        for name, each in self.evidences.items():
            if not each.reliable:
                yield f"{name} is not reliable: {each.reason}."
            if each.kind == "approximate":
                yield f"{name} has an approximate likelihood, whose error is not in the error bar."

    def _close_calls(self) -> Iterator[str]:
        for first, second in pairwise(self.evidences):
            factor, error = self.log_bayes_factor(first, second)
            if factor < 2 * error:
                yield f"The error cannot separate {first} from {second}. Try a smaller tolerance."
            elif factor + self[first].prior_sensitivity - self[second].prior_sensitivity < 0:
                yield f"With wider default priors, {second} would overtake {first}."

    def _defaults(self) -> list[str]:
        lines = []
        for name, each in self.evidences.items():
            if each.default_priors:
                shift = f"{each.prior_sensitivity:+.1f}"
                lines += [
                    f"Default priors of {name} (twice as wide, its log evidence moves by {shift}):"
                ]
                lines += describe_defaults(each.default_priors)
        return lines

    def _sections(self) -> list[Section]:
        header, rows = self._table()
        table = Grid(header, rows, "<>>>><"[: len(header)])
        return [table, wrapped(self._notes()), self._defaults()]

    def __repr__(self) -> str:
        return self.summary()
