"""Outcome laws. The built-in ones are made from the same parts that users get."""

from bayes_onesided.families import math
from bayes_onesided.families.bernoulli import Bernoulli
from bayes_onesided.families.binned import Binned
from bayes_onesided.families.gaussian import Gaussian
from bayes_onesided.families.levels import Levels
from bayes_onesided.families.lognormal import LogNormal
from bayes_onesided.families.poisson import Poisson
from bayes_onesided.families.protocol import Calibration, Family, Law, Predictor

BUILT_IN = (Bernoulli, Binned, Gaussian, Levels, LogNormal, Poisson)

__all__ = [
    "Bernoulli",
    "Binned",
    "Calibration",
    "Family",
    "Gaussian",
    "Law",
    "Levels",
    "LogNormal",
    "Poisson",
    "Predictor",
    "math",
]
