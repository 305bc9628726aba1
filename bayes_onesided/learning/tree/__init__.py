"""Decision trees: the exact search, their rules in words, and their saved form."""
