"""Checks that say when an interval should not be trusted.

A fit's influence functions and its evidence on γ come in. Each check returns a `Check`: a figure,
a verdict and advice. Read `suite.py` first, which lists the checks and turns failures into doubts.
"""
