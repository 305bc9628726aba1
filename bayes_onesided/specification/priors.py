"""What the user believes before seeing the table."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.display import tails
from bayes_onesided.specification.beliefs import Belief


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The priors of a `OneSidedModel`. Derive variants with `dataclasses.replace`.

    Parameters
    ----------
    selection
        γ, the change in the log odds of approval for one unit of the outcome. A number fixes
        it, and 0 means missing at random. A distribution is a PreliZ one or a `pm.X.dist(...)`.
        The default is Normal(0, 2) for two levels, else Normal(0, 1) per standard deviation.
    leak
        δ, the direct effect of one standard deviation of the shadow on the log odds of
        approval, given the same way. 0 is the shadow assumption.
    leaking_shadow
        The shadow that `leak` applies to. The default is the first.
    coefficient_scale
        The standard deviation of each standardised linear coefficient.
    smooth_scale
        The scale of the half-normal prior on the size of each smooth and pooled term.
    """

    selection: Any = None
    leak: Any = 0
    leaking_shadow: Hashable | None = None
    coefficient_scale: float = 2.5
    smooth_scale: float = 0.5

    def __post_init__(self) -> None:
        for name in ("selection", "leak"):
            given = getattr(self, name)
            if given is not None or name == "leak":
                belief = Belief.of(given)
                object.__setattr__(self, name, belief.quantiles[0] if belief.fixed else belief)
        for name in ("coefficient_scale", "smooth_scale"):
            if not 0 < getattr(self, name) < np.inf:
                raise ValueError(f"{name} must be positive; got {getattr(self, name)!r}.")

    @classmethod
    def from_odds_ratio(
        cls, low: float, high: float, *, per: float = 1.0, prob: float = 0.9, **others: Any
    ) -> "Priors":
        """State a belief such as "one who would repay had 1 to 5 times the odds of approval".

        The odds ratio compares two applicants with the same covariates whose outcomes differ
        by `per`. It lies between `low` and `high` with probability `prob`, and its logarithm is
        normal. `others` are the remaining fields.
        """
        if not (0 < low <= high < np.inf and per > 0):
            raise ValueError(f"Need 0 < low ≤ high and per > 0; got {low}, {high} and {per}.")
        mean, half = np.log(low * high) / 2, np.log(high / low) / 2
        return cls(
            selection=Belief.normal(mean / per, half / ndtri(tails(prob)[1]) / per), **others
        )
