"""The problem of any convex loss in any shape, and its certificate."""
