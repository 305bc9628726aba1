"""The model that users build from a table of logged decisions, and then fit."""

from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

from bayes_onesided._util.checks import warn
from bayes_onesided._util.display import Displayed
from bayes_onesided._util.parallel import using_executor
from bayes_onesided.data import columns
from bayes_onesided.improve.data.log import read_log
from bayes_onesided.improve.data.named_columns import NamedColumns
from bayes_onesided.improve.estimators.features import FeatureRecipe
from bayes_onesided.improve.fit import ImprovementFit, fit
from bayes_onesided.improve.posterior import pymc_model
from bayes_onesided.improve.problem import Problem
from bayes_onesided.improve.settings import GreyBox, Names, Setting


class ImprovementModel(Displayed):
    """Logged decisions of an incumbent who saw other things than the learner will.

    Labels are read as in `OneSidedModel`. A warning names any wild value: one that is parted from
    the rest by ten times their range or, if it looks like a code such as 9999, by that range. In an
    observation it is held at the nearest ordinary value, and in a reward it is used as it stands.
    A code near the ordinary values, such as −1 for an age, is not noticed.

    Parameters
    ----------
    data
        A pandas or Polars table with a row for each logged step. Wherever a column is named, a
        Series, matched by its index, or an array in the table's order may stand instead.
    action, reward
        The discrete action that was taken, and what that one step earned.
    observed
        The columns that the learner will see when it acts. There may be none.
    setting
        What is known of the incumbent: `WhiteBox`, `GreyBox`, `ObservationProxies` or
        `ActionProxies`.
    episode, time
        Each row's episode, and its step's number. Left out, each row is an episode. An episode
        that is shorter than others counts as ended, and earns nothing afterwards.
    weights
        A column that counts repeats of each episode.
    features
        "table", "linear", "spline", "learned" or a scikit-learn transformer. Text, categories and
        numbers with at most ten values are discrete. By default they form a table of up to 2,000
        cells if the log can fill it, and are otherwise additive. Continuous columns get splines
        or, if rows are few, those that bend most do. Products of two or three columns are added
        where a score test finds them. What the incumbent read also gets cross-fitted boosted trees
        where they help, and "learned" extends these to the observation and the proxies.

    Examples
    --------
    >>> setting = bo.improve.GreyBox("propensity")
    >>> steps = {"action": "action", "reward": "reward", "episode": "episode", "time": "time"}
    >>> clinic = bo.improve.ImprovementModel(visits, **steps, observed="reading", setting=setting)
    """

    def __init__(
        self,
        data: Any,
        *,
        action: Hashable,
        reward: Hashable,
        observed: Names,
        setting: Setting,
        episode: Hashable | None = None,
        time: Hashable | None = None,
        weights: Hashable | None = None,
        features: Any = None,
    ) -> None:
        if not isinstance(setting, Setting):
            raise TypeError(
                "setting must be a WhiteBox, GreyBox, ObservationProxies or ActionProxies, such "
                f"as GreyBox(propensity='p'); got {setting!r}."
            )
        table = NamedColumns(data)
        seen, setting = table.names(observed, "observed"), setting._named(table)
        action, reward = table.name(action, "action"), table.name(reward, "reward")
        episode, time = table.name(episode, "episode"), table.name(time, "time")
        weights = table.name(weights, "weights")
        log = read_log(
            table.frame,
            action=action,
            reward=reward,
            observed=seen,
            others=setting._columns(),
            propensity=setting.propensity if isinstance(setting, GreyBox) else None,
            episode=episode,
            time=time,
            weights=weights,
        )
        recipe = FeatureRecipe.of(features, int(log.counts.sum()), log.n_actions)
        self._problem = Problem(log, setting, recipe, reward, time)
        warn(log.doubts)

    @cached_property
    def pymc_model(self) -> Any:
        """For discrete columns, the Dirichlet-multinomial model of the distinct episodes."""
        if not self._problem.log.tabular:
            raise AttributeError(
                "Only a log of discrete columns has a PyMC model. This one has a continuous "
                "column, so its posterior is the Bayesian bootstrap."
            )
        return pymc_model(self._problem.log)

    def fit(
        self,
        *,
        draws: int = 1000,
        random_seed: Any = None,
        progressbar: bool = True,
        executor: Executor | None = None,
    ) -> ImprovementFit:
        """Draw weights on whole episodes, and recompute Q under each. Draws are independent.

        Parameters
        ----------
        draws
            The number of draws, at least 20.
        random_seed
            A number or a NumPy Generator, for a result that can be repeated.
        progressbar
            Whether to show the progress of long work.
        executor
            Runs batches of draws. The default is a thread for each core.

        Returns
        -------
        ImprovementFit

        Examples
        --------
        >>> logged = clinic.fit(draws=200, random_seed=0)
        """
        with using_executor(executor):
            return fit(
                self._problem,
                draws=draws,
                random_seed=random_seed,
                progressbar=progressbar,
            )

    def _display(self) -> tuple[str, Mapping[str, str]]:
        problem, log = self._problem, self._problem.log
        seen = columns.listing(list(log.observed))
        return "ImprovementModel", {
            "episodes": f"{log.counts.sum():,} ({len(log.counts):,} distinct)",
            "longest episode": f"{len(log.steps)} step{'s' * (len(log.steps) > 1)}",
            "action": f"{log.action.name!r}: {columns.listing(list(log.action.levels))}",
            "reward": repr(problem.reward),
            "learner sees": seen or "nothing",
            "features": problem.recipe.describe(log.observations(0)),
            "setting": repr(problem.setting),
            "posterior": "Dirichlet-multinomial" if log.tabular else "Bayesian bootstrap",
        }
