"""A made-up trial with two arms, in which dropout depends on the outcome."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_onesided._util.display import Displayed

ARMS = ("treated", "control")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Trial(Displayed):
    """A trial's table with the dropouts' outcomes hidden, and the truth behind it.

    Attributes
    ----------
    data
        The table as a statistician would have it.
    roles
        Its columns' roles, for `bo.OneSidedModel(trial.data, **trial.roles)`.
    outcomes
        Every row's outcome, the hidden ones too.
    selection
        Each arm's true γ.
    effect
        The true mean outcome of the treated, less that of the controls.
    """

    data: pd.DataFrame
    roles: Mapping[str, Any]
    outcomes: pd.Series
    selection: Mapping[str, float]
    effect: float

    def _display(self) -> tuple[str, dict[str, str]]:
        outcome = self.data[self.roles["outcome"]]
        return "Trial, simulated", {
            "rows": f"{len(outcome):,} subjects, {outcome.notna().sum():,} with an outcome",
            "true effect": f"{self.effect:g}",
            "true γ": ", ".join(f"{value:g} for {arm}" for arm, value in self.selection.items()),
        }


def simulate_trial(
    n: int = 1600,
    *,
    effect: float = 0.0,
    selection: tuple[float, float] = (0.8, -0.1),
    random_seed: int | np.random.Generator | None = None,
) -> Trial:
    """Make up a randomised trial in which about a third of the subjects drop out.

    The outcome is `improvement`, and `severity` and `age` are covariates. A `biomarker`, read from
    a stored sample after the trial, predicts the outcome and played no part in dropping out.

    Parameters
    ----------
    n
        The number of subjects, half of them in each `arm`: `"treated"` or `"control"`.
    effect
        What the treatment adds to the mean improvement.
    selection
        The true γ among the treated, and among the controls: how much one more unit of improvement
        raises the log odds of completing the trial.
    random_seed
        The same seed gives the same table.

    Returns
    -------
    Trial
        Its `data` and `roles` go to `bo.OneSidedModel`.

    Examples
    --------
    >>> trial = bo.datasets.simulate_trial(400, effect=0.3, random_seed=0)
    >>> trial.roles["selection_by"], trial.effect
    ('arm', 0.3)
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 2:
        raise ValueError(f"n must be a whole number of subjects, at least 2; got {n!r}.")
    if np.shape(selection) != (2,) or not np.isfinite([*selection, effect]).all():
        raise ValueError("selection must be two finite numbers, and effect one.")
    rng = np.random.default_rng(random_seed)
    treated = rng.permutation(n) < n // 2
    severity, age, marker, noise = rng.standard_normal((4, n))
    outcome = effect * treated - 0.4 * severity - 0.2 * age + 0.8 * marker + 0.9 * noise
    completed = rng.random(n) < expit(
        0.8 - 0.3 * severity + np.where(treated, *selection) * outcome
    )
    columns = {
        "arm": np.where(treated, *ARMS),
        "severity": (20 + 4 * severity).round(1),
        "age": (52 + 10 * age).round(),
        "biomarker": (5 + marker).round(3),
        "improvement": np.where(completed, outcome, np.nan),
    }
    return Trial(
        data=pd.DataFrame(columns),
        roles={
            "outcome": "improvement",
            "covariates": ["arm", "severity", "age"],
            "shadow": ["biomarker"],
            "identify": "shadow",
            "selection_by": "arm",
            "wording": "missing",
        },
        outcomes=pd.Series(outcome, name="improvement"),
        selection=dict(zip(ARMS, map(float, selection), strict=True)),
        effect=float(effect),
    )
