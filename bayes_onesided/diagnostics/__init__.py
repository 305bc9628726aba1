"""Checks that say when an interval should not be trusted."""
