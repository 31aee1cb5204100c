"""Why a row needs a look, in the user's own columns and values."""

import numpy as np
import pandas as pd

from metricprop._estimator import MetricPropagation, fitted
from metricprop._estimator.review import nearest_of_class
from metricprop._runtime.arrays import Floats, Ints
from metricprop._tables.encode import Values, text_of, tidy
from metricprop._tables.files import as_objects
from metricprop.labelling._training import Training

_COLUMNS, _LONGEST_VALUE = 3, 40
_LEAST_SHARE = 0.2  # of the first column's share in the row's metric, and in a difference
_DIGITS = 3  # that tell a column's values apart


def reasons(
    model: MetricPropagation, data: Training, review: pd.DataFrame, novel: Values, numbers: Ints
) -> list[str]:
    """Compare the rows of `novel` with the nearest labelled rows of their likeliest classes.

    Of the columns that count in its metric, a novel row names those in which it is furthest from
    one. Any other names those that tell its two classes apart.
    """
    (encoder, result), rows = fitted(model), novel.index.to_numpy()
    features, deviations = encoder.transform(data.X), np.sqrt(encoder.variances)
    categories = np.array([column.kind == "category" for column in encoder.columns])[
        encoder.sources
    ]
    ranges = features[result.y >= 0].min(axis=0), features[result.y >= 0].max(axis=0)

    def nearest(name: str) -> Ints:
        classes = np.full(len(review), -1)
        classes[rows] = np.searchsorted(model.classes_, review[name].to_numpy()[rows])
        return nearest_of_class(result, None, classes).take(rows)

    def compared(row: int, others: list[int], differences: Floats) -> str:
        weights = result.field.take(np.array([row])).diagonals(result.projection)[0]
        shares = np.bincount(encoder.sources, weights * encoder.variances)
        # A column that hardly counts may still differ much, as a code does in every pair of rows.
        by_column = np.bincount(encoder.sources, np.square(differences) * weights)
        by_column = np.where(shares >= _LEAST_SHARE * shares.max(), by_column + shares / 100, 0)
        if novel[row]:  # where it is past all labels, even a column that does not count among them
            past = np.abs(features[row] - features[row].clip(*ranges)) * ~categories
            by_column += by_column.max() * np.bincount(encoder.sources, past > deviations / 2)
        largest = np.argsort(-by_column, kind="stable")[:_COLUMNS]
        largest = largest[by_column[largest] >= _LEAST_SHARE * by_column.max()]

        def cells(of: int) -> str:
            names = (encoder.columns[column].name for column in largest)
            return ", ".join(f"{name} = {_cell(data, of, name)}" for name in names)

        texts = (
            f"The nearest '{data.y.iloc[o]}', row {numbers[o]}, has {cells(o)}." for o in others
        )
        return " ".join([f"Here {cells(row)}.", *texts])

    def reason(row: int, own: int, other: int) -> str:
        # As objects, or a row's class 1 would be 1.0.
        label, confidence, rival, doubt, *_ = review.iloc[[row]].astype(object).iloc[0]
        if novel[row]:
            start = f"Perhaps '{label}', but few or no rows like it have a label."
            return f"{start} {compared(row, [own], features[row] - features[own])}"
        if pd.isna(doubt):
            start = f"Perhaps '{label}' ({confidence:.0%}), or else '{rival}'."
            others = [own, other]
        else:
            start = f"Perhaps '{rival}': the other rows contradict the label '{label}'."
            others = [other, own] if own >= 0 else [other]
        differences = features[other] - features[own if own >= 0 else row]
        return f"{start} {compared(row, others, differences)}"

    return [*map(reason, rows, nearest("label"), nearest("runner_up"))]


def _cell(data: Training, row: int, column: str) -> str:
    text, own = tidy(text_of(as_objects(data.table.data[column][row : row + 1])[0])), data.X[column]
    if own.dtype.kind == "f" and text and own.std() > 0 and pd.notna(value := own.iloc[row]):
        places = max(_DIGITS - int(np.ceil(np.log10(own.std()))), 0)
        text = min(text, np.format_float_positional(value, places, trim="-"), key=len)
    text = text or "nothing"
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."
