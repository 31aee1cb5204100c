"""Turns bytes into lines, and text into forms that can be compared."""

import codecs
import io
import re
import unicodedata
import warnings
from collections.abc import Iterator

from metricprop import _limits
from metricprop._errors import DataWarning, InputError

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")


def note(message: str) -> None:
    """Tell the user how a file was read."""
    warnings.warn(message, DataWarning, stacklevel=2)


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: padding, odd spaces, decomposed accents."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def fold(name: object) -> str:
    """Return the form in which names that differ only in case or width are equal."""
    return unicodedata.normalize("NFKC", tidy(str(name))).casefold()


def find_encoding(data: bytes, given: str | None) -> str:
    """Return the given encoding, that of a byte-order mark, UTF-8, or else Windows-1252."""
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    named = given or marked
    for encoding in [named] if named else ["utf-8", "cp1252"]:
        try:
            start = data.decode(encoding)[:100]
        except LookupError:
            raise InputError(f"There is no encoding {given!r}. Try utf-8 or cp1252.") from None
        except UnicodeError:
            continue
        if start.count("\0") > len(start) // 4:
            break
        if encoding == "cp1252" and not given:
            note("The file is not UTF-8, so it was read as Windows-1252. --encoding names another.")
        return encoding
    raise InputError(
        f"The file is not {named or 'UTF-8 or Windows-1252'} text. Save it as UTF-8, or name its "
        "encoding, as in --encoding utf-16-le."
    )


def lines(data: bytes, encoding: str) -> Iterator[str]:
    """Yield a file's lines with their ends."""
    stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    line = stream.readline(_limits.LINE_CHARACTERS + 2).removeprefix("\ufeff")
    while line:
        if len(line) > _limits.LINE_CHARACTERS:
            raise InputError(
                f"A line is longer than the limit of {_limits.LINE_CHARACTERS:,} characters. "
                f"A table has one row on each line, and at most {_limits.COLUMNS:,} columns."
            )
        yield line
        line = stream.readline(_limits.LINE_CHARACTERS + 1)
