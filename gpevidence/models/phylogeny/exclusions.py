"""The sites that a NEXUS file says to leave out."""

import re
from collections.abc import Mapping

from gpevidence.models.phylogeny.nexus import Command

_RANGE_OR_NAME = re.compile(
    r"(\d{1,18}|\.)(?: ?- ?(\d{1,18}|\.))?(?: \\ ([1-9]\d{,17}))?(?!\S)|\S+"
)


def excluded_sites(commands: list[Command], sites: int) -> set[int]:
    """Counted from 0. A file whose blocks or analyses may disagree on them is refused."""
    changes = [command for command in commands if _changes_sites(command)]
    if not changes:
        return set()
    named, excluded, has_run = {"ALL": set(range(sites))}, set[int](), False
    for command in commands:
        first = command.words[0]
        has_run |= first in ("MCMC", "SS")
        if first == "CHARSET" and (found := _listed_sites(command, named, sites)) is not None:
            named["".join(command.words[1:2])] = found
        elif _changes_sites(command):
            found = _listed_sites(command, named, sites)
            if found is None or has_run or command.block != changes[0].block:
                fault = (
                    f"does not list sites from 1 to {sites:,}, or sets of them"
                    if found is None
                    else "changes the sites of an earlier block or analysis"
                )
                raise ValueError(
                    f"alignment's {first.lower()} at line {command.line} {fault}. Mend it."
                )
            excluded = excluded - found if first == "INCLUDE" else excluded | found
    return excluded


def _changes_sites(command: Command) -> bool:
    first, *rest = command.words
    if first == "EXSET":  # a star puts it in force, and Mesquite writes an empty one
        return "".join(rest).startswith("*") and rest[-1] != "="
    return first in ("ELIMINATE", "EXCLUDE", "INCLUDE")


def _listed_sites(command: Command, named: Mapping[str, set[int]], sites: int) -> set[int] | None:
    """From a list such as `5 10-20 31-.\\3 stems`, or None if it is not one."""
    words = command.words
    listed = words[words.index("=") + 1 :] if "=" in words else words[1:]
    found = set[int]()
    for item in _RANGE_OR_NAME.finditer(" ".join(listed)):
        if item[1]:
            low, high = (sites if end == "." else int(end) for end in (item[1], item[2] or item[1]))
            if not 1 <= low <= high <= sites or "VECTOR" in words:
                return None
            found.update(range(low - 1, high, int(item[3] or 1)))
        elif item[0] in named:
            found |= named[item[0]]
        else:
            return None
    return found
