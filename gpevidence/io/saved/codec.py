"""Between the library's public objects and JSON, in which each is a dict with its type under "$".

Only the types in the tables here and in `labels` are ever built.
"""

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from gpevidence import kernels, warps
from gpevidence.checks import Array, as_numbers
from gpevidence.gp.means import LinearMean, Mean, MeanSum
from gpevidence.gp.noise import Noise
from gpevidence.io.saved.labels import LABELS, label_type
from gpevidence.io.saved.own import Needs, Own, require_gradient
from gpevidence.kernels import Formula, Kernel, Kumaraswamy
from gpevidence.models import NormalGamma
from gpevidence.parameters import Parameter, checked_value
from gpevidence.parameters.shares import Dirichlet
from gpevidence.solvers import Inducing, Vecchia
from gpevidence.warps import Warp

# The names are the format's, and must stay if a class is ever renamed.
KERNELS: dict[str, Any] = {
    "Brownian": kernels.Brownian,
    "Categorical": kernels.Categorical,
    "ChangePoint": kernels.ChangePoint,
    "Constant": kernels.Constant,
    "Kumaraswamy": kernels.Kumaraswamy,
    "Linear": kernels.Linear,
    "Matern": kernels.Matern,
    "Matern12": kernels.Matern12,
    "Matern32": kernels.Matern32,
    "Matern52": kernels.Matern52,
    "Periodic": kernels.Periodic,
    "Polynomial": kernels.Polynomial,
    "Product": kernels.Product,
    "RBF": kernels.RBF,
    "RationalQuadratic": kernels.RationalQuadratic,
    "SHO": kernels.SHO,
    "SpectralMixture": kernels.SpectralMixture,
    "Spherical": kernels.Spherical,
    "Sum": kernels.Sum,
    "White": kernels.White,
}
# These are built from the attributes that are named.
OBJECTS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "BoxCox": (warps.BoxCox, ("power",)),
    "Log": (warps.Log, ()),
    "Logit": (warps.Logit, ("low", "high")),
    "SinhArcsinh": (warps.SinhArcsinh, ("skew", "tail")),
    "Tanh": (warps.Tanh, ("terms", "height", "steepness", "centre")),
    "YeoJohnson": (warps.YeoJohnson, ("power",)),
    "Dirichlet": (Dirichlet, ("alpha",)),
    "Inducing": (Inducing, ("points",)),
    "LinearMean": (LinearMean, ("columns",)),
    "Noise": (Noise, ("value", "by")),
    "NormalGamma": (NormalGamma, ("mean", "precision", "shape", "rate")),
    "Vecchia": (Vecchia, ("neighbours", "prediction_neighbours")),
}
_NAMES = {kind: name for name, kind in KERNELS.items()}
_NAMES |= {kind: name for name, (kind, _) in OBJECTS.items()}
# Building a model takes time as the square of its kernel's parts, and more of its cycles.
MOST_PARTS, MOST_CYCLES = 1000, 200


@cache
def _distributions() -> dict[str, Any]:
    from scipy import stats

    return {d.name: d for d in vars(stats).values() if isinstance(d, stats.rv_continuous)}


