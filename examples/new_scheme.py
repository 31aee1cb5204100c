"""A new way to propagate metrics, in two methods. Saves new_scheme.png."""

import matplotlib.pyplot as plt
import numpy as np

import metricprop as mp


class Steps(mp.problems.ProximalScheme):
    """Charges each difference of weights by its size, so that metrics change in a few jumps."""

    strength: float = 6.0

    def cost(self, gaps):
        return self.strength * np.abs(gaps).sum(axis=1)

    def prox(self, gaps, step):
        return gaps - np.clip(gaps, -self.strength * step, self.strength * step)


rng = np.random.default_rng(0)
X = rng.uniform(0, [2, 1], (900, 2))
y = np.where(X[:, 0] < 1, X[:, 1], X[:, 0]) * 4 // 1 % 2

figure, axes = plt.subplots(1, 2, figsize=(11, 3.2), sharey=True, layout="constrained")
for ax, scheme in zip(axes, ["pairwise", Steps()], strict=True):
    model = mp.recipe("default", loss="pair", graph__scheme=scheme)
    assert model.fit(X, y).certificate_.is_proof
    ax.scatter(X[:, 0], model.explain().iloc[:, 1], s=12)
    ax.set(title=f"The scheme {scheme}", xlabel="First column")
axes[0].set_ylabel("Attribution of the second column")
figure.savefig("new_scheme.png")
