"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5, with any kind of minus sign."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MARKS = {"point": ".", "comma": ","}
PLAIN = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Where the one mark could be the decimal mark or could part thousands.
_TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")

_PARTS = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−–])?(?P<before>[$€£¥] ?)?(?P<late>[-−])?"
    r"(?P<digits>[0-9.,](?:[0-9.,'’]|[ ](?=[0-9]))*)(?P<power>[eE][-+−]?[0-9]+)?(?P<trailing>-)?"
    r"(?P<after> ?[%‰$€£¥]| ?°[CF]?| [^\W\d_][\w/]{0,7})?(?(open)\))"
)


def _digits(mark: str, other: str) -> re.Pattern[str]:
    """Groups are of three digits, but for the pairs in India's 12,34,567."""
    grouped = rf"[1-9]\d?\d?(?P<gap>[{other} '’])\d{{3}}((?P=gap)\d{{3}})*"
    indian = r"|[1-9]\d?(,\d\d)+,\d{3}" * (other == ",")
    return re.compile(rf"(?P<whole>\d*|{grouped}{indian})([{mark}](?P<fraction>\d*))?")


_DIGITS = {"point": _digits(".", ","), "comma": _digits(",", ".")}


class Number(NamedTuple):
    """Its value with each decimal mark that it can be read with, and any unit beside it."""

    readings: dict[str, float]
    unit: str


def as_plain_numbers(texts: Sequence[str], mark: str, is_known: bool) -> list[float] | None:
    """The quick way, where there are only digits, signs, exponents and this decimal mark.

    Unless it `is_known` to be that, one of them must show that it does not part thousands.
    """
    sign, whole = MARKS[mark], "".join(texts)
    if not whole.isascii() or whole.encode().translate(None, f"0123456789+-eE{sign}".encode()):
        return None
    marked = (text for text in texts if sign in text)
    if not is_known and sign in whole and all(map(_TWO_WAYS.fullmatch, marked)):
        return None
    try:
        return list(map(float, texts if sign == "." else (t.replace(sign, ".") for t in texts)))
    except ValueError:
        return None


def as_number(text: str) -> Number | None:
    if not (parts := _PARTS.fullmatch(text)):
        return None
    signs = [parts[key] for key in ("open", "sign", "late", "trailing") if parts[key]]
    sign, power = "-" * (signs not in ([], ["+"])), (parts["power"] or "").replace("−", "-")
    readings = {}
    for mark, pattern in _DIGITS.items():
        if (digits := pattern.fullmatch(parts["digits"])) and any(
            digits.group("whole", "fraction")
        ):
            whole = re.sub(r"\D", "", digits["whole"])
            # Nobody groups the digits before an exponent.
            if not power or whole == digits["whole"]:
                readings[mark] = float(f"{sign}{whole}.{digits['fraction'] or ''}{power}")
    unit = f"{parts['before'] or ''}{parts['after'] or ''}".strip()
    return Number(readings, unit) if readings and len(signs) < 2 else None
