"""The main job, and each extra's message. Run it in an empty folder, with no extra installed."""

import contextlib
import io
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import metricprop as mp
from metricprop._cli import main


def command(line):
    """Return a command's status and its messages."""
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            main(line.split())
        except SystemExit as stop:
            return stop.code, said.getvalue()


def refusal(call):
    try:
        call()
    except mp.MetricPropError as error:
        return isinstance(error, ImportError) and str(error)


assert not any(map(find_spec, ("dask", "distributed", "hypothesis", "matplotlib")))

truth = np.repeat(["ash", "oak"], 10)
table = pd.DataFrame({"height": np.r_[:10, 50:60], "kind": np.where(np.r_[:20] % 2, truth, None)})
X, y = table[["height"]], table["kind"]
mp.MetricPropagation(solver="cvxpy").fit(X, y).save("trees.model")
assert mp.load("trees.model").predict(X).tolist() == truth.tolist()

Path("parts").mkdir()
table.to_csv("trees.csv", index=False)
table.to_excel("trees.xlsx", index=False)
table.to_parquet("parts/trees.parquet")
for source, read in (
    ("trees.csv", pd.read_csv),
    ("trees.xlsx", pd.read_excel),
    ("parts", pd.read_parquet),
):
    status, said = command(f"label {source} --target kind --output labelled-{source}")
    assert status == 0, said
    assert read(f"labelled-{source}")["kind"].tolist() == truth.tolist()

DASK = "A scheduler needs metricprop's extra 'dask'. Run: pip install \"dask[distributed]\""
KIT = "The testing kit needs metricprop's extra 'testing'. Run: pip install hypothesis pytest"
PLOT = "A plot needs metricprop's extra 'plot'. Run: pip install matplotlib"
for line, message in {
    "label parts --target kind --output again --scheduler tcp://127.0.0.1:1": DASK,
    "plugins check hinge": KIT,
}.items():
    status, said = command(line)
    assert (status, said.splitlines()[-1]) == (1, f"Error: {message}"), said

model, compare = mp.recipe("isd-l1").fit(X, y), mp.model_selection.compare
assert refusal(lambda: compare({"a": model}, {"b": (X, y)}, scheduler="tcp://127.0.0.1:1")) == DASK
assert refusal(lambda: mp.testing) == KIT
assert refusal(lambda: mp.plot.convergence(model)) == PLOT
