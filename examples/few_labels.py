"""Handwritten digits, from two labels for each digit. Saves few_labels.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import ConfusionMatrixDisplay

import metricprop as mp

X, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
given = np.concatenate([rng.permutation(np.flatnonzero(truth == d))[:2] for d in range(10)])
y = np.full(len(X), -1)  # -1 marks a row without a label
y[given] = truth[given]

forest = RandomForestClassifier(random_state=0).fit(X[given], y[given])
guesses = {
    "Random forest": forest.predict(X),
    "metricprop": mp.MetricPropagation().fit(X, y).transduction_,
}

figure, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for ax, (name, guess) in zip(axes, guesses.items(), strict=True):
    true, found = truth[y < 0], guess[y < 0]
    ConfusionMatrixDisplay.from_predictions(true, found, cmap="Blues", colorbar=False, ax=ax)
    ax.set_title(f"{name}: {(true == found).mean():.0%} right")
figure.savefig("few_labels.png")
