"""A file's bytes, unpacked, and as lines of text."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from bs4 import UnicodeDammit

from metricprop._runtime import limits
from metricprop._runtime.atomic import PathLike
from metricprop._runtime.errors import InputError, warn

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
_READ = {"utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be", "cp1252"}
# No word in Latin letters has only accented ones.
_OTHER_SCRIPT = re.compile(r"(?<![A-Za-z\x80-\uffff])[À-ÖØ-öø-ÿ]{2,}(?![A-Za-z\x80-\uffff])")
_ASCII = bytes(range(128)).decode()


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


def find_encoding(data: bytes, given: str | None) -> str:
    """Return the given encoding, that of a byte-order mark, UTF-8, or else Windows-1252."""
    if given or not data:
        return given or "utf-8"
    read = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"])  # the last takes all
    encoding, text = read.original_encoding or "utf-8", read.unicode_markup or ""
    foreign = encoding == "cp1252" and _OTHER_SCRIPT.search(text)
    if encoding not in _READ or text[:100].count("\0") > 25 or foreign:
        raise InputError(
            "The file is binary, or is not UTF-8 or Windows-1252 text. Save it as UTF-8 text, or "
            "name its encoding, as in `encoding='cp1251'` or `encoding='utf-16-le'`."
        )
    if encoding == "cp1252":
        if accents := data.decode("utf-8", "ignore").lstrip(_ASCII):
            raise InputError(
                f"The file has UTF-8 text, such as {accents[0]!r}, beside bytes that are not. Save "
                "it again as UTF-8, or pass `encoding='cp1252'` to read all of it as Windows-1252."
            )
        warn("The file is not UTF-8, so it was read as Windows-1252. `encoding` names another.")
    return encoding


class Text(NamedTuple):
    """A text file's bytes, their encoding, and the extension of its name."""

    data: bytes
    encoding: str
    suffix: str

    @property
    def mark(self) -> bytes:
        """Its byte-order mark, if it has one that the codec would not write by itself."""
        mark = "\ufeff".encode(self.encoding, "ignore")
        return mark * self.data.startswith(mark)

    def doubtful_word(self) -> str | None:
        """Return a word of a Windows-1252 file that is another in the other Latin code pages."""
        if self.encoding != "cp1252":
            return None
        words = re.findall(rb"[A-Za-z]*+[\x80-\xff][\w\x80-\xff]*", self.data)
        pages = "cp1250", "cp1252", "cp1254", "cp1257"
        unclear = (w for w in words if len({w.decode(p, "replace") for p in pages}) > 1)
        return next((word.decode(self.encoding) for word in unclear), None)

    def lines(self) -> Iterator[str]:
        """Yield the lines with their ends."""
        try:
            stream = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
            line = stream.readline((limit := limits.LINE_CHARACTERS) + 2).removeprefix("\ufeff")
            while line:
                if len(line) > limit:
                    raise InputError(
                        f"A line is longer than the limit of {limit:,} characters. A table has one "
                        f"row on each line, and at most {limits.COLUMNS:,} columns."
                    )
                yield line
                line = stream.readline(limit + 1)
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None
        except UnicodeError:
            raise InputError(f"The file is not {self.encoding} text. Save it as UTF-8.") from None
