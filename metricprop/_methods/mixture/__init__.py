"""ISMETS: its loss, problem, solver and field."""
