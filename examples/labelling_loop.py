"""Labelling the suggested rows, against labelling random ones. Saves labelling_loop.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import metricprop as mp

X, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
ways = {
    "suggest(10)": lambda model, y: model.suggest(10),
    "10 random rows": lambda model, y: rng.choice(np.flatnonzero(y < 0), 10, replace=False),
}

figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
for name, pick in ways.items():
    y = np.where(np.arange(len(X)) < 20, truth, -1)  # the first 20 rows show each digit twice
    errors = {}
    for _ in range(6):
        model = mp.MetricPropagation().fit(X, y)
        errors[(y >= 0).sum()] = (model.transduction_ != truth)[y < 0].mean()
        rows = pick(model, y)
        y[rows] = truth[rows]  # here you would look at the rows and label them
    ax.plot(errors.keys(), errors.values(), marker="o", label=name)
ax.set(xlabel="Labels", ylabel="Error on the unlabelled rows", ylim=0)
ax.legend(title="Each round labels")
figure.savefig("labelling_loop.png")
