"""The built-in solvers of convex problems."""
