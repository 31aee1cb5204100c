"""Parquet files and folders come out as they went in, or are refused."""

import datetime
import io
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import metricprop as mp
from metricprop.labelling.files import (
    ReadOptions,
    _parquet as _folder,
    from_arrow,
    joined,
    open_folder,
    open_table,
    write_batches,
    write_table,
)

OPTIONS = ReadOptions()
FISH = pa.table({"mass": [1.5, 2.5, 3.5, 4.5], "fish": ["côd", None, "eel", "côd"]})
ADDED = {"sure": pa.chunked_array([[True, False, True, True]])}


def save(name, table=FISH, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, name, **options)


def tables(folder="in"):
    return [table for file in open_folder(Path(folder)) for table in file.tables(OPTIONS)]


@pytest.fixture(params=["file", "folder"])
def rewritten(request, monkeypatch):
    """Write a table again with some columns: alone, or as a folder's file in several batches."""
    monkeypatch.setattr(_folder, "_CELLS_AT_ONCE", 12)

    def rewritten(table, columns=ADDED, **options):
        save("in/sea=north/a.parquet", table, **options)
        if request.param == "file":
            write_table(open_table("in/sea=north/a.parquet", OPTIONS), columns, "out.parquet")
        else:
            batches = (
                (t, {n: c.take([*t.rows - 1]) for n, c in columns.items()}) for t in tables()
            )
            write_batches(batches, Path("out.parquet"))
        return pq.read_table("out.parquet")

    return rewritten


WORDS = ["côd", None, "eel", ""]
TEXTS = {
    "bytes": pa.array(WORDS, pa.binary()),
    "large": pa.array(WORDS, pa.large_binary()),
    "coded": pa.array(WORDS, pa.binary()).dictionary_encode(),
}
if int(pa.__version__.split(".")[0]) >= 21:  # the first that writes views
    TEXTS["view"] = pa.array(WORDS, pa.string_view())
    TEXTS["byte view"] = pa.array(WORDS, pa.binary_view())


@pytest.mark.parametrize("words", TEXTS.values(), ids=TEXTS)
def test_text_is_read_as_text_and_written_in_its_own_type(words, rewritten):
    stored = FISH.append_column("word", words)
    after = rewritten(stored)
    assert after.schema == stored.append_column("sure", ADDED["sure"]).schema
    assert after["word"].to_pylist() == words.to_pylist()
    write_table(open_table("in/sea=north/a.parquet", OPTIONS), {}, "out.csv")
    assert pd.read_csv("out.csv")["word"].fillna("").tolist() == ["côd", "", "eel", ""]


@pytest.mark.parametrize("words", TEXTS.values(), ids=TEXTS)
def test_files_with_text_of_two_types_are_filtered_and_joined(words):
    save("in/a", pa.table({"word": words}))
    save("in/b", pa.table({"word": WORDS}))
    chosen = [pa.table(t.columns, t.headings).filter([True, False, True, False]) for t in tables()]
    assert joined(chosen)["word"].to_pylist() == ["côd", "eel"] * 2


def test_nested_text_and_bytes_that_are_no_text_pass_through(rewritten):
    kind = pa.struct([("names", pa.list_(pa.binary()))])
    stored = FISH.append_column("nest", pa.array([{"names": [b"ray"]}] * 4, kind))
    stored = stored.append_column("blob", pa.array([b"ok", b"ok", b"ok", b"\xfe"]))
    assert rewritten(stored).drop_columns("sure") == stored
    assert tables()[0].cells["nest"][0].as_py() == {"names": ["ray"]}


BYTES = pa.array([b"ok", b"ok", None, b"\xfe\xff"])
BLOBS = {
    "plain": BYTES,
    "coded": BYTES.dictionary_encode(),
    "fixed": BYTES.cast(pa.binary(2)),
    "nested": pa.StructArray.from_arrays([BYTES], ["inner"]),
}


