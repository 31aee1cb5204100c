"""Votes of any size from one neighbour search."""

import numpy as np

from metricprop._runtime.arrays import Floats, Ints


def vote(classes: Ints, weights: Floats | float = 1.0) -> Ints:
    """Return each row's winner, given its neighbours' classes, nearest first.

    A tie goes to the class of the nearer neighbour.
    """
    rows = np.arange(len(classes))
    totals = np.zeros((len(classes), classes.max() + 1))
    np.add.at(totals, (rows[:, None], classes), weights)
    return np.asarray(classes[rows, np.take_along_axis(totals, classes, axis=1).argmax(axis=1)])
