"""The built-in bases."""
