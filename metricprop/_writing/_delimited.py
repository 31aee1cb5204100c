"""CSV and TSV."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO

from metricprop._io import Table, as_objects, note, text_of

_FORMULA = re.compile(r"\s*(=.|[-+@].*[(!|])", re.DOTALL)
_CELLS_AT_ONCE, _FEWEST_ROWS = 500_000, 100


def write_delimited(
    table: Table, stream: IO[bytes], *, sep: str = ",", decimal: str = ".", bom: bool = False,
    escape: bool = False,
) -> None:  # fmt: skip
    """Write UTF-8 text. With `escape`, an apostrophe goes before what could be a formula."""
    formula = None
    # The writer quotes a value only for the characters of its own line end, so it is given both.
    writer = csv.writer(_Lines(stream), delimiter=sep, lineterminator="\r\n")
    stream.write(codecs.BOM_UTF8 if bom else b"")
    for row in chain([table.headings], _text_rows(table, decimal)):
        if escape:
            row = ["'" + text if _FORMULA.match(text) else text for text in row]
        elif formula is None:
            formula = next(filter(_FORMULA.match, row), None)
        writer.writerow(row)
    if formula is not None:
        note(
            f"A spreadsheet would run the text {formula[:40]!r} in this output as a formula. "
            "To open it in one, write .xlsx or pass `escape_formulas=True`."
        )


class _Lines:
    """Takes the CSV writer's rows and ends them with a line feed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream

    def write(self, row: str) -> None:
        self.stream.write(row[:-2].encode(errors="replace") + b"\n")


def _text_rows(table: Table, decimal: str) -> Iterator[Sequence[str]]:
    def text(cell: object) -> str:
        if isinstance(cell, str):
            return cell
        return text_of(cell).replace(".", decimal) if isinstance(cell, float) else text_of(cell)

    size = max(_FEWEST_ROWS, _CELLS_AT_ONCE // len(table.columns))
    for start in range(0, len(table.rows), size):
        block = (map(text, as_objects(cells[start : start + size])) for cells in table.columns)
        yield from zip(*block, strict=True)
