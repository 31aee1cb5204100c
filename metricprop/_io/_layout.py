"""Finds the table among a file's rows: below any title, without empty rows and margins."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop import _limits
from metricprop._errors import InputError
from metricprop._io._cells import Cells, as_objects, is_blank
from metricprop._io._options import ReadOptions
from metricprop._io._table import Sheet, Table, TextFile
from metricprop._io._text import fold, note

Row: TypeAlias = tuple[int, list[Any]]
"""A row's number in its file, and its cells. An empty cell is ""."""

_SAMPLE_ROWS, _ENDS = 50, 200  # of a wide table, the columns at each end show the header
_CELLS_AT_ONCE = 500_000
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*\s*")


def tabulate(
    rows: Iterable[Row], count: int, source: TextFile | Sheet, options: ReadOptions,
    expected: Collection[str],
) -> Table:  # fmt: skip
    """Return the table in at most `count` rows. The names `expected` help to find its header."""
    empty: list[int] = []

    def filled() -> Iterator[Row]:
        for row in rows:
            if all(map(is_blank, row[1])):
                empty.append(row[0])
            else:
                yield row

    rest = filled()
    sample = list(islice(rest, _SAMPLE_ROWS + (options.header_row or 0)))
    (top, header), below = _split(sample, options.header_row, {fold(name) for name in expected})
    if not below:
        raise InputError("There are no rows below the header. Is this the whole file?")
    longer = 2 * sum(len(cells) == len(header) + 1 for _, cells in below) > len(below)
    _limits.check_shape(count, width := len(header) + longer)
    body = _padded(chain(below, rest), width, options.skip_rows)
    numbers, columns = _columns(body, width, text=isinstance(source, TextFile))
    header = _with_one_more(header, columns, numbers) if longer else header
    kept = [i for i, name in enumerate(header) if name.strip() or not _is_empty(columns[i])]
    return Table(
        headings=[header[i] for i in kept], columns=[columns[i] for i in kept], places=kept,
        rows=pd.Index(numbers), empty_rows=[row for row in empty if top < row < numbers[-1]],
        header_row=top, source=source, options=options,
    )  # fmt: skip


def _split(sample: list[Row], header_row: int | None, expected: set[str]) -> tuple[Row, list[Row]]:
    if not sample:
        raise InputError("The file is empty. Export the table again.")
    numbers, rows = (list(part) for part in zip(*sample, strict=True))
    if header_row == 0:
        # A row that is long only by empty fields, as after a doubled separator, sets no width.
        widths = [len(row) for row in rows if not any(map(is_blank, row))]
        width = max([*widths, Counter(map(len, rows)).most_common(1)[0][0]])
        return (0, [str(number + 1) for number in range(width)]), sample
    if header_row is None:
        position = _find_header(rows, expected)
        if position:
            note(
                f"Row {numbers[position]} was read as the header, and the rows above it were "
                "left out. `header_row` names another."
            )
    elif header_row in numbers:
        position = numbers.index(header_row)
    else:
        raise InputError(f"`header_row` is {header_row}, but that row is empty or not there.")
    return (numbers[position], [*map(str, rows[position])]), sample[position + 1 :]


def _find_header(rows: Sequence[list[Any]], expected: set[str]) -> int:
    rows = [row if len(row) <= 2 * _ENDS else row[:_ENDS] + row[-_ENDS:] for row in rows]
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


def _with_one_more(header: list[str], columns: list[Cells], numbers: list[int]) -> list[str]:
    """Place the field that the header lacks: R's name of a row, or nothing after a separator."""
    first = as_objects(columns[0])
    names = len(set(first)) == len(first) and not any(
        re.fullmatch(r"\W*\d*[.,]\d+", t) for t in first
    )
    cause = (
        f"Rows such as {numbers[0]} have {len(columns)} fields, but the header has {len(header)}"
    )
    if _is_empty(columns[-1]):
        if names:
            note(f"{cause}. The last is empty. If the first names the row, give it a heading.")
        return [*header, ""]
    if not names:
        raise InputError(f"{cause}. Name every column, or pass `sep` or `header_row`.")
    if not (all(map(str.isdecimal, first)) and (np.diff([*map(int, first)]) == 1).all()):
        note(f"{cause}. The first was read as the row's name. If it is not, name every column.")
    return ["", *header]


def _is_empty(cells: Cells) -> bool:
    return all(map(is_blank, as_objects(cells)))


def _padded(rows: Iterator[Row], width: int, skipped: Collection[int]) -> Iterator[Row]:
    short, shifted, exact = [], [], 0
    for number, cells in rows:
        exact += len(cells) == width
        if len(cells) < width:
            short.append(number)
            cells = cells + [""] * (width - len(cells))
        elif len(cells) > width:
            if number in skipped:
                cells[width - 1] = " ".join(cells[width - 1 :])
            elif not all(map(is_blank, cells[width:])):
                raise InputError(
                    f"Row {number} has {len(cells)} fields, but the table has {width}. Remove a "
                    "doubled separator, put quotes around a value that holds one, or pass `sep`, "
                    f"`header_row` or `skip_rows={number}`."
                )
            elif any(map(is_blank, cells[: width - 1])) and not is_blank(cells[width - 1]):
                shifted.append(number)
            del cells[width:]
        yield number, cells
    if short:
        note(
            f"Rows with fewer fields than the table: {len(short):,}, first row {short[0]}. "
            "Their last cells were read as empty."
        )
    if 0 < len(shifted) < exact:
        note(f"Row {shifted[0]} has a field too many. Check that no doubled separator shifts it.")


def _columns(rows: Iterator[Row], width: int, *, text: bool) -> tuple[list[int], list[Cells]]:
    numbers: list[int] = []
    chunks = []
    while chunk := list(islice(rows, max(1, _CELLS_AT_ONCE // width))):
        numbers += [number for number, _ in chunk]
        cells = [*chain.from_iterable(cells for _, cells in chunk)]
        chunks.append(pa.array(cells, pa.large_string()) if text else np.array(cells, object))
    flat = pa.chunked_array([pa.concat_arrays(chunks)]) if text else np.concatenate(chunks)
    del chunks
    return numbers, [flat.take(np.arange(f, len(flat), width)) for f in range(width)]
