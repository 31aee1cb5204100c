"""The table that `review` writes: the user's own, with the work marked in it."""

from contextlib import suppress

import numpy as np
import pandas as pd

from metricprop._estimator import MetricPropagation
from metricprop._runtime.arrays import Ints
from metricprop._runtime.errors import InputError, without_warnings
from metricprop._tables.encode import is_missing
from metricprop._tables.files import ReadOptions, as_objects, open_table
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
from metricprop.labelling._reasons import reasons
from metricprop.labelling._sources import File
from metricprop.labelling._training import Training

_DOUBTED = 0.2  # a look costs little, so one wrong label in five is worth it
_NOVEL = 1.5  # labels there are about three times scarcer, or further off, than usual
_MOST_NOVEL = 20


def worksheet(
    model: MetricPropagation, data: Training, n_suggested: int, numbers: Ints
) -> pd.DataFrame:
    """Return the columns to add, for the rows of `data`, which have these numbers in the output."""
    review = model.review().reset_index(drop=True)
    given, novelty = review["doubt"].notna(), review["novelty"]
    asks = (Earlier(data.table, data.target).typed("review") == "").to_numpy()
    suggested = model.suggest(n_suggested + int((~asks & ~given).sum()))
    suggested = suggested[asks[suggested]][:n_suggested]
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
