"""Parquet files, and a folder of them as one table, which is read a batch at a time."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, starmap, zip_longest
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from metricprop._runtime import limits
from metricprop._runtime.atomic import atomic_write
from metricprop._runtime.errors import InputError, warn
from metricprop.labelling.files._arff import ARFF
from metricprop.labelling.files._table import SAVED_INDEX, ReadOptions, Table, distinct_names
from metricprop.labelling.files._values import of_one_type, typed_columns

_ROWS_AT_ONCE = 1024
# Impala stores text as plain bytes, and Arrow computes little on views.
_TEXT = pa.binary(), pa.large_binary(), pa.binary_view(), pa.string_view()
# Spark, Avro, Protobuf and others trust their own schema, and without it use Parquet's.
_SCHEMAS = b".row.metadata", b".schema", b".descriptor"
_CELLS_AT_ONCE = 1 << 20
_KINDS = {
    "numbers": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string),
    "dates": (pa.types.is_date, pa.types.is_timestamp),
}
_LOGS = "_delta_log", "_spark_metadata", ".hoodie", "metadata/*.metadata.json"


def read_parquet(data: bytes) -> pa.Table:
    """Return a file's columns, a saved index among them."""
    with opened(source := pa.py_buffer(data)) as file:
        about = file.metadata
        limits.check_shape(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_file(sum(group.total_byte_size for group in groups), "Unpacked, the file")
    if not about.num_rows:
        raise InputError("The table is empty. Export it again.")
    found, size = [], 0  # repeated text is stored once, so its size shows only as it is read
    for batch in batches(source, exact_unit([source]), _ROWS_AT_ONCE):
        found.append(batch)
        size += sum(getattr(c.chunk(0), "indices", c).nbytes for c in batch.columns)
        limits.check_file(size, "Unpacked, the file")
    return pa.concat_tables(found)


@contextmanager
def opened(source: Path | pa.Buffer, unit: str = "us") -> Iterator[pq.ParquetFile]:
    """Open a file so that a row group, which may be huge, is never held whole."""
    try:
        lean = {"pre_buffer": False, "buffer_size": 1 << 16}
        with pq.ParquetFile(source, coerce_int96_timestamp_unit=unit, **lean) as file:
            for key in (b"pandas", b"huggingface"):  # a writer extends these
                json.loads((file.metadata.metadata or {}).get(key, "{}"))
            yield file
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        name = f"The file {source}" if isinstance(source, Path) else "The Parquet file"
        raise InputError(f"{name} is damaged ({error}). Export it again.") from error


def batches(source: Path | pa.Buffer, unit: str, size: int, **choice: object) -> Iterator[pa.Table]:
    """Yield a file's rows, with its INT96 times in a unit. No rows are one batch."""
    with opened(source, unit) as file:
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
        for batch in file.iter_batches(size, use_threads=False, **choice):
            batch.validate(full=True)
            yield pa.Table.from_batches([batch])


def exact_unit(sources: Iterable[Path | pa.Buffer]) -> str:
    """Return a unit that holds all INT96 times. Arrow silently changes those that do not fit."""
    too_fine = too_far = False
    for source in sources:
        with opened(source) as file:
            names = [column.path for column in file.schema if column.physical_type == "INT96"]
        readings = [batches(source, u, _ROWS_AT_ONCE, columns=names) for u in ("us", "ns") if names]
        for coarse, fine in zip(*readings, strict=True):
            wrapped = coarse.cast(fine.schema, safe=False)
            too_fine |= wrapped != fine
            too_far |= wrapped.cast(coarse.schema, safe=False) != coarse
        if too_fine and too_far:
            raise InputError(
                f"The INT96 times in {', '.join(names)} cannot be read exactly: some have "
                "nanoseconds, and some lie outside 1677 to 2262. Export them in microseconds."
            )
    return "ns" if too_fine else "us"


def from_arrow(stored: pa.Table, options: ReadOptions) -> Table:
    """Return records as a table whose rows are numbered from 1."""
    marked = (stored.schema.pandas_metadata or {}).get("index_columns", ())
    index = [name for name in stored.column_names if name in marked]
    if named := [name for name in index if not SAVED_INDEX.fullmatch(name)]:
        warn(f"The index {', '.join(map(repr, named))} was not used. To use it, make it a column.")
    return Table(
        headings=stored.column_names, columns=[*map(_readable, stored.columns)], index=index,
        source=stored.schema, rows=pd.RangeIndex(1, len(stored) + 1), options=options,
    )  # fmt: skip


def read_as(kind: pa.DataType) -> pa.DataType:
    """Return the type in which a stored one is read, unless its bytes are not UTF-8."""
    inner = [f.with_type(read_as(f.type)) for f in map(kind.field, range(kind.num_fields))]
    if pa.types.is_struct(kind) or pa.types.is_list(kind):
        return pa.struct(inner) if pa.types.is_struct(kind) else pa.list_(*inner)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, read_as(kind.value_type), kind.ordered)
    return pa.large_string() if kind in _TEXT else kind


def _readable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    with suppress(pa.ArrowInvalid):
        return column.cast(read_as(column.type))
    return column


def as_arrow(table: Table) -> pa.Table:
    """Return a table's columns, in the schema of its file if that had one."""
    columns, source = [*map(of_one_type, typed_columns(table))], table.source
    if not isinstance(source, pa.Schema) or source.metadata == ARFF:
        return pa.table(columns, distinct_names(table.headings))
    fields, new = [], []
    for field, name, column in zip_longest(source, table.headings, columns):
        if field is None or column.type not in (field.type, read_as(field.type)):
            new.append(field := pa.field(name, column.type))
        fields.append(field)
    metadata = _metadata(source, pa.schema(new)) if new else source.metadata
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, metadata))


def write_batches(batches: Iterator[tuple[Table, Mapping[str, pa.Array]]], path: Path) -> None:
    """Write a folder's file atomically. Each column replaces its namesake, or is added."""
    first = next(tables := starmap(_changed, batches))
    with atomic_write(path) as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _changed(table: Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    own = dict(islice(table.cells.items(), len(table.source)))  # the others are the folders' keys
    headings = [*table.headings[: len(own)], *(name for name in columns if name not in own)]
    return as_arrow(replace(table, headings=headings, columns=[*{**own, **columns}.values()]))


def _metadata(source: pa.Schema, new: pa.Schema) -> dict[bytes, bytes | str]:
    """Describe the added and retyped columns, or drop a description that cannot be extended."""
    kept = {key: v for key, v in (source.metadata or {}).items() if not key.endswith(_SCHEMAS)}
    if about := source.pandas_metadata:
        added = pa.Schema.from_pandas(new.empty_table().to_pandas()).pandas_metadata
        entries = {c.get("field_name", c["name"]): c for c in about["columns"] + added["columns"]}
        about["columns"], levels = [*entries.values()], about.get("column_indexes", ())
        if [level["pandas_type"] for level in levels] != ["unicode"]:  # as the added names are
            about["column_indexes"] = added["column_indexes"]
        kept[b"pandas"] = json.dumps(about)
    about = json.loads(kept.get(b"huggingface", "{}"))
    if features := about.get("info", {}).get("features"):
        features |= {field.name: {"dtype": str(field.type), "_type": "Value"} for field in new}
        kept[b"huggingface"] = json.dumps(about)
    return kept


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
