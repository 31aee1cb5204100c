"""What a user can say about a file that could be read in two ways."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file: the parameters of `read_table`."""

    sep: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()
