"""Conditions in SQL: `parsing` checks one, `deciding` runs it on a table, and `writing` exports it.

Importing any of them loads sqlglot, so callers import them where they need them.
"""
