"""A file as features and labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from metricprop._cli._flags import Columns, Reading, Task
from metricprop._errors import InputError
from metricprop._estimator import Model, fitted
from metricprop._io import (
    DOUBTFUL,
    MISSING,
    Column,
    Partition,
    Table,
    as_text,
    fold,
    note,
    open_table,
    text_of,
    tidy,
)

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_POINT_ZERO = re.compile(r"(-?\d+)\.0+")
_MARKERS = DOUBTFUL | {"-1", "-999", "unlabeled", "unlabelled", "tbd", "todo"}
_FEW_CLASSES = 20
_LONGEST_VALUE = 40

REVIEW_COLUMNS = "review", "order", "guess", "confidence", "reason"


@dataclass(frozen=True, kw_only=True)
class Training:
    """A table ready to fit.

    Attributes:
        table: The file's cells.
        target: The name of the column of labels.
        X: The features, indexed by row number.
        y: The labels, or None; in a regression the numbers, or NaN.
    """

    table: Table
    target: str
    X: pd.DataFrame
    y: Column

    @property
    def cells(self) -> Column:
        """The target's column as the file has it."""
        return self.table.cells.iloc[:, self.table.names.index(self.target)]

    def text(self, row: int, column: str) -> str:
        """Return a cell for a sentence, by the row's position."""
        text = tidy(text_of(self.table.data[column].iloc[row])) or "nothing"
        return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."

    def output_row(self, row: int) -> int:
        """Return the number that a spreadsheet shows for a row of the output, by its position."""
        return int(self.table.cells.index.searchsorted(self.y.index[row])) + 2

    def __str__(self) -> str:
        classes = f" in {self.y.nunique():,} classes" * (self.y.dtype == object)
        return (
            f"{len(self.y):,} rows, {self.y.count():,} labelled{classes}; "
            f"{self.X.shape[1]:,} columns to learn from"
        )


def read_training(
    file: Path, columns: Columns, reading: Reading, *, keep_guesses: bool = True
) -> Training:
    """Read a file and set its labels apart, with or without those that `label` filled in."""
    table = open_table(file, reading.options(), expected=[columns.target])
    return as_training(table, columns, file, keep_guesses=keep_guesses)


def as_training(
    table: Table, columns: Columns, file: Path, *, keep_guesses: bool = True
) -> Training:
    """Do the same with a table that has been read."""
    target = table.find(columns.target)
    given_only = table if keep_guesses else _without_guesses(table, target)
    y = given_targets(given_only, columns)
    y = _checked_amounts(y) if columns.task == Task.REGRESSION else _classes(y, given_only, columns)
    dropped = {target, *review_columns(table, target).values()}
    for given in columns.drop or ():
        dropped.update(map(table.find, [given] if table.match(given) else given.split(",")))
    ends = "|low|high" * (f"{target}_filled" in table.data.columns)
    for name in _added(table, target, f"confidence|filled{ends}"):
        if name not in dropped:
            note(f"Column {name!r} is the result of an earlier run, and was not used.")
        dropped.add(name)
    features = [name for name in table.data.columns if name not in dropped]
    if not features:
        raise InputError(f"There is no column to learn from beside {target!r}. Add or keep one.")
    X = refuse_infinity(table.values(features))
    if empty := [name for name in features if X[name].isna().all()]:
        hint = (
            ""
            if file.suffix.lower() != ".xlsx"
            else " If it holds formulas, open the workbook and save it again."
        )
        note(f"There are no values in {', '.join(map(repr, empty[:10]))}.{hint}")
    return Training(table=table, target=target, X=X, y=y)


def given_targets(table: Table, columns: Columns) -> Column:
    """Return each row's label as text, or in a regression its value, and NA where it has none."""
    target, markers = table.find(columns.target), [*map(tidy, columns.unlabeled or ())]
    if columns.task == Task.REGRESSION:
        options = replace(table.options, missing=[*table.options.missing, *markers])
        return replace(table, options=options).values([target])[target]
    texts, gaps = label_texts(table.data[target]), {*map(_without_point_zero, markers)}
    if columns.unlabeled is None and not _declares_classes(table.data[target]):
        gaps = set(MISSING)
    return texts.mask(texts.isin(gaps.union(table.options.missing)))


def review_columns(table: Table, target: str) -> dict[str, str]:
    """Return the columns that `review` added to a table, if it did, by what they hold."""
    found = {kind: names[-1] for kind in REVIEW_COLUMNS if (names := _added(table, target, kind))}
    # The user may have deleted some, or have a column of such a name.
    return found if len(found) > len(REVIEW_COLUMNS) / 2 else {}


def label_texts(cells: Column) -> Column:
    """Return labels as text that is the same however a spreadsheet stored them."""
    return as_text(cells, {""}).astype(object).map(_without_point_zero, na_action="ignore")


