"""Columns and formulas to matrices, the same way for new rows."""

from bayes_onesided.data.design.formula import Factor, Term, default_terms, parse
from bayes_onesided.data.design.matrix import Design, learn_design

__all__ = ["Design", "Factor", "Term", "default_terms", "learn_design", "parse"]
