"""The estimators of Chu, Yang, Lu and Ghosh (2025), with confidence intervals.

A table, its roles and some policies come in, and each policy's value goes out with its standard
error. In the source, read `estimation.py` first, then `methods.py` for the four estimators and
`equation.py` for the approval model.
"""

from bayes_onesided.frequentist.estimation import estimate
from bayes_onesided.frequentist.results import Estimates

__all__ = ["Estimates", "estimate"]
