"""Why a row needs a look, in the user's own columns and values."""

import numpy as np
import pandas as pd

from metricprop._estimator import MetricPropagation, fitted
from metricprop._estimator.review import nearest_of_class
from metricprop._runtime.arrays import Floats, Ints
from metricprop.labelling._training import Training

OPENING = "Perhaps '"

_COLUMNS = 3
_LEAST_SHARE = 0.1  # of the first column's part in a difference


def verdict(guess: object) -> str:
    """Return the words with which every reason begins."""
    return f"{OPENING}{guess}'"


class Reasons:
    """Compares some rows with the nearest labelled rows of their two likeliest classes."""

    def __init__(
        self, model: MetricPropagation, data: Training, review: pd.DataFrame, rows: Ints,
        numbers: Ints,
    ) -> None:  # fmt: skip
        self._numbers = numbers
        self._data, self._review = data, review.astype(object)  # or a row's class 1 would be 1.0
        self._encoder, self._result = fitted(model)
        self._features = self._encoder.transform(data.X)
        self._nearest = {}
        for name in ("label", "runner_up"):
            classes = np.full(len(review), -1)
            classes[rows] = np.searchsorted(model.classes_, review[name].to_numpy()[rows])
            self._nearest[name] = nearest_of_class(self._result, None, classes)

    def torn(self, row: int) -> str:
        """Name the columns that tell a row's two classes apart, by its own metric."""
        label, confidence, rival, doubt, *_ = self._review.iloc[row]
        own, other = self._nearest["label"][row], self._nearest["runner_up"][row]
        if pd.isna(doubt):
            start = f"{verdict(label)} ({confidence:.0%}), or else '{rival}'."
            others = [own, other]
        else:
            start = f"{verdict(rival)}: the other rows contradict the label '{label}'."
            others = [other, own] if own >= 0 else [other]
        weights = self._result.field.take(np.array([row])).diagonals(self._result.projection)[0]
        gaps = self._gaps(other, own if own >= 0 else row) * weights
        return f"{start} {self._compared(row, others, gaps)}"

    def novel(self, row: int) -> str:
        """Name the columns in which a row is furthest from its nearest labelled row."""
        like, guess = self._nearest["label"][row], verdict(self._review.at[row, "label"])
        compared = self._compared(row, [like], self._gaps(row, like))
        return f"{guess}, but few or no rows like it have a label. {compared}"

    def _gaps(self, row: int, other: int) -> Floats:
        return np.asarray(np.square(self._features[row] - self._features[other]))

    def _compared(self, row: int, others: list[int], gaps: Floats) -> str:
        by_column = np.bincount(self._encoder.sources, gaps)
        largest = np.argsort(-by_column, kind="stable")[:_COLUMNS]
        largest = largest[by_column[largest] >= _LEAST_SHARE * by_column.max()]
        names, data = [self._encoder.columns[column].name for column in largest], self._data
        sentences = ["Here " + ", ".join(f"{name} = {data.text(row, name)}" for name in names)]
        for other in others:
            number = self._numbers[other]
            values = ", ".join(data.text(other, name) for name in names)
            sentences.append(f"The nearest '{data.y.iloc[other]}', row {number}, has {values}")
        return ". ".join(sentences) + "."
