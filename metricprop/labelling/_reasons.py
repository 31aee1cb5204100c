"""Why a row needs a look, in the user's own columns and values."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._estimator import MetricPropagation, fitted
from metricprop._estimator.review import nearest_of_class
from metricprop._runtime.arrays import Floats, Ints
from metricprop._tables.read import Column, as_objects, text_of, tidy
from metricprop.labelling._training import Training

OPENING = "Perhaps '"

_COLUMNS, _LONGEST_VALUE = 3, 40
_LEAST_SHARE = 0.1  # of the first column's part in a difference


def verdict(guess: object) -> str:
    """Return the words with which every reason begins."""
    return f"{OPENING}{guess}'"


def reasons(
    model: MetricPropagation, data: Training, review: pd.DataFrame, novel: Column, numbers: Ints
) -> list[str]:
    """Compare the rows of `novel` with the nearest labelled rows of their likeliest classes.

    A novel row names the columns in which it is furthest from one. Any other names those that tell
    its two classes apart, by its own metric.
    """
    (encoder, result), rows = fitted(model), novel.index.to_numpy()
    features = encoder.transform(data.X)

    def nearest(name: str) -> Ints:
        classes = np.full(len(review), -1)
        classes[rows] = np.searchsorted(model.classes_, review[name].to_numpy()[rows])
        return nearest_of_class(result, None, classes).take(rows)

    def compared(row: int, others: list[int], differences: Floats, weights: Any = 1) -> str:
        by_column = np.bincount(encoder.sources, np.square(differences) * weights)
        largest = np.argsort(-by_column, kind="stable")[:_COLUMNS]
        largest = largest[by_column[largest] >= _LEAST_SHARE * by_column.max()]
        names = [encoder.columns[column].name for column in largest]
        text = "Here " + ", ".join(f"{name} = {_cell(data, row, name)}" for name in names) + "."
        for other in others:
            values = ", ".join(_cell(data, other, name) for name in names)
            text += f" The nearest '{data.y.iloc[other]}', row {numbers[other]}, has {values}."
        return text

    def reason(row: int, own: int, other: int) -> str:
        # As objects, or a row's class 1 would be 1.0.
        label, confidence, rival, doubt, *_ = review.iloc[[row]].astype(object).iloc[0]
        if novel[row]:
            start = f"{verdict(label)}, but few or no rows like it have a label."
            return f"{start} {compared(row, [own], features[row] - features[own])}"
        if pd.isna(doubt):
            start = f"{verdict(label)} ({confidence:.0%}), or else '{rival}'."
            others = [own, other]
        else:
            start = f"{verdict(rival)}: the other rows contradict the label '{label}'."
            others = [other, own] if own >= 0 else [other]
        weights = result.field.take(np.array([row])).diagonals(result.projection)[0]
        differences = features[other] - features[own if own >= 0 else row]
        return f"{start} {compared(row, others, differences, weights)}"

    return [*map(reason, rows, nearest("label"), nearest("runner_up"))]


def _cell(data: Training, row: int, column: str) -> str:
    text = tidy(text_of(as_objects(data.table.data[column][row : row + 1])[0])) or "nothing"
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."
