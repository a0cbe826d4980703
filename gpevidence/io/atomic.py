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
    path = Path(path)
    if path.is_dir():
        raise _error(errno.EISDIR, path)
    if path.exists() and not path.is_file():
        yield path
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise _error(errno.EACCES, path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".part-{os.urandom(8).hex()}{path.suffix[:20]}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise _error(error.errno or errno.EIO, path) from None
    try:
        with suppress(OSError):  # there is no old file, or the disk has no permissions
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _error(number: int, path: Path) -> OSError:
    """It names the file that the user asked for, and not the temporary one."""
    return OSError(number, os.strerror(number), str(path))
