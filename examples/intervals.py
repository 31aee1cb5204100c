"""A regression whose intervals widen where the data are noisy. Saves intervals.png."""

import matplotlib.pyplot as plt
import numpy as np

import metricprop as mp

rng = np.random.default_rng(0)
X = np.sort(rng.uniform(0, 10, (1200, 1)), axis=0)
truth = np.sin(X[:, 0]) + rng.normal(0, 0.05 + 0.05 * X[:, 0])
y = np.where(rng.random(1200) < 1 / 4, truth, np.nan)  # NaN marks a row without a target

model = mp.MetricPropagationRegressor().fit(X, y)
low, high = model.predict_interval(X, coverage=0.9).T
covered = ((low <= truth) & (truth <= high))[np.isnan(y)].mean()

figure, ax = plt.subplots(figsize=(9, 3.6), layout="constrained")
ax.fill_between(X[:, 0], low, high, alpha=0.25, label="90% interval")
ax.plot(X, model.predict(X), label="prediction")
ax.scatter(X, y, s=8, color="black", label="given targets")
ax.set_title(f"The intervals hold {covered:.0%} of the hidden targets")
ax.legend(loc="lower left")
figure.savefig("intervals.png")
