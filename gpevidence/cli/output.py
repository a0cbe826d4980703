"""Results go to standard output or to files, and everything else to standard error."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def tell(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr, flush=True)


def print_json(content: Mapping[str, Any]) -> None:
    """Strict JSON has no NaN or infinity, so those are null."""
    loose = json.dumps(content, default=lambda array: array.tolist())
    print(json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2))


def in_command_line_terms(text: str, path: Path | None = None, lines: Sequence[int] = ()) -> str:
    """One of the library's messages, with options for its keywords and lines for its rows."""
    text = re.sub(r'\b(copies|solver|missing)="(\w+)"', r"--\1 \2", text)
    text = re.sub(r"pass\s+it\s+to\s+fit\(start=\.\.\.\)", "try more --starts", text)
    text = re.sub(r"\brows=(?=\s+takes)", "--rows", text)
    if not lines:
        return text
    text = re.sub(
        r"\bbut rows (\d+) and (\d+)",
        lambda rows: f"but lines {lines[int(rows[1])]} and {lines[int(rows[2])]} of {path}",
        text.replace("give y_error", "give --error"),
    )
    return re.sub(
        r"\bat row (\d+)( of X)?", lambda row: f"at line {lines[int(row[1])]} of {path}", text
    )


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
