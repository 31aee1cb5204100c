"""Fitted models as arrays and JSON; docs/model-files.md describes the format."""

from metricprop._model_file._format import SavedModel, can_hold, read, write
from metricprop._model_file._validation import require

__all__ = ["SavedModel", "can_hold", "read", "require", "write"]
