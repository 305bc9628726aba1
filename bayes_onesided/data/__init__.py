"""The user's table, checked once, and its columns as matrices."""
