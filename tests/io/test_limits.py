"""Input past each real limit is refused by a process that could not afford to read it."""

import io
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import metricprop as mp
from metricprop._runtime import limits
from metricprop.labelling.files import read_table

CAPPED = """
import pathlib, resource, sys
import metricprop as mp, metricprop._estimator, metricprop.labelling.files._parquet
import metricprop.labelling.files._xlsx
from metricprop.labelling.files import read_table

used = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(0)[:2])) + 20,) * 2)
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        (mp.load if path.suffix == ".model" else read_table)(path)
    except mp.InputError as error:
        print(path.name, error, sep="\\t")
"""
EXPECTED = {
    "large.csv": "larger than the limit of 1,024 MiB",
    "wide.csv": "100,001 columns, and the limit is 100,000",
    "wide.arff": "100,001 columns, and the limit is 100,000",
    "line.csv": "longer than the limit of 4,194,304 characters",
    "cells.csv": "limit of 100,000,000 cells",
    "cells.arff": "limit of 100,000,000 cells",
    "cells.parquet": "limit of 100,000,000 cells",
    "packed.xlsx": "Unpacked, the file is larger than the limit of 1,024 MiB",
    "arrays.model": "Unpacked, the model is larger than the limit of 4,096 MiB",
    "text.model": "JSON is larger than the limit of 32 MiB",
    "shape.model": "not as long as its shape says",
}


def archive_claiming(sizes):
    """Return a zip archive whose directory gives its members these unpacked sizes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sizes:
            archive.writestr(name, "{}")
    data, entry = bytearray(buffer.getvalue()), 0
    for size in sizes.values():
        entry = data.index(b"PK\x01\x02", entry + 1)
        struct.pack_into("<I", data, entry + 24, size)
    return data


@pytest.fixture(scope="session")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with (folder / "large.csv").open("wb") as sparse_file:
        sparse_file.truncate(limits.FILE_BYTES + 1)
    names = [f"c{i}" for i in range(limits.COLUMNS + 1)]
    attributes = [f"@attribute {name} real\n" for name in names]
    (folder / "wide.csv").write_text(",".join(names) + "\n" + "1," * limits.COLUMNS + "1\n")
    (folder / "wide.arff").write_text("".join(attributes) + "@data\n{}\n")
    (folder / "line.csv").write_text("1," * limits.LINE_CHARACTERS)
    (folder / "cells.csv").write_text(",".join(names[:1000]) + "\n" + "1\n" * 100_001)
    (folder / "cells.arff").write_text("".join(attributes[:1000]) + "@data\n" + "{}\n" * 100_001)
    nothing = pa.nulls(1_000_001, pa.int8())
    pq.write_table(pa.table(dict.fromkeys(names[:100], nothing)), folder / "cells.parquet")
    (folder / "packed.xlsx").write_bytes(archive_claiming({"[Content_Types].xml": 2**30 + 1}))
    huge = {"model.json": 2, "a.npy": 2**31, "b.npy": 2**31 + 1}
    (folder / "arrays.model").write_bytes(archive_claiming(huge))
    with zipfile.ZipFile(folder / "text.model", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", b" " * (limits.MANIFEST_BYTES + 1))
    with zipfile.ZipFile(folder / "shape.model", "w") as archive:
        fitted = '{"backend": "cpu", "y": {"type": "array", "value": "a.npy"}}'
        state = f'{{"fitted": {{"type": "fitted", "value": {fitted}}}}}'
        archive.writestr(
            "model.json", f'{{"format": "metricprop-model", "version": 1, "state": {state}}}'
        )
        with archive.open("a.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
            np.lib.format.write_array_header_1_0(member, header)
    run = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, text=True)
    (folder / "large.csv").unlink()
    assert run.returncode == 0, run.stderr
    return dict(line.split("\t") for line in run.stdout.splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize("name", EXPECTED)
def test_refused_within_256_mib_and_20_seconds(refusals, name):
    assert EXPECTED[name] in refusals[name]


def test_a_pipe_is_counted_as_it_is_read(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 2**20)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream := io.BytesIO(b"1\n" * 2**22)))
    with pytest.raises(mp.InputError, match="larger than the limit of 1 MiB"):
        read_table("-")
    assert stream.tell() <= 2**21


def test_parquet_is_counted_as_its_repeated_text_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 2**20)
    pd.DataFrame({"a": ["x" * 500] * 5000}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(mp.InputError, match="Unpacked, the file is larger"):
        read_table(tmp_path / "t.parquet")


def test_a_model_that_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", 100)
    model = mp.recipe("euclidean").fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    with pytest.raises(mp.InputError, match="the model is larger"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())
