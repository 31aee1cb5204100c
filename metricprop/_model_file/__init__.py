"""Fitted models as arrays and JSON; docs/model-files.md describes the format."""

from metricprop._model_file._format import SavedModel, read, write
from metricprop._model_file._validation import require

__all__ = ["SavedModel", "read", "require", "write"]
