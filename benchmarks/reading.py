"""Checks that reading grows in step with the rows, and keeps up with pandas on a wide table.

    python benchmarks/reading.py [--rows 100000] [--formats csv,european,arff,parquet,xlsx]

Each file is read in a fresh process, after a small one has loaded the libraries. Memory is the
growth of that process's peak resident size, so this needs Linux. The exit status is 1 if ten
times the rows cost over 15 times as much, the wide table over 3 times pandas' time, or a workbook
over 3 times as much as CSV or 12 times as much for ten times the cells.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop import labelling
from metricprop.labelling.files import ReadOptions, from_arrow, read_table, write_table

FACTOR, WORST_RATIO, WORST_WIDE = 10, 15, 3


def write(folder: Path, kind: str, rows: int) -> Path:
    """Write six numbers, a date, a category and a label for each row."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)).round(4), columns=[*"abcdef"])
    frame["day"] = np.datetime64("2020-01-01") + rng.integers(0, 2000, rows)
    frame["town"] = pd.Categorical(rng.choice(["Bonn", "São Paulo", "Zürich"], rows))
    frame["label"] = pd.Categorical.from_codes(rng.integers(-1, 2, rows), ["no", "yes"])
    path = folder / f"{rows}.{kind}"
    if kind == "european":
        frame.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    else:
        write_table(from_arrow(pa.table(frame), ReadOptions()), {}, path)
    return path


def peak_mib() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(warm_up: Path, path: Path, rows: int) -> tuple[float, float]:
    """Return the seconds and MiB that reading a file takes."""
    read_table(warm_up)
    before, start = peak_mib(), time.perf_counter()
    frame = read_table(path)
    seconds = time.perf_counter() - start
    assert frame.shape == (rows, 9)
    assert "".join(dtype.kind for dtype in frame.dtypes[:7]) == "ffffffM"
    return seconds, max(peak_mib() - before, 0.1)


def wide_ratio(folder: Path, rows: int, columns: int = 20_000) -> float:
    """Print and return our time over pandas' for a CSV file of genes, each the best of three."""
    rng, path = np.random.default_rng(0), folder / "genes.csv"
    frame = pd.DataFrame(rng.lognormal(size=(rows, columns)).round(4)).add_prefix("gene")
    frame.assign(label=rng.choice(["yes", "no", ""], rows)).to_csv(path, index=False)
    pd.testing.assert_frame_equal(read_table(path).drop(columns="label"), frame)
    ours, theirs = (
        min(timeit.repeat(partial(read, path), number=1, repeat=3))
        for read in (read_table, pd.read_csv)
    )
    print(f"| {rows:,} by {columns:,} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f} |")
    return ours / theirs


def label_workbook(folder: Path, cells: int) -> list[float]:
    """Print and return the seconds to label a survey in a workbook, to CSV and to xlsx."""
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (cells // 30, 30))).add_prefix("q")
    frame["kind"] = pd.Series(np.where(frame["q0"] > 2, "yes", "no")).head(60)
    frame.to_excel(path := folder / "survey.xlsx", index=False)
    label = partial(labelling.label, path, target="kind", force=True)
    outputs = folder / "out.csv", folder / "out.xlsx"
    found = [timeit.timeit(partial(label, output=output), number=1) for output in outputs]
    print(f"| {cells:,} | {found[0]:.1f} s | {found[1]:.1f} s | {found[1] / found[0]:.1f} |")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller size")
    parser.add_argument("--formats", default="csv,european,arff,parquet")
    options = parser.parse_args()
    small, large, worst = options.rows, FACTOR * options.rows, 0.0
    print(f"| Format | {small:,} rows | {large:,} rows | Time ratio | Memory ratio |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.formats.split(","):
            warm_up, found = write(Path(folder), kind, 50), []
            for rows in (small, large):
                path = write(Path(folder), kind, rows)
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    found.append(pool.apply(measure, (warm_up, path, rows)))
            ratios = np.divide(found[1], found[0])
            cells = [f"{seconds:.2f} s, {mib:.0f} MiB" for seconds, mib in found]
            print(
                f"| {kind} | {' | '.join(cells)} | {ratios[0]:.1f} | {ratios[1]:.1f} |", flush=True
            )
            worst = max(worst, *ratios)
        print("\n| Cells | To CSV | To xlsx | Ratio |\n|---|---|---|---|")
        _, (to_csv, few), (_, many) = (label_workbook(Path(folder), 10**n) for n in (4, 5, 6))
        print("\n| Table | read_table | pandas | Ratio |\n|---|---|---|---|")
        wide = max(wide_ratio(Path(folder), rows) for rows in (20, 100, 500))
    return int(worst > WORST_RATIO or max(wide, few / to_csv) > WORST_WIDE or many > 12 * few)


if __name__ == "__main__":
    sys.exit(main())
