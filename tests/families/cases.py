"""Each family with a population that suits it, and a family such as a user would write."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, logit

from bayes_onesided import families
from bayes_onesided.families import math


@dataclass(frozen=True)
class Binomial(families.Family):
    trials: int

    def calibrate(self, y):
        centre = logit(y.mean() / self.trials)
        return families.Calibration([families.Predictor("log_odds", centre=centre)])

    def law(self, inputs, constants):
        return Successes(self.trials, *inputs)


@dataclass(frozen=True)
class Successes(families.Law):
    trials: int
    log_odds: Any

    def logp(self, y):
        ways = gammaln(self.trials + 1) - math.log_gamma(y[0] + 1)
        ways -= math.log_gamma(self.trials - y[0] + 1)
        return ways + y[0] * self.log_odds - self.trials * math.softplus(self.log_odds)

    def log_mgf(self, tilt):
        return self.trials * (math.softplus(self.log_odds + tilt) - math.softplus(self.log_odds))

    def tilted_mean(self, tilt):
        return self.trials * expit(self.log_odds + tilt)

    def sample(self, rng):
        return rng.binomial(self.trials, expit(self.log_odds))


@dataclass(frozen=True)
class Case:
    """`draw` gives outcomes, or positions of levels, from a signal f and the shadow z.

    `support` lists every outcome or, if `continuous`, is a grid fine enough for quadrature.
    Approval has the logit 0.4·a + `selection` × what selection acts on, centred.
    """

    family: families.Family
    draw: Callable
    support: np.ndarray
    selection: float
    continuous: bool = False
    payoff: Any = None

    def selected_on(self, y):
        if levels := self.family.levels:
            return np.array(list(levels.values()))[y.astype(int)]
        return np.log(y) if isinstance(self.family, families.LogNormal) else y

    def population(self, rows, seed):
        """Return a table with `y` for everybody, and the `gain` from approving each."""
        rng = np.random.default_rng(seed)
        a, z = rng.standard_normal((2, rows))
        y = self.draw(rng, 0.5 * a + 0.9 * z, z).astype(float)
        score = self.selected_on(y)
        approved = rng.random(rows) < expit(0.5 + 0.4 * a + self.selection * (score - score.mean()))
        table = pd.DataFrame({"a": a, "z": z, "approved": approved, "y": y, "gain": y})
        if levels := self.family.levels:
            table["y"] = np.array(list(levels))[y.astype(int)]
            table["gain"] = table["y"].map(self.payoff)
        return table


def _levels(rng, f, z):
    return np.argmax(np.stack([0.5 + f, 0 * f, -f - 0.5]) + rng.gumbel(size=(3, len(f))), axis=0)


def _profit(rng, f, z):
    repaid = rng.random(len(f)) < expit(1 + 1.3 * f)
    return np.where(repaid, rng.uniform(0.1, 0.4, len(f)), -rng.beta(3, 2, len(f)))


_LINE = np.linspace(-30, 30, 6001)

CASES = {
    "bernoulli": Case(
        families.Bernoulli(),
        lambda rng, f, z: rng.binomial(1, expit(0.5 + 1.3 * f)),
        np.arange(2.0),
        1.5,
        payoff={1: 0.2, 0: -1.0},
    ),
    "gaussian": Case(
        families.Gaussian(), lambda rng, f, z: rng.normal(5 + f), _LINE, 0.6, continuous=True
    ),
    "varying scale": Case(
        families.Gaussian(varying_scale=True),
        lambda rng, f, z: rng.normal(f, np.exp(-0.4 * z)),
        _LINE,
        0.6,
        continuous=True,
    ),
    "log-normal": Case(
        families.LogNormal(),
        lambda rng, f, z: rng.lognormal(7 + 0.5 * f, 0.5),
        np.exp(np.linspace(-3, 17, 20_001)),
        1.2,
        continuous=True,
    ),
    "poisson": Case(
        families.Poisson(),
        lambda rng, f, z: rng.poisson(np.exp(0.3 - 0.4 * f)),
        np.arange(80.0),
        -0.5,
    ),
    "levels": Case(
        families.Levels({"repaid": 1, "late": 0.5, "default": 0}),
        _levels,
        np.arange(3.0),
        2.0,
        payoff={"repaid": 0.2, "late": 0.3, "default": -1.0},
    ),
    "binned": Case(
        families.Binned(bins=4), _profit, np.linspace(-1, 0.4, 50_001), 1.8, continuous=True
    ),
    "own": Case(
        Binomial(6), lambda rng, f, z: rng.binomial(6, expit(0.5 + 0.7 * f)), np.arange(7.0), 0.6
    ),
}
