"""Propagated scatter on handwritten digits, beside its controls. Saves scatter.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import metricprop as mp
from metricprop.model_selection import compare

X, truth = load_digits(return_X_y=True)
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.5), width_ratios=(3, 2), layout="tight")

plane = PCA(2).fit_transform(X[truth < 5])
y = np.where(np.arange(len(plane)) % 4, -1, truth[truth < 5])
mp.plot.ellipses(mp.recipe("scatter", unlabeled=-1).fit(plane, y), plane, n_rows=45, ax=left)

methods = {"Euclid": mp.recipe("euclidean"), "scatter": mp.recipe("scatter")}
found = compare(methods, {"digits": (X, truth)}, 0.1, 2, controls=["scatter"], verbose=False)
errors = found.scores.groupby("method")["error"].mean().sort_values()
right.bar_label(right.barh(errors.index, errors), fmt="%.3f", label_type="center", color="white")
right.set_title("Error on all digits, a tenth labelled")
figure.savefig("scatter.png")
