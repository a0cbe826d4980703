"""When two texts count as the same, and how messages quote them."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import product


def _in_any_case(*words: str) -> frozenset[str]:
    spellings = (product(*({letter, letter.upper()} for letter in word)) for word in words)
    return frozenset("".join(letters) for each in spellings for letters in each)


# Among categories, "none" or a dash is as likely to be one of them.
MISSING_ANYWHERE = _in_any_case("", "na", "n/a", "#n/a", "<na>", "nan", "null")
MISSING_FIGURE = MISSING_ANYWHERE | _in_any_case("nat", "none", "--", "..", *"-–—.?")


def tidy(cell: str) -> str:
    """One spelling for what looks the same: accents, full-width letters and kinds of space."""
    if not cell.isascii():
        cell = re.sub("[！-～]", lambda wide: unicodedata.normalize("NFKC", wide[0]), cell)
        cell = unicodedata.normalize("NFC", cell)
    return " ".join(cell.split())


def loosely(name: str) -> str:
    """Without regard to case, spaces, underscores and hyphens between words, or a leading #."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^#(?=.)|[\s_]|(?<=\w)-(?=\w)", "", name)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def listed(items: Sequence[object], most: int = 12) -> str:
    shown = (quoted(each) if isinstance(each, str) else str(each) for each in items[:most])
    return ", ".join(shown) + f" and {len(items) - most:,} more" * (len(items) > most)


def lines_called(lines: Sequence[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed(lines)}"
