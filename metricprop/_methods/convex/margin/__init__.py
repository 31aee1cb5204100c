"""The margin problem and its certificate."""
