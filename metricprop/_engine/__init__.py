"""The fitting engine. It knows nothing of classes, data frames or files."""

from metricprop._engine._compatibility import check_assembly
from metricprop._engine._records import Assembly, FitOptions, FitResult
from metricprop._engine._sampling import SampledFit
from metricprop.interfaces import Data

__all__ = ["Assembly", "FitOptions", "FitResult", "fit"]


def fit(table: Data, assembly: Assembly, options: FitOptions) -> FitResult:
    """Check that the parts fit together, and run them."""
    check_assembly(assembly, table, options.n_refinements)
    return SampledFit(assembly, options).run(table)
