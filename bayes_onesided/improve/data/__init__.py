"""Read and check the log of decisions.

The user's table comes in, and a `Log` of its distinct episodes goes out. Read `log.py` first.
"""
