"""Turning columns and formulas into design matrices.

A table and a formula's terms come in. A `Design` goes out, with its matrix on that table. The
design keeps what it learned, such as knots and levels, so it encodes new rows in the same way.

Read `matrix.py` first, and then `encoders.py`.
"""

from bayes_onesided.data.design.formula import Factor, Term, default_terms, parse
from bayes_onesided.data.design.matrix import Design, learn_design

__all__ = ["Design", "Factor", "Term", "default_terms", "learn_design", "parse"]
