"""The built-in schemes."""
