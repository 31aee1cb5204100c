"""The convex problems, their certificates, and their losses and solvers."""
