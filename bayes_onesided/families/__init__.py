"""Outcome distributions. The built-in ones are made from the same parts that users get.

A `Family` takes the outcomes that were seen and returns a `Calibration`. Given each row's
predictors, it then returns a `Law`. In the source, read `protocol.py` first.
"""

from bayes_onesided.families import math as math
from bayes_onesided.families.bernoulli import Bernoulli as Bernoulli
from bayes_onesided.families.binned import Binned as Binned
from bayes_onesided.families.gaussian import Gaussian as Gaussian
from bayes_onesided.families.levels import Levels as Levels
from bayes_onesided.families.lognormal import LogNormal as LogNormal
from bayes_onesided.families.poisson import Poisson as Poisson
from bayes_onesided.families.protocol import Calibration, Family, Law, Predictor

BUILT_IN = tuple(Family.__subclasses__())

__all__ = ["Calibration", "Family", "Law", "Predictor", "math"]
__all__ += [family.__name__ for family in BUILT_IN]