@pytest.mark.parametrize("blobs", BLOBS.values(), ids=BLOBS)
@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.arff", io.BytesIO()])
def test_no_other_format_takes_bytes_that_are_no_text(blobs, output):
    save("in.parquet", FISH.append_column("blob", blobs))
    with pytest.raises(mp.InputError, match=r"'blob' holds bytes.*\.parquet"):
        write_table(open_table("in.parquet", OPTIONS), {}, output)


def test_bytes_that_are_no_text_are_categories_but_no_labels():
    save("in.parquet", FISH.append_column("blob", BYTES))
    assert mp.read_table("in.parquet")["blob"].dropna().tolist() == ["ok", "ok", r"\xfe\xff"]
    with pytest.raises(mp.InputError, match="'blob' holds bytes, not labels"):
        mp.labelling.read("in.parquet", target="blob")


FAR = pa.array([datetime.datetime(year, 1, 1) for year in (1, 1600, 2300, 9999)])
FINE = pa.array([1, 10**18 + 7, None, 0], pa.timestamp("ns"))
INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}


@pytest.mark.parametrize(
    "times", [FAR, FINE, pa.StructArray.from_arrays([FAR], ["end"])], ids=["far", "fine", "nested"]
)
def test_int96_times_keep_their_values(times, rewritten):
    after = rewritten(FISH.append_column("caught", times), **INT96)
    assert after["caught"] == pa.chunked_array([times])


def test_a_folder_s_int96_times_have_one_unit_or_are_refused():
    save("in/a", pa.table({"t": pa.array([0], pa.timestamp("s"))}), **INT96)
    save("in/b", pa.table({"t": FINE}), **INT96)
    assert [table.columns[0].type for table in tables()] == [FINE.type] * 2
    save("in/c", pa.table({"t": FAR}), **INT96)
    with pytest.raises(mp.InputError, match="in t cannot be read exactly"):
        tables()


def test_a_named_index_is_kept_but_is_not_data(rewritten):
    frame = FISH.to_pandas().assign(tag=[9, 4, 7, 1], net=list("abab")).set_index(["tag", "net"])
    with pytest.warns(mp.DataWarning, match="The index 'tag', 'net' was not used"):
        rewritten(pa.Table.from_pandas(frame))
    before = pd.read_parquet("in").drop(columns="sea")
    assert before.index.names == ["tag", "net"]
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="sure"), before)
    with warnings.catch_warnings(action="ignore"):
        assert list(mp.read_table("in/sea=north/a.parquet")) == ["mass", "fish"]
        rows = joined(
            [pa.table(t.columns, t.headings, metadata=t.source.metadata) for t in tables()]
        )
        assert list(from_arrow(rows, OPTIONS).data) == ["mass", "fish", "sea"]


@pytest.mark.parametrize(
    "names",
    [
        pd.RangeIndex(2),
        pd.Index([0.5, 1.5]),
        pd.date_range("2024", periods=2),
        pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")]),
    ],
    ids=["numbers", "decimals", "dates", "levels"],
)
def test_pandas_reads_added_columns_beside_names_that_are_not_text(names, rewritten):
    stored = pa.Table.from_pandas(FISH.to_pandas().set_axis(names, axis=1))
    rewritten(stored)
    assert list(pd.read_parquet("out.parquet")) == [*stored.column_names, "sure"]


def test_pandas_metadata_describes_the_written_columns(rewritten):
    frame = pd.DataFrame({"a": [1, None, 3, 4], "b": [1, None, 3, 4]}, dtype="Int8")
    stored = pa.Table.from_pandas(frame.rename_axis(columns="what"))
    after = rewritten(stored, {"a": pa.chunked_array([[1, 2.5, 3, 4]]), **ADDED})
    told = [(c["field_name"], c["numpy_type"]) for c in after.schema.pandas_metadata["columns"]]
    assert told == [("a", "float64"), ("b", "Int8"), ("sure", "bool")]
    assert pd.read_parquet("out.parquet").columns.name == "what"


