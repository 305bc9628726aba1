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

type _Rule = Callable[[pd.DataFrame], Any]

_POPULATION_BITS = 20


@dataclass(frozen=True)
class _Scenario:
    """The last column is the shadow. `logit` is that of approval, without γ·y."""

    outcome: Callable[[pd.DataFrame, Generator], Any]
    logit: _Rule
    selection: float | Callable[[Generator], float]
    policies: Mapping[str, _Rule] = field(
        default_factory=lambda: {"rule": lambda d: d.a + d.z > -0.8}
    )
    paper: bool = False

    def features(self, normals: Floats) -> pd.DataFrame:
        if not self.paper:
            return pd.DataFrame(normals, columns=["a", "b", "z"])
        root = np.linalg.cholesky(1.25 * np.eye(3) - 0.25)
        return pd.DataFrame(normals @ root.T + [1, -1, 0], columns=["x1", "x2", "x3"])

    def table(self, normals: Floats, selection: float, leak: float, rng: Generator) -> pd.DataFrame:
        frame = self.features(normals)
        shadow = frame.iloc[:, -1]
        y = np.asarray(self.outcome(frame, rng), dtype=float)
        chance = expit(self.logit(frame) + selection * y + leak * shadow)
        return frame.assign(approved=rng.random(len(frame)) < chance, y=y)


def _linear(shadow: float = 0.8) -> _Rule:
    return lambda d: 0.6 * d.a - 0.5 * d.b + shadow * d.z


def _normal(mean: _Rule, sd: _Rule = lambda d: 1.0) -> Callable[[pd.DataFrame, Generator], Any]:
    return lambda d, rng: mean(d) + sd(d) * rng.standard_normal(len(d))


def _repaid(d: pd.DataFrame, rng: Generator, shadow: float = 1.0) -> Any:
    return rng.random(len(d)) < expit(1 + 0.7 * d.a - 0.5 * d.b + shadow * d.z)


def _profit(d: pd.DataFrame, rng: Generator) -> Any:
    return np.where(_repaid(d, rng), rng.normal(0.25, 0.05, len(d)), -rng.beta(4, 2, len(d)))


def _mixtures(rule: _Rule, *weights: float) -> dict[str, _Rule]:
    """Follow the rule with each probability, and otherwise toss a fair coin."""

    def mixed(weight: float) -> _Rule:
        return lambda d: weight * rule(d) + (1 - weight) / 2

    return {f"mix {weight:g}": mixed(weight) for weight in weights}


_STRONG = _Scenario(_normal(_linear()), lambda d: 0.6 + 0.4 * d.a, 0.6)
_BINARY = _Scenario(_repaid, lambda d: -0.3 + 0.5 * d.a, 1.5)


def _from_prior(shadow: float) -> _Scenario:
    """`strong` with a weaker shadow, and γ drawn from Normal(0, 1) per SD of the outcome."""
    sd = np.sqrt(0.6**2 + 0.5**2 + shadow**2 + 1)
    return replace(_STRONG, outcome=_normal(_linear(shadow)), selection=lambda r: r.normal() / sd)


_SCENARIOS = {
    "case1": _Scenario(
        _normal(lambda d: 8 * d.x1 - 4 * d.x1**2 - 4 * d.x2 + 4 * d.x3**2, lambda d: 0.5),
        lambda d: -0.5 + d.x1 + d.x2,
        0.1,
        _mixtures(lambda d: 2 * d.x1 - d.x1**2 - d.x2 + d.x3**2 > 0, 0, 0.3, 0.6),
        paper=True,
    ),
    "case2": _Scenario(
        lambda d, rng: rng.random(len(d)) < expit(-d.x1 - d.x2 - d.x3),
        lambda d: 0.5 + d.x1 + d.x2,
        0.5,
        _mixtures(lambda d: d.x1 + d.x2 + d.x3 < 0, 0, 0.4, 0.7),
        paper=True,
    ),
    "learning": _Scenario(
        _normal(lambda d: 8 * d.x1 - 6 * d.x1**2 - 4 * d.x2 + 2 * d.x3**2, lambda d: 0.25),
        lambda d: -0.5 + d.x1 + d.x2,
        0.15,
        {"oracle": lambda d: 8 * d.x1 - 6 * d.x1**2 - 4 * d.x2 + 2 * d.x3**2 > 0},
        paper=True,
    ),
    "strong": _STRONG,
    "skew": replace(
        _STRONG, outcome=lambda d, rng: _linear()(d) + (2 - rng.gamma(2, size=len(d))) / np.sqrt(2)
    ),
    "hetero": replace(_STRONG, outcome=_normal(_linear(), lambda d: np.exp(-0.25 * d.z))),
    "curved": replace(_STRONG, outcome=_normal(lambda d: _linear()(d) + 0.5 * d.a * d.z)),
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
    given = scenario.selection if selection is None else selection
    gamma = float(given(rng) if callable(given) else given)
    full = scenario.table(rng.standard_normal((n, 3)), gamma, leak, rng)

    def population() -> pd.DataFrame:
        # A million evenly spread applicants leave far less error than a million random ones.
        fixed = np.random.default_rng(0)
        uniform = qmc.Sobol(3, bits=52, seed=fixed).random_base2(_POPULATION_BITS)
        return scenario.table(ndtri(uniform), gamma, leak, fixed)

    *covariates, shadow = full.columns[:3]
    return Simulation(
        data=full.assign(y=full["y"].where(full["approved"])),
        roles={
            "outcome": "y",
            "approved": "approved",
            "covariates": covariates,
            "shadow": [shadow],
        }
        | ({} if leak else {"identify": "shadow"}),
        outcomes=full["y"],
        selection=gamma,
        policies=scenario.policies,
        _population=population,
    )
