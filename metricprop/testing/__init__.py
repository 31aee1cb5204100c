"""Property tests for parts: the laws of each kind, and the data on which to try them.

It needs hypothesis and pytest, which `pip install "metricprop[testing]"` brings.
"""

try:
    import hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "metricprop.testing needs hypothesis: pip install 'metricprop[testing]'.", name=error.name
    ) from error

from metricprop.testing._runner import BrokenLawError, check, suite
from metricprop.testing._runner import verdicts as verdicts
from metricprop.testing._strategies import affinities, datasets, problems

__all__ = ["BrokenLawError", "affinities", "check", "datasets", "problems", "suite"]
