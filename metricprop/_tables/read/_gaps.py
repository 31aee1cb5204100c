"""The ways to write that a value is missing."""

import re

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}
)
_DOUBTFUL = frozenset(
    {"-", "--", "\u2013", "\u2014", ".", "none", "nil", "missing", "unknown", "n.a.", "n.d."}
    | {spelling.lower() for spelling in MISSING}
)
# Spreadsheets keep adding errors, and translate them.
_ERROR = re.compile(r"#[¡¿]?[A-ZА-Я/0_]{3,}[!?]|#(N/[ABD]|NV|Н/Д|GETTING_DATA)|Err:\d{3}")  # noqa: RUF001


def is_error(text: str) -> bool:
    """Say whether a text is a spreadsheet's error value, such as #SPILL!."""
    return bool(_ERROR.fullmatch(text))


def is_gap(text: str) -> bool:
    """Say whether a text stands for a missing value in any column."""
    return text in MISSING or is_error(text)


def may_be_gap(text: str) -> bool:
    """Say whether it does among numbers or dates, though elsewhere it could be a category."""
    return text.lower().removeprefix("'") in _DOUBTFUL or is_error(text)
