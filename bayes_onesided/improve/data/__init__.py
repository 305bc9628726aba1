"""The log of decisions, checked once."""
