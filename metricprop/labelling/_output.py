"""Replaces only what we wrote and nobody has changed since.

A CSV file has no room for a checksum, so what we write is sealed by its modification time, whose
microseconds are set to a checksum of its bytes. An edit or a copy breaks the seal, and so does a
file system that keeps only whole seconds. The file is then the user's, and needs `force`.
"""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from metricprop._runtime.atomic import check_writable
from metricprop._runtime.errors import InputError
from metricprop.labelling.files import is_parquet

_SECOND, _MICROSECOND = 10**9, 10**3


@dataclass
class Output:
    """A file or a folder that may be written, its inputs (the table first), and its argument."""

    path: Path
    inputs: Sequence[Path]
    force: bool
    argument: str = "output"
    folder: bool = False

    def __post_init__(self) -> None:
        self._at_start: dict[Path, int] | None = None
        self.check()

    def check(self) -> None:
        """Refuse a path that cannot be written, or whose content would be lost."""
        path, name, remedy = self.path, f"`{self.argument}`", "Name another, or pass `force=True`."
        self._check_folder() if self.folder else check_writable(path, name)
        for source in filter(self._is, self.inputs):
            if path.suffix.lower() == ".xlsx":
                raise InputError(
                    f"{name} would replace the workbook {source}, with its formulas and other "
                    "sheets. Name another file."
                )
            if not self.force:
                raise InputError(f"{name} would replace the input {source}. {remedy}")
        for file in () if self.force else self._files():
            seals = (_seal(file, origin) for origin in (b"", self._origin))
            if file.stat().st_size and file.stat().st_mtime_ns % _SECOND not in seals:
                raise InputError(
                    f"{name} would replace {file}, which may hold your work: metricprop did not "
                    f"write it from {self.inputs[0]}, or it has changed since. {remedy}"
                )
        now = {file: _seal(file, b"") for file in self._files()}
        if self._at_start not in (None, now):  # `force` spoke of what was there before
            raise InputError(f"{path} was changed during this run, so it is kept. Run again.")
        self._at_start = now

    @contextmanager
    def writing(self, *, worked_in: bool = False) -> Iterator[None]:
        """Check again, since the work took time, and seal what the block writes.

        What comes from a sheet that people have `worked_in`, or takes the place of its input, may
        be the only copy of their work. Its seal then holds only for a run on the same input.
        """
        self.check()
        origin = self._origin if worked_in or self._is(self.inputs[0]) else b""
        yield
        for file in self._files():
            now = time.time_ns()
            with suppress(OSError):  # without a seal, the next run asks
                os.utime(file, ns=(now, now - (now - _seal(file, origin)) % _SECOND))

    @property
    def _origin(self) -> bytes:
        return bytes(self.inputs[0].resolve())

    def _is(self, source: Path) -> bool:
        return self.path.exists() and source.exists() and self.path.samefile(source)

    def _files(self) -> list[Path]:
        return [file for file in (self.path, *sorted(self.path.rglob("*"))) if file.is_file()]

    def _check_folder(self) -> None:
        path = self.path.resolve()
        if path.is_file() or not os.access(path.parent, os.W_OK):
            raise InputError(f"A folder's answers go to a folder, and {path} cannot be one.")
        for source in self.inputs:
            if path.is_relative_to(source.resolve()) or source.resolve().is_relative_to(path):
                raise InputError(f"`output` and {source} lie within one another. Name another.")
        # Not even by force: a slip could name a folder of documents. Spark leaves the last two.
        for file in self._files():
            if not (is_parquet(file) or file.name.startswith("_") or file.suffix == ".crc"):
                raise InputError(f"`output` would replace {file}. Name a new folder.")


def _seal(file: Path, origin: bytes) -> int:
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.sha256(origin)).digest()
    return int.from_bytes(digest) * _MICROSECOND % _SECOND
