"""The fitting engine. It knows nothing of classes, data frames or files."""

from metricprop._engine._fit import fit
from metricprop._engine._records import Assembly, FitResult, asks_for_guess
from metricprop._engine._sampling import take
