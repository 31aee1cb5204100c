"""Finds the table among a file's rows: below any title, without empty rows and margins."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import pandas as pd

from metricprop import _limits
from metricprop._errors import InputError
from metricprop._io._options import ReadOptions
from metricprop._io._text import fold, note

Row: TypeAlias = tuple[int, list[Any]]
"""A row's number in its file, and its cells. An empty cell is ""."""

_SAMPLE_ROWS = 50
_CELLS_AT_ONCE = 500_000
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*\s*")


def tabulate(
    rows: Iterable[Row], options: ReadOptions, *, expected: Collection[str], count: int, text: bool
) -> pd.DataFrame:
    """Return the cells below the header, indexed by row number and named as in the header.

    `expected` holds names that help to recognise the header, `count` bounds the number of rows,
    and `text` says that every cell is a string.
    """
    filled = (row for row in rows if not all(map(is_blank, row[1])))
    header, body = _split(filled, options.header_row, {fold(name) for name in expected})
    _limits.check_shape(count, len(header))
    body = _padded(body, len(header))
    chunks = []
    while chunk := list(islice(body, max(1, _CELLS_AT_ONCE // len(header)))):
        numbers, cells = zip(*chunk, strict=True)
        block = pd.DataFrame(list(cells), index=numbers, dtype=object)
        chunks.append(block.astype("string[pyarrow]") if text else block)
    if not chunks:
        raise InputError("There are no rows below the header. Is this the whole file?")
    table = pd.concat(chunks)
    kept = [i for i, name in enumerate(header) if name.strip() or not all(map(is_blank, table[i]))]
    return table[kept].set_axis([header[i] for i in kept], axis=1)


def is_blank(cell: object) -> bool:
    """Say whether a cell holds nothing but white space."""
    return isinstance(cell, str) and not cell.strip()


def _split(
    rows: Iterator[Row], header_row: int | None, expected: set[str]
) -> tuple[list[str], Iterator[Row]]:
    sample = list(islice(rows, _SAMPLE_ROWS + (header_row or 0)))
    if not sample:
        raise InputError("The file is empty. Export the table again.")
    if header_row == 0:
        width = max(len(cells) for _, cells in sample)
        return [str(number + 1) for number in range(width)], chain(sample, rows)
    if header_row is None:
        position = _find_header([cells for _, cells in sample], expected)
        if position:
            note(
                f"Row {sample[position][0]} was read as the header, and the rows above it were "
                "left out. --header-row names another."
            )
    else:
        numbers = [number for number, _ in sample]
        if header_row not in numbers:
            raise InputError(f"--header-row is {header_row}, but that row is empty or not there.")
        position = numbers.index(header_row)
    header, below = [str(cell) for cell in sample[position][1]], sample[position + 1 :]
    if _has_row_names(header, [cells for _, cells in below]):
        header.insert(0, "")
    return header, chain(below, rows)


def _find_header(rows: Sequence[list[Any]], expected: set[str]) -> int:
    counts = [sum(not is_blank(cell) for cell in row) for row in rows]
    usual = sorted(counts)[len(counts) // 2]
    # A name that fills several rows is one of the values.
    seen = Counter(text for row in rows for text in expected.intersection(map(fold, row)))
    names = {name for name, count in seen.items() if count <= 2}
    wide = [position for position, count in enumerate(counts) if 2 * count > usual]
    for position in wide:
        if counts[position] >= usual - 1 and names.intersection(map(fold, rows[position])):
            return position
    # Details of the export and names of groups are narrower than the header that follows them.
    best = wide[0]
    for position in wide[1:]:
        if any(_NUMBER.fullmatch(str(cell)) for cell in rows[position]):
            if counts[position] >= usual:
                break
        elif counts[position] > counts[best] and counts[best] < usual:
            best = position
    return best


def _has_row_names(header: list[str], rows: list[list[Any]]) -> bool:
    """Recognise R's layout, in which the header has no field for the names of the rows."""
    return (
        len(rows) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and not all(is_blank(row[-1]) for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _padded(rows: Iterator[Row], width: int) -> Iterator[Row]:
    short = []
    for number, cells in rows:
        if len(cells) != width:
            if not all(map(is_blank, cells[width:])):
                raise InputError(
                    f"Row {number} has {len(cells)} fields, but the header has {width}. Put quotes "
                    "around a value that holds the separator, or pass --sep or --header-row."
                )
            if len(cells) < width:
                short.append(number)
            cells = cells[:width] + [""] * (width - len(cells))
        yield number, cells
    if short:
        note(
            f"Rows with fewer fields than the header: {len(short):,}, first row {short[0]}. "
            "Their last cells were read as empty."
        )
