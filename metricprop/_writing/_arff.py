"""Dense ARFF."""

from collections.abc import Iterator

import pyarrow as pa

from metricprop._io import ARFF, Table, as_objects, distinct_names, quote, text_of
from metricprop._writing._types import of_one_type, typed_columns

_NOMINAL_ROWS = 8
_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


def arff_lines(table: Table, relation: str) -> Iterator[str]:
    """Yield the lines of a file."""
    yield f"@relation {quote(relation)}\n\n"
    declared = len(table.source) if getattr(table.source, "metadata", None) == ARFF else 0
    names, columns = distinct_names(table.headings), []
    for place, cells in enumerate(map(of_one_type, typed_columns(table))):
        kind, tokens = _attribute(cells, declared=place < declared)
        columns.append(["?" if token is None else token for token in tokens])
        yield f"@attribute {quote(names[place])} {kind}\n"
    yield "\n@data\n"
    yield from (",".join(row) + "\n" for row in zip(*columns, strict=True))


def _attribute(cells: pa.ChunkedArray, *, declared: bool) -> tuple[str, list[str | None]]:
    values = as_objects(cells)
    if any(is_numeric(cells.type) for is_numeric in _NUMERIC):
        return "numeric", [text_of(value) or None for value in values]
    if pa.types.is_timestamp(cells.type):
        return "date", [value and value.isoformat() for value in values]
    tokens = [None if value is None else quote(text_of(value)) for value in values]
    given = [token for token in tokens if token is not None]
    if pa.types.is_dictionary(cells.type):
        classes = [
            quote(text_of(v)) for chunk in cells.chunks for v in as_objects(chunk.dictionary)
        ]
    # Most of Weka cannot learn from strings, so text that repeats is nominal.
    elif cells.type == pa.bool_() or (
        not declared and len(given) >= max(_NOMINAL_ROWS, 2 * len(set(given)))
    ):
        classes = sorted(set(given))
    else:
        return "string", tokens
    return "{" + ",".join(dict.fromkeys(classes)) + "}", tokens
