"""Code of the user's own. A file holds only its name, under which `load` is given it again."""

import re
from collections.abc import Mapping
from itertools import count
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from gpevidence.kernels import Kernel
from gpevidence.parameters.priors import describe_prior
from gpevidence.warps import Warp

# What the file says of a kernel, and what a kernel learns on meeting data.
_STATED = {"parts", "columns", "name", "ard", "_depth", "_frame", "_indices", "_position"}
_BASES: dict[str, type] = {"kernel": Kernel, "warp": Warp}


class Own(NamedTuple):
    """`kind` is "function", "gradient", "kernel", "warp" or "prior"."""

    kind: str
    name: str
    value: Any

    @property
    def shown(self) -> str:
        if self.kind == "prior":
            return describe_prior(self.value)
        if self.kind in _BASES:
            return repr(self.value)
        return str(getattr(self.value, "__name__", type(self.value).__name__))

    @property
    def identity(self) -> object:
        """Kernels or warps that differ only in what the file says of them are passed once."""
        if self.kind not in _BASES:
            return self.kind, id(self.value)
        stated = {*_STATED, *self.value.parameter_names}
        settings = tuple(
            (key, repr(value) if isinstance(value, float | int | str | tuple) else id(value))
            for key, value in vars(self.value).items()
            if key not in stated
        )
        return type(self.value), settings


class Needs:
    """The pieces of code that one fit needs, each named by a keyword that `load` has free."""

    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self.pieces: dict[str, Own] = {}

    def name(self, piece: Own) -> str:
        if (identity := piece.identity) not in self._names:
            stem = normalize("NFKC", piece.name)  # as Python does to a keyword, such as µ
            stem = re.sub(r"\W|^(?=\d)", "_", stem) + "_" * iskeyword(stem)
            names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            name = next(name for name in names if name not in (*self.pieces, "strict"))
            self._names[identity], self.pieces[name] = name, piece
        return self._names[identity]

    def record(self) -> dict[str, dict[str, str]]:
        return {name: {"kind": own.kind, "was": own.shown} for name, own in self.pieces.items()}


def matched(
    path: Path, needs: Mapping[str, tuple[str, str]], given: Mapping[str, Any]
) -> dict[str, Any]:
    """What was given for each name. `needs` has each one's kind, and what it was."""
    required = [name for name, (kind, _) in needs.items() if kind != "gradient"]
    call = f"load(path, {', '.join(f'{name}=...' for name in required)})"
    if missing := [name for name in required if given.get(name) is None]:
        pieces = " and ".join("the {} {}".format(*needs[name]) for name in missing)
        raise ValueError(
            f"{path} needs {pieces}, as a file never holds code of your own. Pass it again, in "
            f"Python: {call}."
        )
    if strangers := [name for name in given if name not in needs]:
        way_out = f"It takes {', '.join(needs)}" if needs else "Leave it out"
        raise TypeError(f"{path} has no use for {strangers[0]}. {way_out}.")
    return {name: _checked(name, kind, given.get(name)) for name, (kind, _) in needs.items()}


def require_gradient(gradient: object) -> None:
    """Nothing calls it on loading, so a file could put anything in its place."""
    if not (gradient is None or callable(gradient)):
        raise ValueError("a gradient is not a function")


def _checked(name: str, kind: str, value: Any) -> Any:
    if (base := _BASES.get(kind)) and isinstance(value, type) and issubclass(value, base):
        try:
            return value()
        except TypeError as error:
            raise TypeError(f"{name} needs its arguments ({error}). Pass {name}(...).") from None
    suits = isinstance(value, base) if base else kind == "prior" or callable(value)
    if not (suits or value is None):
        raise TypeError(f"{name} is {value!r}. Give the {kind} that the fit was made with.")
    return value
