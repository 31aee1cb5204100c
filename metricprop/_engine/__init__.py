"""The fitting engine. It knows nothing of classes, data frames or files."""

from copy import deepcopy
from dataclasses import replace

from metricprop._engine._compatibility import check_assembly
from metricprop._engine._records import Assembly, FitOptions, FitResult, asks_for_guess
from metricprop._engine._sampling import SampledFit
from metricprop.interfaces import Data

__all__ = ["Assembly", "FitOptions", "FitResult", "asks_for_guess", "fit"]


def fit(table: Data, assembly: Assembly, options: FitOptions) -> FitResult:
    """Check that the parts fit together, and run them."""
    table = replace(table, constrained=assembly.loss.has_constraints(table))
    check_assembly(assembly, table)
    return replace(SampledFit(assembly, options).run(table), assembly=deepcopy(assembly))
