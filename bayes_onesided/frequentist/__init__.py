"""The estimators of Chu, Yang, Lu and Ghosh (2025), with confidence intervals."""

from bayes_onesided.frequentist.estimation import estimate
from bayes_onesided.frequentist.results import Estimates

__all__ = ["Estimates", "estimate"]
