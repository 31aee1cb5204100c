"""Data so plain that every sound part must behave in one way on it."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from metricprop.interfaces import Data, Ints
from metricprop.testing._strategies import seeds

_CLUSTER = 40  # rows: more than a part is likely to take as one row's neighbours


@st.composite
def clusters(draw: st.DrawFn) -> Data:
    """Draw a tight, distant cluster for each class, with half of its rows labelled."""
    rng, n_classes = np.random.default_rng(draw(seeds)), draw(st.integers(2, 3))
    truth = np.arange(_CLUSTER * n_classes) % n_classes
    X = 4 * np.eye(n_classes)[truth] + rng.uniform(-0.4, 0.4, (len(truth), n_classes))
    y = np.where(np.arange(len(X)) < len(X) // 2, truth, -1)
    return Data(X=X.round(4), y=y)


def true_classes(data: Data) -> Ints:
    """Return the class of every row of `clusters`."""
    return np.asarray(data.X.argmax(axis=1))


@st.composite
def mixed_classes(draw: st.DrawFn) -> Data:
    """Draw one cloud, in which two classes and the unlabelled rows take turns."""
    X = np.random.default_rng(draw(seeds)).normal(size=(48, 2))
    return Data(X=X.round(4), y=np.arange(len(X)) % 3 - 1)


@st.composite
def square(draw: st.DrawFn) -> Data:
    """Draw two rows at each corner of a small square, whose class is their side of column 0.

    Swapping the columns gives the same points, so only the labels tell the columns apart.
    """
    rng, side = np.random.default_rng(draw(seeds)), draw(st.sampled_from([0.5, 0.75]))
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = (side * corners + rng.uniform(-0.05, 0.05, corners.shape)).round(4)
    return Data(X=np.vstack([X, X[:, ::-1]]), y=corners.T.ravel())


def with_affinity(data: Data) -> Data:
    """Add an affinity that falls with distance, for a graph that needs one."""
    squares = np.square(data.X[:, None] - data.X).sum(axis=2)
    return replace(data, affinity=sparse.csr_array(np.exp(-squares) - np.eye(len(squares))))
