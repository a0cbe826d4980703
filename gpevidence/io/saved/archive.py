"""The container: a zip, without compression, of one JSON document and its arrays."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpevidence.checks import Array, read_only
from gpevidence.io.atomic import replacing

FORMAT, VERSION = "gpevidence fit", 2
# A kernel may be 50 deep, at two levels each.
MOST_BYTES, DEEPEST = 2**26, 128
_DOCUMENT = "fit.json"
_TYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
_SHORT = "<i4"
# A zip's first name starts here.
_FIRST_NAME = 30


def write(path: str | os.PathLike[str], document: dict[str, Any], arrays: Sequence[Array]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION} | document, indent=1, allow_nan=False)
    if excess := _excess(len(text), document):
        raise ValueError(f"The fit cannot be saved: {excess}.")
    # ZipInfo's date is a constant, so the same fit gives the same bytes.
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            entry, large = zipfile.ZipInfo(f"{number}.npy"), array.nbytes > 2**30
            with archive.open(entry, "w", force_zip64=large) as member:
                kind = _SHORT if array.dtype == np.int32 else _TYPES[array.dtype.kind]
                plain = array.astype(kind, order="C", copy=False)
                np.lib.format.write_array(member, plain, (1, 0), allow_pickle=False)


def read(path: Path) -> tuple[dict[str, Any], list[Array]]:
    with path.open("rb") as file:
        if not file.seekable():
            raise ValueError(f"{path} is a pipe or the like. Copy it to a file, and load that.")
        size, start = os.fstat(file.fileno()).st_size, file.read(_FIRST_NAME + len(_DOCUMENT))
        archive = _opened(path, file, start)
        with damage_reported(path):
            # The version comes first, since a later one may keep its arrays in another way.
            _check_stored([entry := archive.getinfo(_DOCUMENT)], size)
            length = entry.file_size
            document: Any = None if length > MOST_BYTES else json.loads(archive.read(_DOCUMENT))
        if length <= MOST_BYTES:
            _check_version(path, document)
        if excess := _excess(length, document):
            raise ValueError(f"{path} cannot be loaded: {excess}.")
        with damage_reported(path):
            _check_stored(entries := archive.infolist(), size)
            return document, [_array(archive.read(f"{n}.npy")) for n in range(len(entries) - 1)]


def _check_stored(entries: list[zipfile.ZipInfo], size: int) -> None:
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError("it has been compressed")
    if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
        raise ValueError("its parts are larger than the whole")


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    """Libraries answer nonsense with errors of every kind, and the user needs only one."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged ({reason(error)}). Copy it again, or save the fit again."
        ) from error


def reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"it is nested more than {DEEPEST} deep"
    lacking = isinstance(error, KeyError) and " " not in str(error)
    return f"it lacks {error}" if lacking else str(error)[:300].rstrip(".") or type(error).__name__


def _opened(path: Path, file: BinaryIO, start: bytes) -> zipfile.ZipFile:
    if not start:
        raise ValueError(f"{path} is empty. Copy it again, or save the fit again.")
    ours = b"PK\x03\x04".startswith(start[:4]) and _DOCUMENT.encode().startswith(
        start[_FIRST_NAME:]
    )
    try:
        archive = zipfile.ZipFile(file)
        archive.getinfo(_DOCUMENT)
    except (zipfile.BadZipFile, KeyError, NotImplementedError, OSError, ValueError) as error:
        if not ours:
            raise _foreign(path) from None
        raise ValueError(
            f"{path} is truncated or damaged. Copy it again, or save the fit again."
        ) from error
    return archive


def _foreign(path: Path) -> ValueError:
    return ValueError(f"{path} is not a saved fit. Give a file that gpevidence.save wrote.")


def _check_version(path: Path, document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _foreign(path)
    with damage_reported(path):
        if type(version := document["version"]) is not int or version < 1:
            raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise ValueError(
            f"{path} is in version {version} of the format, from a newer gpevidence "
            f"({str(document.get('release'))[:40]}), and this one reads up to version {VERSION}. "
            "Upgrade gpevidence."
        )


def _excess(length: int, document: Any) -> str:
    """The limit that a document is past, if any."""
    if length > MOST_BYTES:
        return f"its description, without the arrays, is over the limit of {MOST_BYTES >> 20} MiB"
    level = [document]
    for _ in range(DEEPEST):
        inside = (node.values() if isinstance(node, dict) else node or () for node in level)
        level = [child for each in inside for child in each if isinstance(child, dict | list)]
    return f"it is nested more than {DEEPEST} deep" * bool(level)


def _array(content: bytes) -> Array:
    """The header is checked first, since NumPy sets aside all the memory that it claims."""
    stream = BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("an array is not in version 1.0 of NumPy's format")
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.str not in (*_TYPES.values(), _SHORT):
        raise ValueError(f"an array has the type {dtype}")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"an array does not have its stated shape, {shape}")
    stream.seek(0)
    return read_only(np.load(stream, allow_pickle=False))
