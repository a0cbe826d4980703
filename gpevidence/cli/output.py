"""Results go to standard output or to files, and everything else to standard error."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpevidence.checks.wording import Wording

WORDING = Wording(
    {
        'copies="keep"': "--copies keep",
        'solver="auto"': "--solver auto",
        'solver="statespace"': "--solver statespace",
        "pass it to fit(start=...)": "try more --starts",
        "rows=": "--rows",
        "y_error": "--error",
    }
)


def tell(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr, flush=True)


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Refuse now what could not be written after a long fit, or would destroy another file."""
    taken = dict.fromkeys(inputs, "this command reads")
    for option, path in outputs.items():
        if path is None:
            continue
        folder = Path(os.path.realpath(path)).parent
        for other, use in taken.items():
            if _is_same(path, other):
                raise ValueError(f"{option} is {path}, which {use}. Choose another name.")
        if path.is_dir():
            raise ValueError(f"{option} is {path}, which is a folder. Name a file.")
        if not folder.is_dir():
            raise ValueError(f"{option} is {path}, but there is no folder {folder}. Make it first.")
        # A file is replaced from within its folder, and a device is written as it is.
        needed = [folder, path] if path.is_file() else [path] if path.exists() else [folder]
        if not all(os.access(each, os.W_OK) for each in needed):
            raise ValueError(f"{option} is {path}, which you may not write. Choose another place.")
        taken[path] = f"{option} writes too"


def _is_same(a: Path, b: Path) -> bool:
    both_exist = a.exists() and b.exists()
    return a.samefile(b) if both_exist else os.path.realpath(a) == os.path.realpath(b)
