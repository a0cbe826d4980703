"""Dates as people write them, with or without a time of day and a zone."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array

ORDERS = ("dmy", "mdy", "ymd")
ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?)?")

# Not from `calendar`, whose names follow the locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_OF = {
    name[:length]: month for month, name in enumerate(_MONTHS, 1) for length in (3, 4, None)
}
_CLOCK = r"(?P<H>\d\d?):(?P<M>\d\d)(:(?P<S>\d\d([.,]\d+)?))? ?((?P<half>[ap])\.?m\.?)?"
TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE | re.ASCII)
_STAMP = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<day>.{5,24}?)"
    rf"((t|,? ){_CLOCK} ?(?P<zone>z|utc|gmt|(utc|gmt)?(?P<h>[-+]\d\d)(:?(?P<m>\d\d))?)?)?",
    re.ASCII,
)
_NAME, _DAY, _YEAR = (
    r"(?P<m>[a-z]{3,9})\.?",
    r"(?P<d>\d\d?)(st|nd|rd|th|\.)?",
    r"(?P<y>\d\d(\d\d)?)",
)
# Each spelling, with the order that it takes for granted where the digits do not tell.
_SPELLINGS = [
    (re.compile(pattern, re.ASCII), orders)
    for pattern, orders in (
        (r"(?P<y>\d{4})(?P<s>[-/. ]|\. )(?P<m>\d\d?|[a-z]{3,9})(?P=s)(?P<d>\d\d?)\.?", ORDERS),
        (r"(?P<y>(19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)", ORDERS),
        (r"(?P<y>(19|20)\d\d)\.?(?P<m>\d\d)", ORDERS),
        (r"(?P<m>\d\d)\.(?P<y>(19|20)\d\d)", ORDERS),
        (r"(?P<y>\d{4})[-/ ]?(q(?P<q>[1-4])|m(?P<m>\d\d?))", ORDERS),
        (r"(?P<y>\d{4})[-/ ](?P<m>\d\d?|[a-z]{3,9})", ORDERS),
        (r"(q(?P<q>[1-4])|(?P<m>\d\d?|[a-z]{3,9})\.?,?)[-/ ](?P<y>\d{4})", ORDERS),
        (rf"{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}", ORDERS),
        (rf"{_NAME}[-/. ]{_DAY},?[-/. ]{_YEAR}", ORDERS),
        (rf"(?P<d>\d\d?)(?P<s>[-/. ]|\. )(?P<m>\d\d?)(?P=s){_YEAR}", ("dmy",)),
        (rf"(?P<m>\d\d?)(?P<s>[-/. ]|\. )(?P<d>\d\d?)(?P=s){_YEAR}", ("mdy",)),
        (r"(?P<y>\d\d)(?P<s>[-/. ]|\. )(?P<m>\d\d)(?P=s)(?P<d>\d\d)", ("ymd",)),
    )
]
# A month and one small number, as spreadsheets show them: the day, or the year?
HALF_A_DATE = re.compile(
    r"(\d\d?[-/ ])({0})|({0})([-/ ]\d\d?)".format("|".join(_MONTH_OF)), re.IGNORECASE
)
_Y, _M, _D = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
# Dates that pass for numbers. A spreadsheet drops the zero at either end of some.
IN_DIGITS = [
    re.compile(pattern)
    for pattern in (
        rf"{_Y}{_M}({_D}(([01]\d|2[0-3])([0-5]\d){{0,2}})?)?",
        rf"{_Y}\.({_M}|1)",
        rf"({_M}|[1-9])\.{_Y}",
        rf"({_D}|[1-9]){_M}{_Y}|({_M}|[1-9]){_D}{_Y}",
    )
]
# Many a plain number looks like these, such as an air pressure of 101325.
IN_SIX_DIGITS = re.compile(rf"\d\d{_M}{_D}|({_D}|[1-9]){_M}\d\d|({_M}|[1-9]){_D}\d\d")
# A spreadsheet's count of days, which shows where a date has lost its format.
_SERIAL = re.compile(r"[1-6][0-9]{4}([.,][0-9]+)?")
_SERIAL_ORIGIN = np.datetime64("1899-12-30", "us")
# That is 1982. SAS, Stata and Unix count from later origins, and have not yet come so far.
_LEAST_LAST_SERIAL = "30000"
# Years of two digits that lie further apart may be on the wrong sides of a century's turn.
LONGEST_SPAN_OF_SHORT_YEARS = 50


class Date(NamedTuple):
    """The moment in each order of day and month that gives one: in UTC, if it is `aware`.

    Something shaped like a date, such as 2024-02-30, may have no readings.
    """

    readings: dict[str, datetime]
    aware: bool
    short_year: bool


def are_serials(texts: Collection[str]) -> bool:
    return (
        all(map(_SERIAL.fullmatch, texts))
        and max(texts, default="") >= _LEAST_LAST_SERIAL
        and not _may_have_lost_a_zero(texts)
    )


def _may_have_lost_a_zero(texts: Collection[str]) -> bool:
    """41219 may be 04/12/19, and so it is with every serial number from late 2009 to early 2018.

    Years would keep within half a century, and the last digits of a count of days do not.
    """
    if not all(map(IN_SIX_DIGITS.fullmatch, texts)):
        return False
    years = sorted({int(text[-2:]) for text in texts})
    return np.diff(years, append=years[0] + 100).max() >= 100 - LONGEST_SPAN_OF_SHORT_YEARS


def from_serials(texts: Collection[str]) -> Array:
    """To the second, as a third of a day has no end of decimals."""
    days = np.array([text.replace(",", ".") for text in texts], float)
    return _SERIAL_ORIGIN + np.rint(days * 86400).astype("timedelta64[s]")


def as_date(text: str) -> Date | None:
    if not (stamp := _STAMP.fullmatch(text.lower())):
        return None
    readings: dict[str, datetime] = {}
    shaped = short_year = False
    for pattern, orders in _SPELLINGS:
        if not (match := pattern.fullmatch(stamp["day"])):
            continue
        part = match.groupdict()
        month = 3 * int(part["q"]) - 2 if part.get("q") else _MONTH_OF.get(part["m"], part["m"])
        if str(month).isdigit():
            shaped, short_year, year = True, len(part["y"]) == 2, int(part["y"])
            year += (1900 if year > 68 else 2000) * short_year  # the rule of POSIX
            with suppress(ValueError, OverflowError):
                moment = datetime(year, int(month), int(part.get("d", 1))) + _time(stamp)
                readings |= dict.fromkeys(orders, moment)
            if orders is ORDERS:
                break
    return Date(readings, bool(stamp["zone"]), short_year) if shaped else None


def _time(stamp: re.Match[str]) -> timedelta:
    """Since midnight, less the zone's offset."""
    if not stamp["H"]:
        return timedelta()
    hour, minute = int(stamp["H"]), int(stamp["M"])
    second = float((stamp["S"] or "0").replace(",", "."))
    if minute > 59 or second >= 61 or (hour, minute) > ((12, 59) if stamp["half"] else (24, 0)):
        raise ValueError
    if stamp["half"]:
        hour = hour % 12 + 12 * (stamp["half"] == "p")
    if stamp["h"]:
        hour, minute = hour - int(stamp["h"]), minute - int(stamp["h"][0] + (stamp["m"] or "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second)
