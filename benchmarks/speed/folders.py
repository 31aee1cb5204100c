"""`metricprop label` on a folder of Parquet files."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import alone, timed, warm_up
from large import noisy_letter

import metricprop as mp
from metricprop._cli import main

ROWS, LABELS = 50_000, 5_000  # in each file, and in all


def ten_times_the_files(bench):
    yield "files of 50,000 rows", "s", "peak MB", "error"
    warm_up(mp.MetricPropagation())
    for n_files in (4, 40):
        X, y, truth = noisy_letter(bench, n_files * ROWS, LABELS / (n_files * ROWS))
        table = pd.DataFrame(X).add_prefix("x").assign(kind=y)
        with tempfile.TemporaryDirectory() as home:
            (parts := Path(home, "parts")).mkdir()
            for number in range(n_files):
                table[number * ROWS :][:ROWS].to_parquet(parts / f"{number:03}.parquet")
            seconds, peak = alone(_label, parts, Path(home, "labelled"))
            labels = pd.read_parquet(Path(home, "labelled"), columns=["kind"])["kind"]
        yield (
            n_files,
            f"{seconds:.1f}",
            f"{peak:.0f}",
            f"{(labels != truth)[np.isnan(y)].mean():.4f}",
        )


def _label(parts, output):
    def run():
        with contextlib.suppress(SystemExit):
            main(["label", str(parts), "--target", "kind", "--output", str(output), "--quiet"])

    return timed(run)[0]
