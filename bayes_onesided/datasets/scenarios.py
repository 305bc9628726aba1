"""Named scenarios: those of Chu, Yang, Lu and Ghosh (2025), and more confounded ones of ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, ndtri
from scipy.stats import qmc

from bayes_onesided._util.arrays import Floats
from bayes_onesided.datasets.simulation import Simulation

type _RowFunction = Callable[[pd.DataFrame], Any]

# True values are means over about a million applicants. A Sobol sequence needs a power of 2.
_LOG2_POPULATION_SIZE = 20


@dataclass(frozen=True)
class _Scenario:
    """A process that makes an outcome, an approval and three features. The last is the shadow.

    `logit` gives the log odds of approval, without γ·y. `selection` is γ, or a function that draws
    it. `paper_features` chooses the paper's correlated x1, x2 and x3 over independent a, b and z.
    """

    outcome: Callable[[pd.DataFrame, Generator], Any]
    logit: _RowFunction
    selection: float | Callable[[Generator], float]
    policies: Mapping[str, _RowFunction] = field(
        default_factory=lambda: {"rule": lambda d: d.a + d.z > -0.8}
    )
    paper_features: bool = False

    def features(self, normals: Floats) -> pd.DataFrame:
        if not self.paper_features:
            return pd.DataFrame(normals, columns=["a", "b", "z"])
        cholesky = np.linalg.cholesky(1.25 * np.eye(3) - 0.25)
        return pd.DataFrame(normals @ cholesky.T + [1, -1, 0], columns=["x1", "x2", "x3"])

    def table(self, normals: Floats, selection: float, leak: float, rng: Generator) -> pd.DataFrame:
        frame = self.features(normals)
        shadow = frame.iloc[:, -1]
        y = np.asarray(self.outcome(frame, rng), dtype=float)
        chance = expit(self.logit(frame) + selection * y + leak * shadow)
        return frame.assign(approved=rng.random(len(frame)) < chance, y=y)


def _linear_mean(shadow: float = 0.8) -> _RowFunction:
    return lambda d: 0.6 * d.a - 0.5 * d.b + shadow * d.z


def _normal_outcome(
    mean: _RowFunction, sd: _RowFunction = lambda d: 1.0
) -> Callable[[pd.DataFrame, Generator], Any]:
    return lambda d, rng: mean(d) + sd(d) * rng.standard_normal(len(d))


def _repaid(d: pd.DataFrame, rng: Generator, shadow: float = 1.0) -> Any:
    return rng.random(len(d)) < expit(1 + 0.7 * d.a - 0.5 * d.b + shadow * d.z)


def _profit(d: pd.DataFrame, rng: Generator) -> Any:
    return np.where(_repaid(d, rng), rng.normal(0.25, 0.05, len(d)), -rng.beta(4, 2, len(d)))


def _mixtures(rule: _RowFunction, *weights: float) -> dict[str, _RowFunction]:
    """Return policies that follow the rule with each probability, and else toss a fair coin."""

    def mixed(weight: float) -> _RowFunction:
        return lambda d: weight * rule(d) + (1 - weight) / 2

    return {f"mix {weight:g}": mixed(weight) for weight in weights}


_STRONG = _Scenario(_normal_outcome(_linear_mean()), lambda d: 0.6 + 0.4 * d.a, 0.6)
_BINARY = _Scenario(_repaid, lambda d: -0.3 + 0.5 * d.a, 1.5)


def _from_prior(shadow: float) -> _Scenario:
    """Return `strong` with a weaker shadow, and γ drawn from Normal(0, 1) per SD of the outcome."""
    sd = np.sqrt(0.6**2 + 0.5**2 + shadow**2 + 1)
    return replace(
        _STRONG, outcome=_normal_outcome(_linear_mean(shadow)), selection=lambda r: r.normal() / sd
    )


_SCENARIOS = {
    "case1": _Scenario(
        _normal_outcome(lambda d: 8 * d.x1 - 4 * d.x1**2 - 4 * d.x2 + 4 * d.x3**2, lambda d: 0.5),
        lambda d: -0.5 + d.x1 + d.x2,
        0.1,
        _mixtures(lambda d: 2 * d.x1 - d.x1**2 - d.x2 + d.x3**2 > 0, 0, 0.3, 0.6),
        paper_features=True,
    ),
    "case2": _Scenario(
        lambda d, rng: rng.random(len(d)) < expit(-d.x1 - d.x2 - d.x3),
        lambda d: 0.5 + d.x1 + d.x2,
        0.5,
        _mixtures(lambda d: d.x1 + d.x2 + d.x3 < 0, 0, 0.4, 0.7),
        paper_features=True,
    ),
    "learning": _Scenario(
        _normal_outcome(lambda d: 8 * d.x1 - 6 * d.x1**2 - 4 * d.x2 + 2 * d.x3**2, lambda d: 0.25),
        lambda d: -0.5 + d.x1 + d.x2,
        0.15,
        {"oracle": lambda d: 8 * d.x1 - 6 * d.x1**2 - 4 * d.x2 + 2 * d.x3**2 > 0},
        paper_features=True,
    ),
    "strong": _STRONG,
    "skew": replace(
        _STRONG,
        outcome=lambda d, rng: _linear_mean()(d) + (2 - rng.gamma(2, size=len(d))) / np.sqrt(2),
    ),
    "hetero": replace(
        _STRONG, outcome=_normal_outcome(_linear_mean(), lambda d: np.exp(-0.25 * d.z))
    ),
    "curved": replace(
        _STRONG, outcome=_normal_outcome(lambda d: _linear_mean()(d) + 0.5 * d.a * d.z)
    ),
    "cutoff": replace(_STRONG, logit=lambda d: 0.6 + 1.5 * np.tanh(2 * d.a + 1) - 0.3 * d.b**2),
    "weak": _from_prior(0.1),
    "none": _from_prior(0.0),
    "binary": _BINARY,
    "weakbin": replace(
        _BINARY, outcome=lambda d, rng: _repaid(d, rng, 0.1), selection=lambda r: r.normal(0, 2)
    ),
    "profit": _Scenario(_profit, lambda d: 0.7 + 0.5 * d.a, 1.5),
}


def simulate(
    name: str,
    n: int = 1000,
    *,
    selection: float | None = None,
    leak: float = 0.0,
    random_seed: int | np.random.Generator | None = None,
) -> Simulation:
    """Draw `n` applicants from a named scenario.

    The paper's are `case1`, `case2` and `learning`. Ours are `strong`, its variants `skew`,
    `hetero`, `curved`, `cutoff`, `weak` and `none`, and `binary`, `weakbin` and `profit`.
    `selection` replaces the scenario's γ, and `leak` gives the shadow a direct effect on approval.

    Parameters
    ----------
    name
        The scenario.
    n
        The number of applicants.
    selection, leak
        The true γ and δ.
    random_seed
        The same seed gives the same result.

    Returns
    -------
    Simulation
        The table, its roles, and the truth.

    Examples
    --------
    >>> bo.datasets.simulate("binary", 100, random_seed=0).data.columns.tolist()
    ['a', 'b', 'z', 'approved', 'y']
    """
    if name not in _SCENARIOS:
        raise ValueError(f"name must be one of {list(_SCENARIOS)}; got {name!r}.")
    scenario, rng = _SCENARIOS[name], np.random.default_rng(random_seed)
    gamma_or_sampler = scenario.selection if selection is None else selection
    gamma = float(gamma_or_sampler(rng) if callable(gamma_or_sampler) else gamma_or_sampler)
    full_table = scenario.table(rng.standard_normal((n, 3)), gamma, leak, rng)

    def population() -> pd.DataFrame:
        # A million evenly spread applicants leave far less error than a million random ones.
        population_rng = np.random.default_rng(0)
        uniform = qmc.Sobol(3, bits=52, seed=population_rng).random_base2(_LOG2_POPULATION_SIZE)
        return scenario.table(ndtri(uniform), gamma, leak, population_rng)

    *covariates, shadow = full_table.columns[:3]
    return Simulation(
        data=full_table.assign(y=full_table["y"].where(full_table["approved"])),
        roles={
            "outcome": "y",
            "approved": "approved",
            "covariates": covariates,
            "shadow": [shadow],
        }
        | ({} if leak else {"identify": "shadow"}),
        outcomes=full_table["y"],
        selection=gamma,
        policies=scenario.policies,
        _population=population,
    )
