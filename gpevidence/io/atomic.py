"""Writing a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty file beside `path`, which takes its place if the block ends without error.

    It has the same suffix, since some writers go by that, and the old file's permissions. A link
    is followed. A device or a pipe cannot be replaced, so it is yielded itself.
    """
    if Path(path).is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise _error(errno.EISDIR, path)
    path = Path(path)
    if path.exists() and not path.is_file():
        yield path
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise _error(errno.EACCES, path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".part-{os.urandom(8).hex()}{path.suffix[:20]}")
    try:
        temporary.touch(exist_ok=False)
        with suppress(OSError):  # there is no old file, or the disk has no permissions
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise _error(error.errno, path) from None
        raise
    finally:
        with suppress(OSError):  # it was renamed, or never made
            temporary.unlink()
    _keep_the_rename(target.parent)


def _keep_the_rename(folder: Path) -> None:
    """Or a power cut could still bring the old file back. Not every system can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _error(number: int, path: str | os.PathLike[str]) -> OSError:
    """It names the file that the user asked for, and not the temporary one."""
    return OSError(number, os.strerror(number), os.fspath(path))
