"""A user's table: read from a file, encoded as features, and written again."""
