"""A folder of Parquet files as one table, which is read a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from metricprop._runtime import limits
from metricprop._runtime.errors import InputError
from metricprop._tables.read._options import ReadOptions
from metricprop._tables.read._parquet import batches, exact_unit, from_arrow, opened, read_as
from metricprop._tables.read._table import SAVED_INDEX, Table

_CELLS_AT_ONCE = 1 << 20
_KINDS = {
    "numbers": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string),
    "dates": (pa.types.is_date, pa.types.is_timestamp),
}
_LOGS = "_delta_log", "_spark_metadata", ".hoodie", "metadata/*.metadata.json"


@dataclass(frozen=True, kw_only=True)
class Partition:
    """One file. `name` is its path in the folder, which gives the `keys`, as `year=2024/` does."""

    path: Path
    name: Path
    n_rows: int
    keys: dict[str, str | None]
    kinds: dict[str, str]  # of each column's values, or "null" if it has none
    unit: str

    def tables(self, options: ReadOptions) -> Iterator[Table]:
        """Yield its rows in batches. The keys are the last columns, and not in their `source`."""
        before = 0
        for batch in batches(self.path, self.unit, _CELLS_AT_ONCE // (len(self.kinds) + 1)):
            own = batch.schema
            for name, value in self.keys.items():
                batch = batch.append_column(name, pa.repeat(value, len(batch)))
            table = from_arrow(batch, options)
            yield replace(table, source=own, rows=table.rows + before, whole=False)
            before += len(batch)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the file in any error about its content."""
        try:
            yield
        except (InputError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            named = str(self.path) in str(error)
            raise InputError(str(error) if named else f"In {self.path}: {error}") from error


def is_parquet(path: Path) -> bool:
    """Say whether a file begins as Parquet does, whatever its name."""
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def open_folder(folder: Path) -> list[Partition]:
    """Return the files that pandas would read, unless they are not simply one table."""
    unit = exact_unit(files := _files(folder.absolute()))
    partitions = [_partition(path, folder.absolute(), unit) for path in files]
    if not any(partition.n_rows for partition in partitions):
        raise InputError(f"{folder} has no Parquet files with rows. Name a file, or export again.")
    for name in {name: None for partition in partitions for name in partition.kinds}:
        column, kinds = f"the column {name!r}", {p.path: p.kinds.get(name) for p in partitions}
        _check_alike({p: f"{'has' if kind else 'lacks'} {column}" for p, kind in kinds.items()})
        _check_alike({p: f"has {kind} in {column}" for p, kind in kinds.items() if kind != "null"})
    return partitions


def joined(batches: Sequence[pa.Table]) -> pa.Table:
    """Return rows of several files as one table, each column in a type that holds it all."""
    tables = [pa.table([*map(_plain, batch.columns)], batch.column_names) for batch in batches]
    try:
        rows = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files cannot be joined ({error}). Export them alike.") from error
    declared = {f.name for batch in batches for f in batch.schema if pa.types.is_dictionary(f.type)}
    columns = [rows[n].dictionary_encode() if n in declared else rows[n] for n in rows.column_names]
    return pa.table(columns, rows.column_names, metadata=batches[0].schema.metadata)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a categorical column as its plain values, and any other as it is."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _plain(column: pa.ChunkedArray) -> pa.Array:
    return pa.nulls(len(column)) if column.null_count == len(column) else decoded(column)


def _files(folder: Path) -> list[Path]:
    files = sorted(map(Path, ds.dataset(folder, schema=pa.schema([])).files))
    for above in sorted({above for path in files for above in path.resolve().parents}):
        # A table's log counts from outside too, since one of its partitions may have been named.
        patterns = [*_LOGS, "_*/*"] if above.is_relative_to(folder.resolve()) else _LOGS
        if log := next((path for pattern in patterns for path in above.glob(pattern)), None):
            raise InputError(
                f"{log} may decide which rows of {folder} count, as in a Delta, Iceberg or Hudi "
                "table. Export the table as plain Parquet files."
            )
    if other := next((path for path in files if not is_parquet(path)), None):
        raise InputError(f"{other} is not Parquet. Convert it, or move it out of the folder.")
    if twice := [path for path, count in Counter(map(Path.resolve, files)).items() if count > 1]:
        raise InputError(f"Links in {folder} lead to {twice[0]} more than once. Remove them.")
    return files


def _partition(path: Path, folder: Path, unit: str) -> Partition:
    with opened(path) as file:
        about, schema, name = file.metadata, file.schema_arrow, path.relative_to(folder)
    limits.check_shape(0, len(schema))
    if len(set(schema.names)) < len(schema):
        raise InputError(f"Several columns of {path} have one name. Rename them.")
    nulls: Counter[str] = Counter()
    for group in map(about.row_group, range(about.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            nulls[chunk.path_in_schema] += getattr(chunk.statistics, "null_count", 0) or 0
    own = [field for field in schema if not SAVED_INDEX.fullmatch(field.name)]
    kinds = {f.name: "null" if nulls[f.name] == about.num_rows else _kind(f.type) for f in own}
    named = [unquote(part.partition("=")[0]) for part in name.parent.parts if "=" in part]
    texts = {key: pa.string() for key in named if key not in kinds}
    found = ds.get_partition_keys(ds.HivePartitioning(pa.schema(texts)).parse(name.as_posix()))
    keys, kinds = {key: found.get(key) for key in texts}, kinds | dict.fromkeys(texts, "text")
    return Partition(path=path, name=name, n_rows=about.num_rows, keys=keys, kinds=kinds, unit=unit)


def _check_alike(facts: dict[Path, str]) -> None:
    """Hold each file against most files, so that the odd one is named."""
    if len(counts := Counter(facts.values()).most_common(2)) > 1:
        usual, odd = (next(path for path in facts if facts[path] == fact) for fact, _ in counts)
        raise InputError(f"{odd} {facts[odd]}, where {usual} {facts[usual]}. Export them alike.")


def _kind(kind: pa.DataType) -> str:
    kind = read_as(decoded(pa.chunked_array([], kind)).type)
    return next((name for name, tests in _KINDS.items() if any(t(kind) for t in tests)), str(kind))
