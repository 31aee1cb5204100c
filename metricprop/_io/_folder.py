"""A folder of Parquet files as one table, which is read and written a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from metricprop import _limits
from metricprop._errors import InputError
from metricprop._io._options import ReadOptions
from metricprop._io._parquet import from_arrow
from metricprop._io._table import SAVED_INDEX, Table
from metricprop._io._text import note

_SUFFIXES = (".parquet", ".parq", ".pq")
_CELLS_AT_ONCE = 1 << 20
_KINDS = {
    "numbers": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "dates": (pa.types.is_date, pa.types.is_timestamp),
}


@dataclass(frozen=True, kw_only=True)
class Partition:
    """One file.

    Attributes:
        name: Its path within the folder.
        types: The type of each column that has a value in it, and null for the others.
        keys: The columns that its folders name, as in `year=2024/`, with their values.
    """

    path: Path
    name: Path
    n_rows: int
    types: dict[str, pa.DataType]
    keys: dict[str, object]

    def tables(self, options: ReadOptions) -> Iterator[tuple[pa.Table, Table]]:
        """Yield its rows in batches, as they are stored and as cells. No rows are one batch."""
        before = 0
        for batch in self._batches():
            table = from_arrow(self.with_keys(batch), options)
            yield batch, replace(table, rows=table.rows + before, whole=False)
            before += len(batch)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the file in any error about its content."""
        try:
            yield
        except (InputError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            named = str(self.path) in str(error)
            raise InputError(str(error) if named else f"In {self.path}: {error}") from error

    def with_keys(self, batch: pa.Table) -> pa.Table:
        """Add the columns that are not stored in the file itself."""
        for name, value in self.keys.items():
            batch = batch.append_column(name, pa.repeat(value, len(batch)))
        return batch

    def _batches(self) -> Iterator[pa.Table]:
        unbuffered = {"pre_buffer": False, "buffer_size": 1 << 16}  # a row group may be huge
        with _reading(self.path), pq.ParquetFile(self.path, **unbuffered) as file:
            if not self.n_rows:
                yield file.schema_arrow.empty_table()
            size = max(1, _CELLS_AT_ONCE // len(self.types))
            for batch in file.iter_batches(size, use_threads=False):
                batch.validate(full=True)
                yield pa.Table.from_batches([batch])


def is_parquet(path: Path) -> bool:
    """Say whether a file's name says so or, if it has no extension, its first bytes do."""
    if path.suffix:
        return path.suffix.lower() in _SUFFIXES
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def open_folder(folder: Path) -> list[Partition]:
    """Return a folder's files, unless their columns disagree."""
    shown = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(p[0] in "._" for p in path.relative_to(folder).parts)
    ]
    files = list(filter(is_parquet, shown))
    if not files:
        raise InputError(f"The folder {folder} has no Parquet files. Name a file, or convert them.")
    if others := sorted({*shown} - {*files}):
        note(f"{len(others):,} files in {folder} are not Parquet, and were not read: {others[0]}")
    partitions = [_partition(path, folder) for path in files]
    _check_columns(partitions)
    if not any(partition.n_rows for partition in partitions):
        raise InputError(f"The files in {folder} have no rows. Export them again.")
    return partitions


def joined(batches: Sequence[pa.Table]) -> pa.Table:
    """Return rows of several files as one table, each column in a type that holds it all."""

    def plain(column: pa.ChunkedArray) -> pa.Array:
        return pa.nulls(len(column)) if column.null_count == len(column) else decoded(column)

    tables = [pa.table([*map(plain, batch.columns)], batch.column_names) for batch in batches]
    try:
        rows = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The files' columns cannot be joined ({error}). Export them alike."
        ) from error
    declared = {f.name for batch in batches for f in batch.schema if pa.types.is_dictionary(f.type)}
    columns = zip(rows.column_names, rows.columns, strict=True)
    return pa.table({name: c.dictionary_encode() if name in declared else c for name, c in columns})


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a categorical column as its plain values, and any other as it is."""
    return column.cast(_value_type(column.type))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet ({error}). Export it again.") from error


def _partition(path: Path, folder: Path) -> Partition:
    with _reading(path), pq.ParquetFile(path) as file:
        about, schema = file.metadata, file.schema_arrow
    _limits.check_shape(0, len(schema))
    if len(set(schema.names)) < len(schema):
        raise InputError(f"Several columns of {path} have one name. Rename them.")
    nulls = dict.fromkeys(schema.names, 0)
    for group in map(about.row_group, range(about.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema in nulls and chunk.statistics:
                nulls[chunk.path_in_schema] += chunk.statistics.null_count or 0
    types = {f.name: pa.null() if nulls[f.name] == about.num_rows else f.type for f in schema}
    name = path.relative_to(folder)
    named = dict.fromkeys(part.partition("=")[0] for part in name.parent.parts if "=" in part)
    hive = ds.HivePartitioning(pa.schema([(key, pa.string()) for key in named]))
    found = ds.get_partition_keys(hive.parse(name.as_posix()))
    keys = {key: found.get(key) for key in named if key not in types}
    return Partition(path=path.absolute(), name=name, n_rows=about.num_rows, types=types, keys=keys)


def _check_columns(partitions: list[Partition]) -> None:
    """Hold each file against what most files have, so that the odd one is named."""
    kinds = [
        {name: _kind(kind) for name, kind in p.types.items() if not SAVED_INDEX.fullmatch(name)}
        | dict.fromkeys(p.keys, "text")
        for p in partitions
    ]
    for name in dict.fromkeys(chain(*kinds)):
        held = {
            p.path: own.get(name, "no column") for p, own in zip(partitions, kinds, strict=True)
        }
        counts = Counter(kind for kind in held.values() if kind != "null").most_common()
        if lacking := [path for path, kind in held.items() if kind == "no column"]:
            having = [path for path, kind in held.items() if kind != "no column"]
            cause = f"{lacking[0]} lacks the column {name!r}, which {having[0]} has"
            if len(having) < len(lacking):
                cause = f"{having[0]} has the column {name!r}, which {lacking[0]} lacks"
            raise InputError(f"{cause}. Give all files the same columns.")
        if len(counts) > 1:
            usual, odd = (next(p for p in held if held[p] == kind) for kind, _ in counts[:2])
            raise InputError(
                f"{odd} has {held[odd]} in the column {name!r}, where {usual} has {held[usual]}. "
                "Give it one type in all files."
            )


def _kind(kind: pa.DataType) -> str:
    kind = _value_type(kind)
    return next((name for name, tests in _KINDS.items() if any(t(kind) for t in tests)), str(kind))


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
