"""What the user believes before seeing the table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.display import tail_quantiles
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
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
        A `preliz.Mixture` joins several opinions, such as a sceptic's and an enthusiast's. With
        `selection_by=`, a mapping gives each group its own prior; the rest get the default.
    leak
        δ, the direct effect of one standard deviation of the shadow on the log odds of
        approval, given the same way. 0 is the shadow assumption.
    leaking_shadow
        The shadow that `leak` applies to. The default is the first.
    coefficient_scale
        The standard deviation of each standardised linear coefficient.
    smooth_scale
        The scale of the half-normal prior on the size of each smooth and pooled term.
    coefficients
        A mapping from a coefficient's name to a normal distribution, in the columns' own units.
        A name is as `az.summary(fit.idata)` shows it, such as `"outcome_coef[mean, age]"` or
        `"approval_coef[age]"`. A bare term, such as `"age"`, means the outcome's coefficient.
    extrapolation_scale
        How far outcomes may leave their trend where almost no loan was made: the SD of their log
        odds for each SD, among the loans, by which a rule's index lies beyond its edge. 0 trusts
        the trend.
    instrument_doubt
        τ, the SD of the gap between everybody's γ and that of the marginal cases, which is all
        that an instrument measures. The default is a quarter of the default prior's SD, so 0.5 for
        two levels. 0 says that one γ holds for everybody.

    Examples
    --------
    >>> import preliz as pz
    >>> bo.Priors(selection=pz.Normal(1, 0.5)).selection
    Normal(mu=1, sigma=0.5)
    >>> by_arm = bo.Priors(selection={"treated": pz.Normal(0.5, 0.5), "control": 0})
    """

    selection: Any = None
    leak: Any = 0
    leaking_shadow: Hashable | None = None
    coefficient_scale: float = 2.5
    smooth_scale: float = 0.5
    coefficients: Mapping[str, Any] = field(default_factory=dict, hash=False)
    extrapolation_scale: float = 0.2
    instrument_doubt: float | None = None

    def __post_init__(self) -> None:
        selection: Any = self.selection
        if isinstance(selection, Mapping):
            selection = {
                columns.as_python(group): _as_belief_or_number(prior)
                for group, prior in selection.items()
            }
        elif selection is not None:
            selection = _as_belief_or_number(selection)
        if not isinstance(self.coefficients, Mapping):
            raise TypeError("coefficients must map names to priors, as in {'age': Normal(0, 1)}.")
        named = {
            str(name): _as_normal_belief(name, prior) for name, prior in self.coefficients.items()
        }
        converted = {
            "selection": selection,
            "leak": _as_belief_or_number(self.leak),
            "coefficients": named,
        }
        for name, value in converted.items():
            object.__setattr__(self, name, value)
        for name in ("coefficient_scale", "smooth_scale"):
            if not 0 < getattr(self, name) < np.inf:
                raise ValueError(f"{name} must be positive; got {getattr(self, name)!r}.")
        if not 0 <= (scale := self.extrapolation_scale) < np.inf:
            raise ValueError(f"extrapolation_scale must be 0 or more; got {scale!r}.")
        if (doubt := self.instrument_doubt) is not None and not 0 <= doubt < np.inf:
            raise ValueError(f"instrument_doubt must be 0 or more; got {doubt!r}.")

    @classmethod
    def from_odds_ratio(
        cls,
        low: float,
        high: float,
        *,
        per: float = 1.0,
        prob: float = 0.9,
        favouring: Hashable | None = None,
        **others: Any,
    ) -> "Priors":
        """State a belief such as "one who would repay had 1 to 5 times the odds of approval".

        Parameters
        ----------
        low, high
            The odds ratio lies between these with probability `prob`, and its logarithm is normal.
        per
            The ratio compares two applicants with the same covariates whose outcomes differ by
            this much.
        prob
            The probability of the range.
        favouring
            The level of the outcome that those who decided preferred, such as 0 if 1 means default.
            For a number, give `"higher"` or `"lower"`. The default is the higher value.
        **others
            The remaining fields of `Priors`.

        Returns
        -------
        Priors

        Examples
        --------
        >>> bo.Priors.from_odds_ratio(1, 5).selection
        Normal(mu=0.805, sigma=0.489)
        >>> bo.Priors.from_odds_ratio(1, 5, favouring="good").selection
        Normal(mu=0.805, sigma=0.489) in favour of 'good'
        """
        if not (0 < low <= high < np.inf and per > 0):
            raise ValueError(f"Need 0 < low ≤ high and per > 0; got {low}, {high} and {per}.")
        mean, half_width = np.log(low * high) / 2, np.log(high / low) / 2
        belief = Belief.normal(mean / per, half_width / ndtri(tail_quantiles(prob)[1]) / per)
        if favouring is not None:
            level = columns.as_python(favouring)
            belief = Belief(f"{belief!r} in favour of {level!r}", belief.quantiles, level)
        return cls(selection=belief, **others)


def oriented_prior(prior: Any, table: Table) -> Belief:
    """Return a prior on γ with the sign that the table's coding of the outcome calls for."""
    belief = Belief.of(prior)
    if belief.favouring is None:
        return belief
    key, signs = table.reader.level(belief.favouring), {"higher": 1, "lower": -1}
    if table.levels:
        ends = {max(table.level_values): 1, min(table.level_values): -1}
        names = table.event_codes if table.roles.event is not None else ()
        for levels in (names, table.levels):
            signs |= {
                k: ends[s] for k, s in zip(levels, table.level_values, strict=False) if s in ends
            }
    if key not in signs:
        raise DataError(
            f"favouring={belief.favouring!r} must be the best or the worst outcome in column "
            f"{table.roles.outcome!r}. Use one of {columns.listing(list(signs)[::-1])}."
        )
    return belief.scaled(signs[key], belief.description)


def _as_belief_or_number(prior: Any) -> Belief | float:
    """Return a prior as a `Belief`, or as a bare number if it is fixed and favours no level."""
    belief = Belief.of(prior)
    return belief.quantiles[0] if belief.fixed and belief.favouring is None else belief


def _as_normal_belief(name: Any, prior: Any) -> Belief:
    """Return a coefficient's prior as a `Belief`, refusing any that is not normal."""
    belief = Belief.of(prior)
    if belief.fixed or not belief.description.startswith("Normal("):
        raise TypeError(
            f"The prior on coefficient {name!r} must be a normal distribution, such as "
            f"preliz.Normal(0, 1); got {belief!r}."
        )
    return belief
