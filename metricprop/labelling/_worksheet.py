"""The table that `review` writes: the user's own, with the work marked in it, and the reasons."""

from contextlib import suppress

import numpy as np
import pandas as pd

from metricprop._encode import Values, is_missing, text_of, tidy
from metricprop._estimator import MetricPropagation, fitted, nearest_of_class
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError, without_warnings
from metricprop.labelling._earlier import (
    CHECK,
    CHECKED,
    LABEL,
    NOVEL,
    REVIEW_COLUMNS,
    TASKS,
    Earlier,
    named,
    texts,
)
from metricprop.labelling._filling import Answered, cells
from metricprop.labelling._output import Output
from metricprop.labelling._sources import File
from metricprop.labelling._training import Training
from metricprop.labelling.files import ReadOptions, as_objects, open_table

_DOUBTED = 0.2  # a look costs little, so one wrong label in five is worth it
_NOVEL = 1.5  # labels there are about three times scarcer, or further off, than usual
_MOST_NOVEL = 20
_FIRST = "It stands for a part of the table that has no label yet."
_COLUMNS, _LONGEST_VALUE = 3, 40
_LEAST_SHARE = 0.2  # of the first column's share in the row's metric, and in a difference
_DIGITS = 3  # that tell a column's values apart


def worksheet(
    model: MetricPropagation, data: Training, n_suggested: int, numbers: Ints
) -> pd.DataFrame:
    """Return the columns to add, for the rows of `data`, which have these numbers in the output."""
    given = data.y.notna().reset_index(drop=True)
    asks = (Earlier(data.table, data.target).typed("review") == "").to_numpy()
    suggested = model.suggest(n_suggested + int((~asks & ~given).sum()))
    suggested = suggested[asks[suggested]][:n_suggested]
    if len(model.classes_) < 2:
        ranks = pd.Series(np.arange(1, len(suggested) + 1), suggested, "Int64")
        marks, why = (pd.Series(text, suggested, object) for text in (LABEL, _FIRST))
        start = dict(zip(REVIEW_COLUMNS, (marks, ranks, None, np.nan, why), strict=True))
        return pd.DataFrame(start, given.index).set_axis(data.y.index)
    novelty = (review := model.review().reset_index(drop=True))["novelty"]
    doubt = review["doubt"][asks].sort_values(ascending=False, kind="stable")
    doubted = doubt.index[doubt > _DOUBTED]
    unusual = novelty[asks & ~given & (novelty > max(_NOVEL, novelty[given].quantile(0.9)))]
    novel = unusual.drop(suggested, errors="ignore").nlargest(_MOST_NOVEL).index
    tasks = [LABEL] * len(suggested) + [CHECK] * len(doubted) + [NOVEL] * len(novel)
    rows = np.r_[suggested, doubted, novel].astype(np.intp)

    guess = review["label"].astype(object).where(~given)
    guess[doubted] = review["runner_up"][doubted].astype(object)
    sentences = reasons(model, data, review, pd.Series(np.isin(rows, unusual.index), rows), numbers)
    columns = (
        pd.Series(tasks, rows, object),
        pd.Series(np.arange(1, len(rows) + 1), rows, "Int64"),
        guess,
        review["confidence"].round(4),
        pd.Series(sentences, rows, object),
    )
    sheet = pd.DataFrame(dict(zip(REVIEW_COLUMNS, columns, strict=True)), review.index)
    return sheet.set_axis(data.y.index)


def columns(data: Training, sheet: pd.DataFrame) -> Answered:
    """Name the columns as those of an earlier review, and keep people's own words in them."""
    table, earlier, sheet = data.table, Earlier(data.table, data.target), sheet.copy()
    added = earlier.with_checksums(cells(table, sheet))
    for kind in earlier.names.keys() & {"review", "reason"}:
        old = pd.Series(as_objects(table.data[earlier.names[kind]]), sheet.index, object)
        sheet[kind] = sheet[kind].mask(earlier.typed(kind) != "", old)
    return Answered(named(table, added | cells(table, sheet), earlier.names, f"{data.target}_"))


def summary(sheet: pd.DataFrame) -> str:
    """Count the work."""
    label, check, novel = ((sheet["review"] == task).sum() for task in TASKS)
    return f"To label next: {label:,}. Labels to check: {check:,}. Unlike any label: {novel:,}."


def instructions(data: Training) -> str:
    """Say how to go on."""
    return (
        f"Filter the output by {data.target + '_review'!r}, type labels into {data.target!r}, and "
        f"review it again. Where a label is right as it is, type {CHECKED!r} over the mark."
    )


def refuse_to_lose_labels(source: File, target: str) -> None:
    """Refuse to write over a label that was typed in the output, even by force."""
    table, output = source.table, source.output
    if not (isinstance(output, Output) and output.force and output.path.is_file()):
        return
    typed = 0
    with suppress(InputError), without_warnings():
        old = open_table(output.path, ReadOptions(), expected=[target])
        theirs, ours = (texts(t, t.find(target)).reset_index(drop=True) for t in (old, table))
        if "review" in Earlier(old, old.find(target)).names:
            typed = (~theirs.map(is_missing) & (theirs != ours.reindex(theirs.index))).sum()
    if typed:
        raise InputError(
            f"{output.path} has labels that {source.path} lacks, in {typed:,} of its rows. Review "
            "that file to go on from it, or name another `output`."
        )


def reasons(
    model: MetricPropagation, data: Training, review: pd.DataFrame, novel: Values, numbers: Ints
) -> list[str]:
    """Compare the rows of `novel` with the nearest labelled rows of their likeliest classes.

    Of the columns that count in its metric, a novel row names those in which it is furthest from
    one. Any other names those that tell its two classes apart.
    """
    (encoder, result), rows = fitted(model), novel.index.to_numpy()
    features, deviations = encoder.transform(data.X), np.sqrt(encoder.variances)
    categories = np.array([encoder.columns[f].kind == "category" for f in encoder.sources])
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