class Encoder:
    """Gathers the arrays, the Parameters and the user's code that a value refers to."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.parameters: list[Any] = []
        self.needs = Needs()
        self._places: dict[Parameter, int] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biucUS":
            value = value.item()
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, float) and not isinstance(value, Enum):
            return float(value) if math.isfinite(value) else self._tagged("float", of=[str(value)])
        if isinstance(value, list):
            return [self(each) for each in value]
        if isinstance(value, dict) and all(isinstance(k, str) and k != "$" for k in value):
            return {key: self(each) for key, each in value.items()}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            if not value.ndim:
                return self(value[()])
            self.arrays.append(value)
            return {"$": "array", "number": len(self.arrays) - 1}
        if name := label_type(value):
            return self._tagged(name, of=LABELS[name].arguments(value))
        return self._object(value)

    def _tagged(self, tag: str, /, **fields: Any) -> dict[str, Any]:
        return {"$": tag} | self(fields)

    def _object(self, value: Any) -> Any:
        name = _NAMES.get(type(value))
        if isinstance(value, Own):
            return None if value.value is None else {"$": "own", "name": self.needs.name(value)}
        if isinstance(value, Parameter):
            return {"$": "Parameter", "number": self._place(value)}
        if isinstance(value, Kernel):
            return self._kernel(value, name)
        if name:
            return self._tagged(name, **{key: getattr(value, key) for key in OBJECTS[name][1]})
        if isinstance(value, Warp):
            values = {key: getattr(value, key) for key in value.parameter_names}
            own = Own("warp", type(value).__name__, value)
            return self._tagged("own warp", warp=own, arguments=values)
        if isinstance(value, MeanSum):
            return self._tagged("MeanSum", terms=list(value.terms))
        if isinstance(value, Mean):
            each = value.parameters.items()
            return self._tagged(
                "Mean",
                name=value.name,
                function=Own("function", value.name, value.function),
                gradient=Own("gradient", f"{value.name}_gradient", value.gradient),
                parameters={key: checked_value(v, key, positive=False) for key, v in each},
            )
        raise TypeError(
            f"The fit cannot be saved, as it holds {value!r:.80}, of the type "
            f"{type(value).__name__}. If that is a label, convert its column to text and fit again."
        )

    def _place(self, parameter: Parameter) -> int:
        """One Parameter has one place, however often it is used, which is what a tie is."""
        if parameter not in self._places:
            self._places[parameter] = len(self.parameters)
            arguments = {
                "value": parameter.value,
                "bounds": list(parameter.bounds) if parameter.bounded else None,
                "fixed": parameter.fixed,
                "circular": parameter.circular,
                "simplex": parameter.simplex,
            }
            self.parameters.append(self(arguments) | {"prior": self._prior(parameter.prior)})
        return self._places[parameter]

    def _prior(self, prior: Any) -> Any:
        if prior is None or isinstance(prior, Dirichlet):
            return self(prior)
        family = prior.dist
        known: Any = _distributions().get(family.name)
        if type(family) is not type(known) or (family.a, family.b) != (known.a, known.b):
            return self(Own("prior", "prior", prior))
        return self._tagged(
            "prior",
            name=family.name,
            arguments=[as_numbers(each, "prior") for each in prior.args],
            keywords={key: as_numbers(each, "prior") for key, each in prior.kwds.items()},
        )

    def _kernel(self, node: Kernel, name: str | None) -> dict[str, Any]:
        keys = [*node.parameter_names, *["ard"] * isinstance(node, Formula)]
        keys += [*node.settings] * bool(name) + ["name"] * (node.name is not None or not name)
        fields: dict[str, Any] = {
            "arguments": {key: getattr(node, key) for key in keys},
            "columns": node.columns and list(node.columns),
            "parts": list(node.parts),
        }
        if isinstance(node, Kumaraswamy):
            fields["frame"] = node._frame and np.array(node._frame)
        if name:
            return self._tagged(name, **fields)
        return self._tagged("own kernel", kernel=Own("kernel", type(node).__name__, node), **fields)


class Decoder:
    """The inverse of `Encoder`. An array serves once, so nothing grows beyond the file's size."""

    def __init__(
        self, arrays: Sequence[Array], parameters: Sequence[Any], own: Mapping[str, Any]
    ) -> None:
        self._arrays, self._own = dict(enumerate(arrays)), own
        self._parameters: dict[int, Parameter] = {}
        self._parameters = dict(enumerate(Parameter(**self(each)) for each in parameters))

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(each) for each in node]
        if not isinstance(node, dict):
            return node
        fields = {key: self(each) for key, each in node.items() if key != "$"}
        return self._built(node["$"], fields) if "$" in node else fields

    def _built(self, tag: str, fields: dict[str, Any]) -> Any:
        if tag in LABELS:
            return LABELS[tag].build(*fields["of"])
        if tag in OBJECTS:
            _limit(fields.get("terms", 0), "A warp's terms")
            return OBJECTS[tag][0](**fields)
        if tag in KERNELS or tag == "own kernel":
            return _kernel(tag, **fields)
        match tag:
            case "array":
                return self._arrays.pop(fields["number"])
            case "Parameter":
                return self._parameters[fields["number"]]
            case "own":
                return self._own[fields["name"]]
            case "prior":
                return _distributions()[fields["name"]](*fields["arguments"], **fields["keywords"])
            case "own warp":
                return _restated(fields["warp"], fields["arguments"])
            case "MeanSum":
                return MeanSum(*fields["terms"])
            case "Mean":
                require_gradient(fields["gradient"])
                values = fields.pop("parameters")
                return Mean(**fields, **values)
        raise ValueError(f"it has an object of the unknown type {tag!r}")


def _kernel(
    tag: str,
    arguments: dict[str, Any],
    columns: list[Any] | None,
    parts: list[Kernel],
    frame: Array | None = None,
    kernel: Any = None,
) -> Kernel:
    if tag in KERNELS:
        node = KERNELS[tag](*parts, **arguments)
    else:
        node = _restated(kernel, arguments)._replace(parts=tuple(parts))
    _limit(len(nodes := list(node.walk())), "A kernel's parts")
    cycles = (getattr(n, "components", 1) for n in nodes if "period" in n.parameter_names)
    _limit(sum(cycles), "A kernel's cycles", MOST_CYCLES)
    if isinstance(node, Kumaraswamy):
        node = node._replace(_frame=None if frame is None else (frame[0], frame[1]))
    # A frame's labels may be of any type, which `columns=` would refuse.
    return node._replace(columns=None if columns is None else tuple(columns))


def _restated(own: Kernel | Warp, arguments: dict[str, Any]) -> Any:
    """The user's object, with the file's starts, priors and ties in the place of its own."""
    if (names := arguments.keys() - {"ard", "name"}) != set(own.parameter_names):
        raise ValueError(f"{own} should have the parameters {sorted(names)}")
    return own._replace(**arguments)


def _limit(count: int, what: str, most: int = MOST_PARTS) -> None:
    if count > most:
        raise ValueError(f"{what} number {count:,}, and the limit is {most:,}")
