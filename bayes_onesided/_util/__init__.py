"""Helpers that know nothing of the method: arrays, parallel work, display, seeds and files.

Read `arrays.py` first, for how matrices are stored, and then `checks.py`, for how a doubt becomes
a warning.
"""
