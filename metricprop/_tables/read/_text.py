"""Turns bytes into lines, and text into forms that can be compared."""

import io
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from bs4 import UnicodeDammit

from metricprop._runtime import limits
from metricprop._runtime.errors import InputError, warn

_READ = {"utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be", "cp1252"}
_ASCII = bytes(range(128)).decode()
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: padding, odd spaces, decomposed accents."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def fold(name: object) -> str:
    """Return the form in which names that differ only in case or width are equal."""
    return unicodedata.normalize("NFKC", tidy(str(name))).casefold()


def find_encoding(data: bytes, given: str | None) -> str:
    """Return the given encoding, that of a byte-order mark, UTF-8, or else Windows-1252."""
    if given or not data:
        return given or "utf-8"
    read = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    encoding, start = read.original_encoding or "utf-8", (read.unicode_markup or "")[:100]
    if encoding not in _READ or read.contains_replacement_characters or start.count("\0") > 25:
        raise InputError(
            "The file is binary, or is not UTF-8 or Windows-1252 text. Save it as UTF-8 text, or "
            "name its encoding, as in `encoding='utf-16-le'`."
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
