"""Regions and their metrics. Saves regions.png."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import metricprop as mp
from metricprop import plot

# On the left the class changes with height, and on the right it changes with width.
rng = np.random.default_rng(0)
X = pd.DataFrame({"width": rng.uniform(0, 2, 1500), "height": rng.uniform(0, 1, 1500)})
stripe = np.where(X.width < 1, X.height, X.width) * 4 // 1
y = pd.Series(np.where(stripe % 2, "A", "B")).where(rng.random(1500) < 1 / 3)

model = mp.MetricPropagation().fit(X, y)
share = model.explain()["height"]

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 3.6), layout="constrained")
plot.ellipses(model, X, n_rows=45, ax=left)
dots = right.scatter(X.width, X.height, c=share, s=14, cmap="PuOr", vmin=0.1, vmax=0.9)
right.set(title="explain(): how much height counts at each row", xlabel="width")
figure.colorbar(dots, label="Attribution")
figure.savefig("regions.png")
