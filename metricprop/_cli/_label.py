"""The `label` command."""

import metricprop
from metricprop._cli._console import progress, say
from metricprop._cli._files import Output
from metricprop._cli._flags import (
    Columns,
    File,
    Method,
    MinConfidence,
    Quiet,
    Reading,
    classes_only,
)


def label(
    file: File,
    columns: Columns,
    destination: Output,
    method: Method,
    reading: Reading,
    min_confidence: MinConfidence = None,
    quiet: Quiet = False,
) -> None:
    """Fill in a table's missing labels or values, and add how sure each one is."""
    from metricprop._cli._answers import filled_labels, filled_values
    from metricprop._cli._training import read_training, scaling_note

    classes_only("--min-confidence", min_confidence, columns.task)
    destination.check(file)
    with progress("Reading", quiet=quiet) as report:
        model = method.model(columns.task)
        data = read_training(file, columns, reading)
        report(f"Fitting {data}")
        model.fit(data.X, data.y)

    if isinstance(model, metricprop.MetricPropagation):
        filled, added, summary = filled_labels(model, data, min_confidence or 0.0)
    else:
        filled, added, summary = filled_values(model, data)
    cells = data.table.cells.copy()
    cells.isetitem(data.table.names.index(data.target), filled.array)
    added["filled"] = added["filled"].reindex(cells.index, fill_value=False)
    destination.write(data.table, cells, {f"{data.target}_{k}": v for k, v in added.items()})
    if not quiet:
        say(f"Read {data}.{scaling_note(model)}\nSolution: {model.certificate_}.\n{summary}")
        say("`metricprop evaluate` estimates their error.")
