"""The built-in convex losses."""
