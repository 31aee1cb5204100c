"""A file's bytes, unpacked, unless they are of a format that is not read."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from metricprop._runtime import limits
from metricprop._runtime.atomic import PathLike
from metricprop._runtime.errors import InputError

_BLOCK_BYTES = 2**20
_BY_START = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected workbook",
    rb"PK\x03\x04.{26}mimetype": "an OpenDocument file",
    rb"%PDF": "a PDF document",
    rb"SQLite format": "an SQLite database",
    rb"ARROW1": "a Feather file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>|[n-s][\x01\x02]\x01\0": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"RD[XA][23]\n|X\n\0\0\0": "an R data file",
    rb"MATLAB \d": "a MATLAB file",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]": "an archive that must be unpacked",
    rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[^"]*"\s*:': "JSON",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b": "HTML or XML",
}


def read_content(path: PathLike) -> bytes:
    """Return the bytes of a file, of the one that is compressed in it, or for `-` of the input."""
    try:
        piped = str(path) == "-"
        limits.check_file(0 if piped else Path(path).stat().st_size)
        with nullcontext(sys.stdin.buffer) if piped else Path(path).open("rb") as stream:
            data = _within_limit(stream, "The file")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    _refuse_other_formats(data, path)
    try:
        if (packed := _packed(data, path)) is None:
            return data
        with packed:
            data = _within_limit(packed, "Unpacked, the file")
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as e:
        raise InputError(f"The compressed file {path} cannot be unpacked ({e}).") from e
    _refuse_other_formats(data, path)
    return data


def _within_limit(stream: Any, what: str) -> bytes:
    data = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        limits.check_file(data.tell() + len(block), what)
        data.write(block)
    return data.getvalue()


def _packed(data: bytes, path: PathLike) -> Any:
    stream = io.BytesIO(data)
    for start, library in {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}.items():
        if re.match(start, data):
            return library.open(stream)
    if not data.startswith(b"PK\x03\x04") or b"[Content_Types].xml" in data:  # as a workbook has
        return None
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
    if len(names) != 1:
        raise InputError(f"{path} is an archive of {len(names)} files. Unpack it, and name one.")
    return archive.open(names[0])


def _refuse_other_formats(data: bytes, path: PathLike) -> None:
    for start, what in _BY_START.items():
        if re.match(start, data[:1024], re.DOTALL):
            raise InputError(f"{path} is {what}. Save it as .xlsx, .csv or .parquet.")
