"""The `label` command."""

from metricprop._cli._console import progress, say
from metricprop._cli._files import Output
from metricprop._cli._flags import Columns, File, Method, Quiet, Reading

_DOUBT = 0.6


def label(
    file: File,
    columns: Columns,
    destination: Output,
    method: Method,
    reading: Reading,
    quiet: Quiet = False,
) -> None:
    """Fill in a table's missing labels, and add each one's confidence."""
    import pandas as pd

    from metricprop._cli._training import read_training, scaling_note

    destination.check(file)
    with progress("Reading", quiet=quiet) as report:
        model = method.model()
        data = read_training(file, columns, reading)
        report(f"Fitting {data}")
        model.fit(data.X, data.y)

    rows, unknown = data.y.index, data.y.isna()
    confidence = pd.Series(model.label_distributions_.max(axis=1), rows).round(4)
    # A label is filled in with a copy of a cell that has it, in the file's own spelling and type.
    given = data.y[~unknown].drop_duplicates()
    example = pd.Series(given.index, given.to_numpy())
    source = pd.Series(data.table.cells.index, data.table.cells.index)
    source[rows[unknown]] = example[model.transduction_[unknown]].to_numpy()
    cells, position = data.table.cells.copy(), data.table.names.index(data.target)
    cells.isetitem(position, cells.iloc[:, position].loc[source].array)
    added = {
        f"{data.target}_confidence": confidence,
        f"{data.target}_filled": unknown.reindex(cells.index, fill_value=False),
    }
    destination.write(data.table, cells, added)

    if not quiet:
        doubtful = (confidence < _DOUBT).sum()
        say(f"Read {data}.{scaling_note(model)}\nSolution: {model.certificate_}.")
        say(f"Filled in {unknown.sum():,} labels, {doubtful:,} with a confidence below {_DOUBT}.")
        say("`metricprop evaluate` estimates how many are wrong.")
