"""Finds the table among a file's rows: below any title, without empty rows and margins."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import fold, is_missing
from metricprop._runtime import limits
from metricprop._runtime.errors import InputError, warn
from metricprop.labelling.files._bytes import Text
from metricprop.labelling.files._cells import Cells, as_objects, is_blank
from metricprop.labelling.files._table import ReadOptions, Sheet, Table, TextFile

Row: TypeAlias = tuple[int, list[Any]]
"""A row's number in its file, and its cells. An empty cell is "", and a blank line has none."""

_SAMPLE_ROWS, _ENDS = 50, 200  # of a wide table, the columns at each end show the header
_CELLS_AT_ONCE = 500_000
_LONG_COUNT = 3, 6  # so many do not count up by chance, over fractions and over whole numbers
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


def tabulate(
    rows: Iterable[Row], count: int, source: TextFile | Sheet, options: ReadOptions,
    expected: Collection[str], text: Text | None = None,
) -> Table:  # fmt: skip
    """Return the table in at most `count` rows. The names `expected` help to find its header."""
    empty: dict[int, bool] = {}

    def filled() -> Iterator[Row]:
        for number, cells in rows:
            if all(map(is_blank, cells)):
                empty[number] = bool(cells)
            else:
                yield number, cells

    rest = filled()
    sample = list(islice(rest, _SAMPLE_ROWS + (options.header_row or 0)))
    (top, header), below = _split(sample, options.header_row, {fold(name) for name in expected})
    if not below:
        raise InputError("There are no rows below the header. Is this the whole file?")
    longer = 2 * sum(len(cells) == len(header) + 1 for _, cells in below) > len(below)
    limits.check_shape(count, width := len(header) + longer)
    body = _padded(chain(below, rest), width, options.skip_rows)
    numbers, columns = as_columns(body, width, text=text is not None)
    header = _with_one_more(header, columns, numbers) if longer else header
    kept = [i for i, name in enumerate(header) if name.strip() or not _is_empty(columns[i])]
    return Table(
        headings=[header[i] for i in kept], columns=[columns[i] for i in kept], places=kept,
        rows=pd.Index(numbers), empty_rows=[row for row in empty if top < row < numbers[-1]],
        empty_records=[row for row, has_cells in empty.items() if has_cells and row > top],
        header_row=top, source=source, text=text, options=options,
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
    if header_row not in (None, *numbers):
        raise InputError(f"`header_row` is {header_row}, but that row is empty or not there.")
    position = numbers.index(header_row) if header_row else _find_header(rows, expected)
    top, header = numbers[position], [*map(str, rows[position])]
    absent = expected.difference(map(fold, header))
    named = not all(map(_NUMBER.fullmatch, expected - absent))
    if not (header_row or named) and _may_be_data(header, rows[position + 1 :]):
        raise InputError(
            f"Row {top} has numbers where a header has names. Pass `header_row=0` if there is no "
            f"header, or `header_row={top}` if that is it."
        )
    if position and not header_row:
        warn(f"Row {top} was read as the header. `header_row` names another.")
    if position and sum(not is_blank(cell) for cell in rows[position - 1]) > 1:
        # In a header of two rows, the upper has the name that the lower lacks or that is wanted.
        for place, upper in enumerate(map(str, rows[position - 1][: len(header)])):
            used = not all(is_blank(c) for row in rows[position:] for c in row[place : place + 1])
            if used and (is_blank(header[place]) or fold(upper) in absent):
                header[place] = upper
    return (top, header), sample[position + 1 :]


def _may_be_data(first: list[str], below: list[list[Any]]) -> bool:
    """Say whether a row has a number over each column of numbers, unless they name the columns.

    They do if they count up, and are either many or unlike what stands under them.
    """
    columns = zip(first[:_ENDS], *(row for row in below if len(row) == len(first)), strict=False)
    numbers = [
        (top, [*map(_rough, own)])
        for top, *rest in columns
        if (own := [*filter(_NUMBER.fullmatch, map(str, rest))]) and not is_missing(top.strip())
    ]
    if not numbers or not all(_NUMBER.fullmatch(top) for top, _ in numbers):
        return False
    counts = [int(top) for top in first[:_ENDS] if top.isdecimal()]
    steps = set(np.diff(counts))
    if len(counts) < len(numbers) or len(steps) != 1 or min(steps) < 1:
        return True
    alike = all(abs(_rough(top) - np.median(own)) <= 2 * np.ptp(own) + 2 for top, own in numbers)
    whole = all(any(value.is_integer() for value in own) for _, own in numbers)
    return alike and len(numbers) >= len(counts) < _LONG_COUNT[whole]


def _rough(number: str) -> float:
    """Return a number's value, with its last mark taken for the decimal one."""
    return float(re.sub("[.,](?=.*[.,])", "", number).replace(",", "."))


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
            return position + _goes_on(rows[position:])
    # Details of the export and names of groups are narrower than the header that follows them.
    best = wide[0]
    for position in wide[1:]:
        if any(_NUMBER.fullmatch(str(cell)) for cell in rows[position]):
            if counts[position] >= usual:
                break
        elif counts[position] > counts[best] and counts[best] < usual:
            best = position
    return best


def _goes_on(rows: Sequence[list[Any]]) -> bool:
    """Say whether a header goes on in a row that fills its blanks, and alone has no number."""
    numbers = [any(_NUMBER.fullmatch(str(cell)) for cell in row) for row in rows[1:]]
    if len(numbers) < 2 or numbers[0] or not all(numbers[1:]):
        return False
    pairs = zip(rows[0][1:], rows[1][1:], strict=False)
    return any(is_blank(upper) and not is_blank(lower) for upper, lower in pairs)


def _with_one_more(header: list[str], columns: list[Cells], numbers: list[int]) -> list[str]:
    """Place the field that the header lacks: R's name of a row, or nothing after a separator."""
    first = as_objects(columns[0])
    decimals = any(re.fullmatch(r"\W*\d*[.,]\d+", text) for text in first)
    names = len(set(first)) == len(first) and not decimals
    cause = (
        f"Rows such as {numbers[0]} have {len(columns)} fields, but the header has {len(header)}"
    )
    if _is_empty(columns[-1]):
        if names:
            warn(f"{cause}. The last is empty. If the first names the row, give it a heading.")
        return [*header, ""]
    if not names:
        raise InputError(f"{cause}. Name every column, or pass `sep` or `header_row`.")
    if not (all(map(str.isdecimal, first)) and (np.diff([*map(int, first)]) == 1).all()):
        warn(f"{cause}. The first was read as the row's name. If it is not, name every column.")
    return ["", *header]


def _is_empty(cells: Cells) -> bool:
    return all(map(is_blank, as_objects(cells)))


def _padded(rows: Iterator[Row], width: int, skipped: Collection[int]) -> Iterator[Row]:
    short, before = [], 0
    for number, cells in rows:
        # An empty field too many may come from a doubled separator, unless the last row had it too.
        shifted = before == width < len(cells) and "" in cells[: width - 1] and cells[width - 1]
        before = len(cells)
        if len(cells) < width:
            short.append(number)
        elif len(cells) > width and number in skipped:
            cells[width - 1] = " ".join(cells[width - 1 :])
        elif shifted or not all(map(is_blank, cells[width:])):
            raise InputError(
                f"Row {number} has {len(cells)} fields, but the table has {width}. Remove a "
                "doubled separator, put quotes around a value that holds one, or pass `sep`, "
                f"`header_row` or `skip_rows={number}`."
            )
        yield number, cells[:width] + [""] * (width - len(cells))
    if short:
        warn(
            f"Rows with fewer fields than the table: {len(short):,}, first row {short[0]}. "
            "Their last cells were read as empty."
        )


def as_columns(rows: Iterator[Row], width: int, *, text: bool) -> tuple[list[int], list[Cells]]:
    """Return the numbers of some rows, and their cells by column."""
    numbers: list[int] = []
    chunks = []
    while chunk := list(islice(rows, max(1, _CELLS_AT_ONCE // width))):
        numbers += [number for number, _ in chunk]
        cells = [*chain.from_iterable(cells for _, cells in chunk)]
        chunks.append(pa.array(cells, pa.large_string()) if text else np.array(cells, object))
    flat = pa.chunked_array([pa.concat_arrays(chunks)]) if text else np.concatenate(chunks)
    del chunks
    return numbers, [flat.take(np.arange(f, len(flat), width)) for f in range(width)]
