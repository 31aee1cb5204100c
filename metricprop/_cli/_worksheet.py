"""The table that `review` writes: the user's own, with the work marked in it."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from metricprop._cli._earlier import REVIEW_COLUMNS, named, review_columns
from metricprop._cli._reasons import OPENING, Reasons, verdict
from metricprop._cli._targets import label_texts
from metricprop._cli._training import Training
from metricprop._errors import InputError
from metricprop._estimator import MetricPropagation
from metricprop._io import Column, ReadOptions, Table, fold, open_table

LABEL, CHECK, NOVEL = "label next", "check label", "unlike any label"

_DOUBTED = 0.2  # a look costs little, so one wrong label in five is worth it
_NOVEL = 1.5  # labels there are about three times scarcer, or further off, than usual
_MOST_NOVEL = 20


def worksheet(model: MetricPropagation, data: Training, n_suggested: int) -> pd.DataFrame:
    """Return the columns to add, for the rows of `data`."""
    review = model.review().reset_index(drop=True)
    given, novelty = review["doubt"].notna(), review["novelty"]
    suggested = model.suggest(n_suggested)
    doubted = review["doubt"][review["doubt"] > _DOUBTED].sort_values(ascending=False).index
    unusual = novelty[~given & (novelty > max(_NOVEL, novelty[given].quantile(0.9)))]
    novel = unusual.drop(suggested, errors="ignore").nlargest(_MOST_NOVEL).index
    tasks = [LABEL] * len(suggested) + [CHECK] * len(doubted) + [NOVEL] * len(novel)
    rows = np.r_[suggested, doubted, novel].astype(np.intp)

    guess = review["label"].astype(object).where(~given)
    guess[doubted] = review["runner_up"][doubted].astype(object)
    reasons = Reasons(model, data, review, rows)
    texts = [reasons.novel(row) if row in unusual.index else reasons.torn(row) for row in rows]
    columns = (
        pd.Series(tasks, rows, object),
        pd.Series(np.arange(1, len(rows) + 1), rows, "Int64"),
        guess,
        review["confidence"].round(4),
        pd.Series(texts, rows, object),
    )
    sheet = pd.DataFrame(dict(zip(REVIEW_COLUMNS, columns, strict=True)), review.index)
    return sheet.set_axis(data.y.index)


def columns(data: Training, sheet: pd.DataFrame) -> dict[str, Column]:
    """Name the columns, as those of an earlier review if there was one."""
    earlier = review_columns(data.table, data.target)
    return named(
        data.table, {kind: sheet[kind] for kind in REVIEW_COLUMNS}, earlier, f"{data.target}_"
    )


def summary(sheet: pd.DataFrame) -> str:
    """Count the work."""
    label, check, novel = ((sheet["review"] == task).sum() for task in (LABEL, CHECK, NOVEL))
    return f"To label next: {label:,}. Labels to check: {check:,}. Unlike any label: {novel:,}."


def refuse_to_lose_labels(data: Training, source: Path, output: Path | None) -> None:
    """Refuse to write over a label that was typed in a column of ours, or in the output's file."""
    _refuse_typed_guesses(data.table, data.target)
    if output is None or not output.is_file() or not output.stat().st_size:
        return
    if source.exists() and output.samefile(source):
        return
    remedy = f"Run the command on {output} to go on from it, or give --output another name."
    try:
        with warnings.catch_warnings(action="ignore"):
            table = open_table(output, ReadOptions(), expected=[data.target])
            target = table.find(data.target)
            _refuse_typed_guesses(table, target)
    except InputError:
        raise InputError(f"{output} exists, and may hold labels that you typed. {remedy}") from None
    theirs, ours = (label_texts(cells).fillna("") for cells in (table.cells[target], data.cells))
    if typed := (~theirs.isin(["", "?"]) & (theirs != ours.reindex(theirs.index))).sum():
        raise InputError(
            f"{output} has labels that {source} lacks, in {typed:,} of its rows, and they would be "
            f"lost. {remedy}"
        )


def _refuse_typed_guesses(table: Table, target: str) -> None:
    """A reason begins with the guess that was written, so any other guess was typed."""
    if not (names := review_columns(table, target)).keys() >= {"guess", "reason"}:
        return
    wanted = names["guess"], names["reason"], target
    texts = pd.DataFrame({name: label_texts(table.data[name]) for name in wanted})
    texts = texts.fillna("").set_axis(table.data_rows)
    for row, guess, reason, label in texts[
        texts[names["reason"]].str.startswith(OPENING)
    ].itertuples():
        if fold(guess) not in ("", fold(label)) and not fold(reason).startswith(
            fold(verdict(guess))
        ):
            raise InputError(
                f"Row {row} has {guess!r} typed in {names['guess']!r}, a column that is written "
                f"anew. Move it to {target!r}, or clear it."
            )
