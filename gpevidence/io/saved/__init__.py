"""A fit as one file of JSON and arrays. docs/saving.md gives the format, which only ever grows."""

import os
import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpevidence.gp.experts import ExpertsFit
from gpevidence.io.saved import archive
from gpevidence.io.saved.agreement import Difference
from gpevidence.io.saved.codec import Decoder, Encoder
from gpevidence.io.saved.families import describe, rehearse, restore
from gpevidence.io.saved.labels import NeedsPandas
from gpevidence.io.saved.own import matched
from gpevidence.model import Fit

__all__ = ["load", "save"]


def save(fit: Fit | ExpertsFit, path: str | os.PathLike[str]) -> None:
    """Write a fit, with its data, to a file that `load` opens in this and every later release.

    The file appears whole or not at all. If the fit is refused, an old file stays as it was.
    """
    _require_fit(fit)
    encode = Encoder()
    record = encode(describe(fit))
    own = {name: piece.value for name, piece in encode.needs.pieces.items()}
    try:  # now, while the user still has the fit
        with np.errstate(all="ignore"):
            rehearse(Decoder(encode.arrays, encode.parameters, own)(record))
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"The fit cannot be saved, as it would not load again: {archive.reason(error)}."
        ) from error
    document = {"needs": encode.needs.record(), "fit": record, "parameters": encode.parameters}
    archive.write(path, {"release": _release()} | document, encode.arrays)


def load(path: str | os.PathLike[str], /, *, strict: bool = True, **own: Any) -> Any:
    """The fit that `save` wrote. Nothing is fitted again, and no code in the file is run.

    Args:
        own: Any function, kernel, warp or prior of your own that the model had, as in
            `load(path, Cauchy=Cauchy(), drift=drift)`. Leave them out to be told their names.
        strict: Refuse such code if it does not give the saved likelihood. Otherwise, warn.
    """
    path = Path(path)
    document, arrays = archive.read(path)
    with archive.damage_reported(path):
        needs = {name: (str(n["kind"]), str(n["was"])) for name, n in document["needs"].items()}
    given, passed = matched(path, needs, own), ", ".join(own)
    differences: list[Difference] = []
    try:
        with np.errstate(all="ignore"), archive.damage_reported(path):
            record = Decoder(arrays, document["parameters"], given)(document["fit"])
            fit = restore(record, differences)
    except ValueError as error:
        if isinstance(cause := error.__cause__, NeedsPandas):
            raise ValueError(f"{path} cannot be loaded here. {cause}") from None
        if isinstance(cause, Exception) and _is_later(release := str(document.get("release"))):
            raise ValueError(
                f"{path} is from a newer gpevidence ({release[:40]}), and this one cannot load it "
                f"({archive.reason(cause)}). Upgrade gpevidence."
            ) from cause
        if own and isinstance(cause, Exception):
            raise _not_the_same(path, passed, archive.reason(cause)) from cause
        raise
    if own and strict and (faults := [each.text for each in differences if not each.excused]):
        raise _not_the_same(path, passed, faults[0], " If it is, pass strict=False too.")
    if differences:  # the file must still open
        found = "; ".join(dict.fromkeys(each.text for each in differences))
        message = f"{path} does not give quite the same fit here: {found}."
        warnings.warn(message, stacklevel=2)
    return fit


def _not_the_same(path: Path, passed: str, why: str, otherwise: str = "") -> ValueError:
    return ValueError(
        f"With the {passed} that you passed, {path} is not the fit that was saved: {why}. Pass "
        f"the code that it was made with, with the same settings.{otherwise}"
    )


def _require_fit(fit: object) -> None:
    if isinstance(fit, Fit | ExpertsFit):
        return
    way_out = "what its fit() returns" if hasattr(fit, "fit") else "what a model's fit() returns"
    for name in ("best", "fit_"):  # a kernel search, or an estimator
        if isinstance(getattr(fit, name, None), Fit | ExpertsFit):
            way_out = f"its .{name}"
    if isinstance(fit, str | os.PathLike):
        way_out = "the fit first, as in save(fit, path)"
    raise TypeError(f"fit is of the type {type(fit).__name__}, and not a fit. Give {way_out}.")


def _is_later(release: str) -> bool:
    """A later release can add a kernel or a family without a new version of the format."""
    theirs, ours = (list(map(int, re.findall(r"\d{1,9}", r)[:3])) for r in (release, _release()))
    return bool(ours) and theirs > ours


@cache
def _release() -> str:
    from importlib import metadata

    try:
        return metadata.version("gpevidence")
    except metadata.PackageNotFoundError:
        return "unknown"
