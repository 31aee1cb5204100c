"""Writes that leave either the old file or the whole new one."""

import errno
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from metricprop._runtime.errors import InputError, MetricPropError

PathLike: TypeAlias = str | os.PathLike[str]

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_REMEDIES = {
    errno.ENOSPC: "the disk is full. Free some space or write elsewhere",
    errno.ENOENT: "its folder does not exist. Create the folder first",
    errno.EISDIR: "it is a folder. Name a file",
    errno.EACCES: "permission is denied. Close any program that has it open, or write elsewhere",
}


class WriteError(MetricPropError, OSError):
    """A file that could not be written."""


def check_writable(path: Path, flag: str) -> None:
    """Refuse a path that `atomic_write` could not write, by trying."""
    try:
        if path.is_dir():
            raise InputError(f"{flag} names the folder {path}. Name a file in it.")
        if not path.parent.is_dir():
            raise InputError(f"There is no folder {path.parent} for {flag}. Create it first.")
        if path.is_file() or not path.exists():
            with _draft_for(path.resolve()) as draft:
                draft.touch()
    except OSError as error:
        raise write_error(str(path), error) from error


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
            with _draft_for(target := target.resolve()) as draft:
                with draft.open("xb") as stream:
                    _inherit(target, draft)
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_error(str(path), error) from error


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Make a hidden folder that takes the place of `path` only if the block ends without error."""
    target = Path(path).resolve()
    try:
        with _draft_for(target) as draft, _draft_for(target) as old:
            draft.mkdir()
            _inherit(target, draft)
            yield draft
            for left in list(draft.rglob(".*.tmp")):  # by a process that was killed as it wrote
                left.unlink()
            for new in draft.rglob("*"):
                _inherit(target / new.relative_to(draft), new)
            try:
                if target.exists():
                    target.rename(old)
                draft.rename(target)
            finally:
                if old.exists() and not target.exists():
                    old.rename(target)
    except WriteError:
        raise
    except OSError as error:
        raise write_error(str(path), error) from error


def write_error(name: str, error: OSError) -> WriteError:
    """Word a failed write."""
    reason = _REMEDIES.get(error.errno or 0, error.strerror or error)
    failure = WriteError(f"Cannot write {name}: {reason}.")
    failure.errno = error.errno
    return failure


@contextmanager
def _draft_for(target: Path) -> Iterator[Path]:
    """Yield a hidden name beside a target, under which nothing stays, even after SIGTERM."""
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    main = threading.current_thread() is threading.main_thread()
    fatal = [number for number in _ENDINGS if main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
        yield draft
    finally:
        for _ in range(2):  # a thread that is still at work may add a file meanwhile
            shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _inherit(old: Path, new: Path) -> None:
    """Pass on who may read and write. There may be no old file, or no modes on this file system."""
    with suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)
        if hasattr(os, "chown"):
            os.chown(new, -1, old.stat().st_gid)
