"""Small tables for the core's tests."""

import numpy as np


def blobs(count=36, width=3, n_classes=3, *, seed=0, spread=1.0, hidden=1 / 3):
    """Return overlapping classes in [0, 1], their labels with -1 for some, and the true labels."""
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % n_classes
    X = 2 * rng.normal(size=(n_classes, width))[truth] + spread * rng.normal(size=(count, width))
    y = np.where(np.arange(count) < round(count * (1 - hidden)), truth, -1)
    return (X - X.min(axis=0)) / np.ptp(X, axis=0), y, truth


def two_classes(count=24, width=3, apart=2.0):
    """Return two unscaled clouds, their labels with -1 for a third, and the true labels."""
    truth = np.arange(count) % 2
    X = np.random.default_rng(0).normal(size=(count, width)) + apart * truth[:, None]
    return X, np.where(np.arange(count) < 2 * count // 3, truth, -1), truth
