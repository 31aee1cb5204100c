"""Coordinates, neighbours and fields of metrics."""
