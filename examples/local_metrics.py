"""Draws the README's picture: python examples/local_metrics.py docs/img/metrics.png"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import metricprop as mp
from metricprop import plot

# On the left the class changes with height, and on the right it changes with width.
rng = np.random.default_rng(0)
table = pd.DataFrame({"width": rng.uniform(0, 2, 900), "height": rng.uniform(0, 1, 900)})
stripe = np.where(table.width < 1, table.height, table.width) * 4 // 1
labels = pd.Series(np.where(stripe % 2, "A", "B")).where(rng.random(900) < 1 / 3)

model = mp.MetricPropagation().fit(table, labels)

figure = Figure(figsize=(8, 3.6), layout="constrained")
plot.ellipses(model, table, columns=["width", "height"], n_rows=70, ax=figure.subplots())
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "metrics.png", dpi=110)
