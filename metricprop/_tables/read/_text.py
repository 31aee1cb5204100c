"""Turns bytes into lines."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from bs4 import UnicodeDammit

from metricprop._runtime import limits
from metricprop._runtime.errors import InputError, warn

_READ = {"utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be", "cp1252"}
# No word in Latin letters has only accented ones.
_OTHER_SCRIPT = re.compile(r"(?<![A-Za-z\x80-\uffff])[À-ÖØ-öø-ÿ]{2,}(?![A-Za-z\x80-\uffff])")
_ASCII = bytes(range(128)).decode()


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
