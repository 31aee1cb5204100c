"""The schemes' costs, each with its bound on the distance to a minimum."""