def fit_summary(model: Model, data: Training, files: Sequence[Partition] = ()) -> str:
    """Say what a model was fitted on, and how well its problem was solved."""
    lines = [f"Read {data}."]
    if files:
        rows = sum(file.n_rows for file in files)
        lines = [f"Read {rows:,} rows in {len(files):,} files, and fitted {data}."]
    if (model.preprocess, model.scaling_) == ("auto", "shared"):
        lines[0] += (
            " They seem to share a unit, and were scaled together; if not, --set preprocess=rank."
        )
    sample = fitted(model)[1].sample
    solved = "" if sample is None else f", for a sample of {len(sample.points):,} rows"
    return "\n".join([*lines, f"Solution: {model.certificate_}{solved}."])


def refuse_infinity(X: pd.DataFrame) -> pd.DataFrame:
    """Return features unless one is infinite, which is then named by its row in the file."""
    for name, column in X.items():
        if column.dtype.kind == "f" and (infinite := column.abs() == float("inf")).any():
            raise InputError(
                f"Row {infinite.idxmax()}, column {name!r} is infinite. Correct it, or pass "
                f"--missing={column[infinite].iloc[0]} if it is a gap."
            )
    return X


def _added(table: Table, target: str, kinds: str) -> list[str]:
    ours = re.compile(rf"{re.escape(target)}_({kinds})(\.\d+)?")
    return list(filter(ours.fullmatch, table.data.columns))


def _without_guesses(table: Table, target: str) -> Table:
    cells = table.cells.set_axis(table.names, axis=1)
    marks = cells[_added(table, target, "filled")].map(lambda cell: fold(text_of(cell)))
    if not (filled := (~marks.isin(["", "false", "0"])).any(axis=1)).any():
        return table
    note(
        f"{filled.sum():,} values of {target!r} were filled in by `metricprop label`, and count as "
        f"missing. If you have typed or checked one, clear its cell in {marks.columns[0]!r}."
    )
    cells[target] = cells[target].mask(filled)
    return replace(table, cells=cells)


def _checked_amounts(y: Column) -> Column:
    target = y.name
    if y.dtype.kind not in "iuf":
        raise InputError(
            f"Column {target!r} has {y.dropna().iloc[0]!r}, but --task regression needs numbers. "
            "Leave that flag out if these are classes."
        )
    if y.count() < 2:
        raise InputError(f"Column {target!r} has {y.count()} values. Give at least two.")
    return refuse_infinity(y.astype(float).to_frame())[target]


def _declares_classes(cells: Column) -> bool:
    """ARFF does, so that there even '?' can be one."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _classes(texts: Column, table: Table, columns: Columns) -> Column:
    cells = table.data[target := table.find(columns.target)]
    if columns.unlabeled is None:
        declared, given = _declares_classes(cells), Counter(label_texts(cells).dropna())
        _report_markers(given, set() if declared else set(MISSING), declared=declared)
    counts = Counter(texts.dropna())
    _check_classes(counts, target)
    whole = all(map(_WHOLE.fullmatch, counts))
    labels = [None if pd.isna(text) else int(text) if whole else text for text in texts]
    return pd.Series(labels, index=cells.index, dtype=object)


def _without_point_zero(text: str) -> str:
    return match[1] if (match := _POINT_ZERO.fullmatch(text)) else text


def _report_markers(counts: Counter[str], gaps: set[str], *, declared: bool) -> None:
    for text, count in counts.items():
        rows = f"The label {text!r}, in {count:,} of the rows,"
        if text in gaps:
            if text != "?":
                note(f"{rows} was read as no label. If it is a class, pass --unlabeled ''.")
        elif text.lower() in _MARKERS and not declared and not _is_one_of_a_scale(text, counts):
            note(f"{rows} was read as a class. If it means no label, pass --unlabeled={text}.")


def _is_one_of_a_scale(text: str, counts: Counter[str]) -> bool:
    signs = text == "-" and "+" in counts
    negatives = text == "-1" and ("-2" in counts or set(counts) in ({"-1", "1"}, {"-1", "+1"}))
    return signs or negatives


def _check_classes(counts: Counter[str], target: str) -> None:
    if len(counts) < 2:
        found = f"only the label {next(iter(counts))!r}" if counts else "no labels"
        raise InputError(f"Column {target!r} has {found}. Label rows of at least two classes.")
    numeric = all(map(_DECIMAL.fullmatch, counts))
    found = f"Column {target!r} has {len(counts):,} different values in {counts.total():,} rows"
    remedy = "If they are amounts, pass --task regression."
    if len(counts) > max(_FEW_CLASSES, (0.5 if numeric else 0.9) * counts.total()):
        raise InputError(
            f"{found}, like a measurement or an identifier. --target must name a column of "
            f"classes. {remedy}"
        )
    if numeric and len(counts) > min(_FEW_CLASSES, max(2, counts.total() / 2)):
        note(f"{found}, which were read as classes. {remedy}")
    spellings: dict[str, str] = {}
    for text, _ in counts.most_common():
        usual = spellings.setdefault(fold(text).rstrip("."), text)
        if usual != text:
            note(
                f"The labels {usual!r} and {text!r} were read as two classes. "
                "If they are one, spell them alike."
            )
