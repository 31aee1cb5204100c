"""Writes that leave either the old file or the whole new one."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from metricprop._errors import MetricPropError

PathLike: TypeAlias = str | os.PathLike[str]

_REMEDIES = {
    errno.ENOSPC: "the disk is full. Free some space or write elsewhere",
    errno.ENOENT: "its folder does not exist. Create the folder first",
    errno.EISDIR: "it is a folder. Name a file",
    errno.EACCES: "permission is denied. Close any program that has it open, or write elsewhere",
}


class WriteError(MetricPropError, OSError):
    """A file that could not be written."""


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `path` only if the block ends without error."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # A pipe or a device has no old content to keep, and must not be replaced.
            with target.open("wb") as stream:
                yield stream
        else:
            with _replacing(target.resolve()) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_error(str(path), error) from error


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Make a hidden folder that takes the place of `path` only if the block ends without error."""
    target = Path(path).resolve()
    draft, old = _draft(target), _draft(target)
    try:
        draft.mkdir()
        yield draft
        for left in list(draft.rglob(".*.tmp")):  # by a process that was killed as it wrote
            left.unlink()
        if target.exists():
            target.rename(old)
        draft.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except WriteError:
        raise
    except OSError as error:
        raise write_error(str(path), error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_error(name: str, error: OSError) -> WriteError:
    """Word a failed write."""
    reason = _REMEDIES.get(error.errno or 0, error.strerror or error)
    failure = WriteError(f"Cannot write {name}: {reason}.")
    failure.errno = error.errno
    return failure


def _draft(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = _draft(target)
    try:
        with draft.open("xb") as stream:
            with suppress(OSError):  # There may be no old file, or no modes on this file system.
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
