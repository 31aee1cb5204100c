"""Compressed files, other formats, and encodings."""

import gzip
import io
import sqlite3
import zipfile
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest

from metricprop import InputError, labelling, read_table
from metricprop._runtime import limits

FRAME = pd.DataFrame({"x": [1.5, 2.5], "town": ["Zürich", "Bonn"]})


@pytest.mark.parametrize("method", ["gzip", "bz2", "xz", "zip"])
def test_a_compressed_file_is_read_within_the_limit(tmp_path, monkeypatch, method):
    FRAME.to_csv(path := tmp_path / "t", index=False, compression=method)
    assert read_table(path).to_dict("list") == FRAME.to_dict("list")
    pd.DataFrame({"x": [0] * 600_000}).to_csv(path, index=False, compression=method)
    monkeypatch.setattr(limits, "FILE_BYTES", 2**20)
    with pytest.raises(InputError, match="Unpacked, the file is larger"):
        read_table(path)


def test_an_archive_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.writestr("data/t.csv", FRAME.to_csv(index=False))
        archive.writestr("__MACOSX/data/._t.csv", "")
    assert len(read_table(path)) == 2
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("readme.txt", "")
    with pytest.raises(InputError, match="an archive of 2 files"):
        read_table(path)


def to_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("t", connection)


def to_numpy(path):
    np.save(stream := io.BytesIO(), np.eye(2))
    path.write_bytes(gzip.compress(stream.getvalue()))


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (FRAME.to_stata, "Stata"),
        (lambda path: FRAME.to_stata(path, version=118), "Stata"),
        (FRAME.to_feather, "Feather"),
        (FRAME.to_pickle, "pickle"),
        (FRAME.to_json, "JSON"),
        (FRAME.to_html, "HTML"),
        (lambda path: FRAME.to_csv(path, compression="tar"), "archive"),
        (to_sqlite, "SQLite"),
        (to_numpy, "NumPy"),
        (lambda path: path.write_bytes(bytes(range(256))), "binary"),
    ],
)
def test_another_format_is_named(tmp_path, save, name):
    save(tmp_path / "t.csv")
    with pytest.raises(InputError, match=name) as caught:
        read_table(tmp_path / "t.csv")
    assert name == "binary" or "encoding" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("text", ["a,b\né,1\n", "é,b\n€ œ,1\n", "a,b\n“x”,1\n", "a,b\nx,1\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
)
def test_encodings(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(("\ufeff" * encoding.endswith("e") + text).encode(encoding))
    frame = read_table(tmp_path / "t.csv")
    assert f"{','.join(frame)}\n{frame.iloc[0, 0]},1\n" == text


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize(
    ("encoding", "word", "is_clear"),
    [
        ("cp1252", "Zürich café", True),
        ("cp1252", "niño", False),
        ("cp1250", "Gdańsk", False),
        ("cp1254", "meşe", False),
        ("cp1251", "дуб", False),
        ("cp1253", "δρυς", False),
        ("gbk", "橡树", False),
    ],
)
def test_no_code_page_is_garbled_in_an_output(tmp_path, encoding, word, is_clear):
    text = f"x,kind\n1,{word}\n2,{word}\n3,\n8,oak\n9,oak\n"
    (path := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    label = partial(labelling.label, path, target="kind", output="o.parquet")
    if not is_clear:
        with pytest.raises(InputError, match="`encoding="):
            label()
    label(encoding=None if is_clear else encoding)
    assert pd.read_parquet("o.parquet")["kind"][2] == word
