"""Property tests for parts: the laws of each kind, and the data on which to try them.

It needs hypothesis and pytest, which the extra `testing` brings.
"""

from metricprop._runtime.errors import require

require("hypothesis", "The testing kit")

# ruff: noqa: E402
from metricprop.testing._runner import BrokenLawError, Report, check, suite, verdicts as verdicts
from metricprop.testing._strategies import affinities, datasets, problems

__all__ = ["BrokenLawError", "Report", "affinities", "check", "datasets", "problems", "suite"]
