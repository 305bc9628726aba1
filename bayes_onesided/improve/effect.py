"""The proxy correction on its own, for one decision and any two proxies."""

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import Checks
from bayes_onesided._util.display import Axes, Displayed, data_tree, intervals
from bayes_onesided._util.parallel import using_executor
from bayes_onesided.improve.data.named_columns import NamedColumns
from bayes_onesided.improve.fit import ImprovementFit
from bayes_onesided.improve.model import ImprovementModel
from bayes_onesided.improve.settings import GivenProxies, Names


@dataclass(frozen=True, eq=False, repr=False)
class ProxyEffect(Displayed):
    """The mean outcome if everyone were given each action. NaN where it is not identified."""

    _fit: ImprovementFit

    @cached_property
    def idata(self) -> xr.DataTree:
        """Draws of `outcome` by action, its `effect` against the first action, and `q` by x."""
        return data_tree(posterior=self._draws(), constant_data=self._fit._constants()).copy(
            deep=True
        )

    def _draws(self) -> xr.Dataset:
        draws = self._fit._posterior.isel(time=0, drop=True)
        outcome = draws["average_q"]
        effect = outcome - outcome.isel(action=0, drop=True)
        return xr.Dataset({"outcome": outcome, "effect": effect, "q": draws["q"]})

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each action's outcome and effect, beside the unadjusted figure, `naive`.

        Parameters
        ----------
        prob
            The mass of each interval.

        Returns
        -------
        pandas.DataFrame
        """
        naive = self._fit._values.baselines()["naive"][0].coefficients.average_q[0]
        outcome, effect = (intervals(self._draws()[v], prob) for v in ("outcome", "effect"))
        tables = {
            "outcome": outcome.assign(naive=naive),
            "effect": effect.assign(naive=naive - naive[0]).iloc[1:],
        }
        return pd.concat(tables, names=["quantity"])

    def diagnose(self) -> pd.DataFrame:
        """Return each check, with its `figure`, `verdict` and `advice`.

        Returns
        -------
        pandas.DataFrame
        """
        return Checks(self._fit.diagnose().droplevel("time"))

    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the mean outcome under each action.

        Parameters
        ----------
        prob
            The mass of each interval.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from bayes_onesided.plots.forest import forest

        xlabel = f"mean {self._fit._problem.reward} if all got the action"
        return forest(self._draws()["outcome"], row="action", xlabel=xlabel, prob=prob, ax=ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        return f"Proxy-corrected {self._fit._problem.reward}, with 90% intervals", self.summary()


def proxy_effect(
    data: Any,
    *,
    outcome: Hashable,
    action: Hashable,
    z: Names,
    w: Names,
    x: Names = (),
    solver: str = "game",
    n_states: int | None = None,
    features: Any = None,
    weights: Hashable | None = None,
    draws: int = 1000,
    random_seed: Any = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> ProxyEffect:
    """Estimate E[outcome | do(action), x] despite a hidden confounder, from two proxies for it.

    Parameters
    ----------
    data
        A table with a row for each decision.
    outcome, action
        The columns of the outcome, and of the discrete action.
    z, w
        The proxies. Given the confounder and `x`, the columns `w` must be independent of the action
        and of `z`, and `z` must say nothing more of the outcome.
    x
        Observed covariates.
    solver
        `"game"`, `"generative"` or `"two_stage"`.
    n_states
        The number of the confounder's values, or one more than its dimension if all is linear. The
        default is as many as the proxies clearly show.
    features, weights
        As for `ImprovementModel`.
    draws, random_seed, progressbar, executor
        As for `ImprovementModel.fit`.

    Returns
    -------
    ProxyEffect
        Its `summary`, `diagnose` and `plot` show the outcome under each action.

    Examples
    --------
    >>> later = visits.assign(last=visits["reading"].shift()).query("time == 1")
    >>> roles = {"outcome": "reward", "action": "action", "z": "last", "w": "reading"}
    >>> effect = bo.improve.proxy_effect(later, **roles, draws=100, random_seed=0)
    >>> table, checks, ax = effect.summary(), effect.diagnose(), effect.plot()
    """
    with using_executor(executor):
        table = NamedColumns(data)
        outcome, x = table.name(outcome, "outcome"), table.names(x, "x")
        model = ImprovementModel(
            table.frame,
            action=action,
            reward=outcome,
            observed=x,
            setting=GivenProxies(z, w, n_states, solver),
            weights=weights,
            features=features,
        )
        return ProxyEffect(model.fit(draws=draws, random_seed=random_seed, progressbar=progressbar))
