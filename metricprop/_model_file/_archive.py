"""The container of a model file: a zip archive of one JSON document and NumPy arrays."""

import json
import math
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from metricprop._runtime import limits

MANIFEST = "model.json"
_PLAIN_KINDS = "biufUSMm"  # NumPy's kinds that hold no Python objects
_HEADER_BYTES = 128  # of an NPY member
_REMEDY = "Fit it on fewer rows or features, and save it without its index."


def write_archive(stream: IO[bytes], manifest: object, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write an archive, the same bytes for the same content, unless it could not be read again."""
    text = json.dumps(manifest, indent=1, allow_nan=False).encode()
    _check_sizes(len(text), sum(array.nbytes + _HEADER_BYTES for array in arrays.values()))
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(name)
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, array.nbytes
            with archive.open(member, "w") as target:
                np.lib.format.write_array(target, array, version=(1, 0), allow_pickle=False)


class Archive:
    """An open model file. Nothing is unpacked beyond the size that the archive declares."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        members = self._zip.infolist()
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ValueError("an unknown compression")
        text_bytes = self._zip.getinfo(MANIFEST).file_size
        _check_sizes(text_bytes, sum(m.file_size for m in members) - text_bytes)
        with self._zip.open(MANIFEST) as source:
            self.manifest: Any = json.loads(source.read(text_bytes))

    def array(self, name: str) -> NDArray[Any]:
        """Return an array of plain values, whose checksum has been verified."""
        with self._zip.open(name) as source:
            if np.lib.format.read_magic(source) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the NPY format")
            shape, _, dtype = np.lib.format.read_array_header_1_0(source)
            if dtype.kind not in _PLAIN_KINDS or not dtype.itemsize:
                raise ValueError(f"{name} does not hold plain values")
            size = source.tell() + math.prod(shape) * dtype.itemsize
            if size != self._zip.getinfo(name).file_size:
                raise ValueError(f"{name} is not as long as its shape says")
            source.seek(0)
            array = np.lib.format.read_array(source, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


def _check_sizes(text: int, arrays: int) -> None:
    limits.check_bytes("The model's JSON", text, limits.MANIFEST_BYTES, _REMEDY)
    limits.check_bytes("Unpacked, the model", arrays, limits.MODEL_BYTES, _REMEDY)
