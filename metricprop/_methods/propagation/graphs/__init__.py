"""The built-in graphs."""