def test_other_programs_schemas_are_extended_or_dropped(rewritten):
    features = {"mass": {"dtype": "float64", "_type": "Value"}, "fish": {"_type": "ClassLabel"}}
    stale = "org.apache.spark.sql.parquet.row.metadata", "parquet.avro.schema", "iceberg.schema"
    about = dict.fromkeys((*stale, "parquet.proto.descriptor"), "mass, fish")
    about |= {"huggingface": json.dumps({"info": {"features": features}}), "boat": "mass, fish"}
    stored = FISH.replace_schema_metadata(about)
    assert rewritten(stored, {}).schema.metadata == stored.schema.metadata
    after = rewritten(stored).schema.metadata
    features["sure"] = {"dtype": "bool", "_type": "Value"}
    assert json.loads(after.pop(b"huggingface")) == {"info": {"features": features}}
    assert after == {b"boat": b"mass, fish"}


@pytest.mark.parametrize("key", ["pandas", "huggingface"])
def test_metadata_that_is_not_json_is_damage(key, rewritten):
    with pytest.raises(mp.InputError, match="Export it again"):
        rewritten(FISH.replace_schema_metadata({key: "{cut"}))


@pytest.mark.parametrize("named", ["lake", "lake/data", "."])
@pytest.mark.parametrize(
    "log",
    ["_delta_log/0.json", "_spark_metadata/0", ".hoodie/1.commit", "metadata/v1.metadata.json"],
)
def test_a_table_with_a_log_is_refused_from_above_and_below(log, named):
    save("lake/data/a.parquet")
    Path("lake", log).parent.mkdir()
    Path("lake", log).write_text("{}")
    with pytest.raises(mp.InputError, match="may decide which rows"):
        tables(named)


@pytest.mark.parametrize("name", ["_journal/7", "_day=1/a.parquet", "more.csv", "b.orc"])
def test_what_may_hold_or_remove_rows_is_not_passed_over(name):
    save("in/a.parquet")
    Path("in", name).parent.mkdir(exist_ok=True)
    Path("in", name).write_text("rows")
    with pytest.raises(mp.InputError, match=name):
        tables()


def test_a_folder_has_the_rows_that_pandas_reads():
    for mass, name in enumerate(["in/a.parquet.gz", "in/b/000000_0", "far/c.PQ", "in/.old/d"]):
        save(name, pa.table({"mass": [mass]}))
    Path("in/link").symlink_to("../far")
    for name in ("_SUCCESS", ".a.crc"):
        Path("in", name).touch()
    found = [table.columns[0][0].as_py() for table in tables()]
    assert found == pd.read_parquet("in")["mass"].tolist() == [0, 1, 2]
    Path("in/b/loop").symlink_to("..")
    with pytest.raises(mp.InputError, match="more than once"):
        tables()


def test_keys_are_unescaped_and_stay_text():
    save("in/n%C3%A9t%3Dsize=007/a")
    save("in/n%C3%A9t%3Dsize=__HIVE_DEFAULT_PARTITION__/a", FISH[:1])
    save("in/n%C3%A9t%3Dsize=a%2Fb/a", FISH[:1])
    save("in/n%C3%A9t%3Dsize=none/a", FISH[:0])
    found = [table.cells["nét=size"].to_pylist() for table in tables()]
    assert found == [["007"] * 4, [None], ["a/b"], []]
    files = open_folder(Path("in"))
    assert pickle.loads(pickle.dumps(files)) == files


def test_a_large_row_group_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(_folder, "_CELLS_AT_ONCE", 50_000)
    save("in/a", pa.table({"x": np.random.default_rng(0).random(1_000_000)}))
    before, [file] = pa.total_allocated_bytes(), open_folder(Path("in"))
    assert max(pa.total_allocated_bytes() for _ in file.tables(OPTIONS)) - before < 6_000_000
