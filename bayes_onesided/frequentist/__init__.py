"""The estimators of Chu, Yang, Lu and Ghosh (2025), with confidence intervals."""

from bayes_onesided.frequentist.estimates import Estimates
from bayes_onesided.frequentist.estimation import estimate

__all__ = ["Estimates", "estimate"]
