"""Relevance feedback: a query's metric and centre, adjusted by rows marked as like or unlike it.

The centre moves to the mean of the query and the liked rows, and on along the ridge regression that
parts those from the unliked. The metric shrinks along the directions in which they vary, as in
MindReader (Ishikawa et al., 1998): with their scatter S, M becomes `(M^-1 + S / ridge)^-1`. All of
this is worked out from inner products with the marked rows.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from metricprop._runtime.errors import InputError
from metricprop.interfaces import Floats, Ints, Mask, MetricField, Queries


def read_marks(feedback: Any, count: int) -> tuple[Ints, Mask]:
    """Return the marked rows, and which of them are liked."""
    if not isinstance(feedback, Mapping):
        raise InputError("feedback must be a dict, such as {12: True, 40: False}.")
    for row, mark in feedback.items():
        if not isinstance(row, Integral) or isinstance(row, bool) or not 0 <= int(row) < count:
            raise InputError(f"feedback names {row!r}, but the fitted rows are 0 to {count - 1}.")
        if not np.isscalar(mark) or mark not in (True, False, -1):
            raise InputError(f"feedback marks row {row} as {mark!r}. Use True or False.")
    return np.array(list(feedback), np.intp), np.array(list(feedback.values())) == 1


def adjusted_distances(field: MetricField, query: Queries, marked: Ints, liked: Mask) -> Floats:
    """Return the squared distances from one adjusted query to all of a field's points."""
    plain, root = field.pairwise(query, "query")[0], query.field().mean_root()
    gaps = (np.vstack([query.points, field.points[marked]]) - query.points) @ root
    alike, gram = np.r_[True, liked], gaps @ gaps.T
    centring = np.eye(len(gram)) - 1 / len(gram)
    scatter = centring @ gram @ centring
    # Their variance, so that the steps do not depend on the unit of length.
    if not (ridge := np.trace(scatter) / len(gram)) > 0:
        return np.asarray(plain)
    mean = alike / alike.sum()
    step = np.linalg.solve(scatter / ridge + np.eye(len(gram)), centring @ alike)
    centre, spread = mean + step, np.eye(len(gram))[alike] - mean

    duals = root @ gaps.T
    inner = field.points @ duals - query.points @ duals
    along = (inner - gram @ centre) @ spread.T
    shrunk = np.linalg.solve(spread @ gram @ spread.T + ridge * np.eye(len(spread)), along.T)
    squares = plain - 2 * inner @ centre + centre @ gram @ centre
    return np.asarray(np.maximum(squares - np.einsum("ij,ji->i", along, shrunk), 0.0))
