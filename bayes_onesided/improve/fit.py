"""The posterior of Q, V and the advantage in the learner's observation space."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import Checks, Doubt, warn
from bayes_onesided._util.display import SAMPLE_DIMS, Axes, Displayed, data_tree, intervals
from bayes_onesided._util.parallel import using_executor
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.improve.improvement import Improvement, improve
from bayes_onesided.improve.posterior import map_weight_draws
from bayes_onesided.improve.problem import Problem
from bayes_onesided.improve.values import ValueFunctions, Values, extrapolation_factors

# With fewer draws, no draw lies in a 5% tail.
_MIN_DRAWS = 20
# This many entries in all draws of Q take 1.6 GB.
_MAX_Q_ENTRIES = 200_000_000
_Q_DIMS = ("time", "observation", "action")


@dataclass(frozen=True, eq=False, repr=False)
class ImprovementFit(Displayed):
    """What each action is worth, given only what the learner sees.

    `q` is the reward from a step onwards if the action is forced once and the incumbent then
    carries on; `v` is the same with nothing forced; `advantage` is `q − v`. Entries that are not
    identified are NaN.
    """

    _problem: Problem
    _values: Values
    _value_functions: list[ValueFunctions]
    _seed: int

    @cached_property
    def idata(self) -> xr.DataTree:
        """Draws by time, observation and action, and `average_q` and `average_advantage`.

        `constant_data` holds each observation's columns. Continuous observations are those
        logged, evenly thinned if they are many; `predict` takes any rows.
        """
        return data_tree(posterior=self._posterior, constant_data=self._constants()).copy(deep=True)

    @cached_property
    def _posterior(self) -> xr.Dataset:
        """The draws behind every answer. `idata` is a copy, which the user may edit."""
        return self._labelled_draws(self._value_functions)

    def _constants(self) -> xr.Dataset:
        """Return each observation's columns, under names that the tree of draws can hold."""
        constants = {
            str(name).replace("/", "_") + "_" * (name in _Q_DIMS): ("observation", np.array([*x]))
            for name, x in self._problem.observations.frame().items()
        }
        return xr.Dataset(constants, coords={"observation": self._posterior["observation"]})

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each time, observation and action: Q, V and the advantage.

        Parameters
        ----------
        prob
            The mass of each interval.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> promising = logged.summary().query("p_positive > 0.95")
        """
        posterior = self._posterior
        advantage = posterior["advantage"]
        table = intervals(advantage, prob).rename(columns={"mean": "advantage"})
        q, v = xr.broadcast(posterior["q"], posterior["v"])
        table.insert(0, "q", q.mean(SAMPLE_DIMS).to_numpy().ravel())
        table.insert(1, "v", v.mean(SAMPLE_DIMS).to_numpy().ravel())
        positive = (advantage > 0).where(advantage.notnull()).mean(SAMPLE_DIMS)
        return table.assign(p_positive=positive.to_numpy().ravel())

    def as_printed(self) -> pd.DataFrame:
        """Return point estimates of Q: `naive`, as `printed` in the paper, and `corrected`.

        `printed_advantage` follows the paper's equation 4, which subtracts V twice.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> compared = logged.as_printed()[["naive", "corrected"]]
        """
        estimates = self._values.baselines() | {"corrected": self._values.estimate}
        labelled = {
            name: self._labelled_draws(estimate).isel(chain=0, draw=0)
            for name, estimate in estimates.items()
        }
        table = {name: estimate["q"] for name, estimate in labelled.items()} | {
            "printed_advantage": labelled["printed"]["advantage"] - labelled["printed"]["v"],
            "advantage": labelled["corrected"]["advantage"],
        }
        return xr.Dataset(table).to_dataframe(list(_Q_DIMS))

    def predict(self, data: Any) -> xr.DataTree:
        """Return draws of `q`, `v` and `advantage` for rows with the time and observed columns.

        Parameters
        ----------
        data
            A table of the rows to predict.

        Returns
        -------
        xarray.DataTree
            Its `posterior` holds the draws, by row and action.

        Examples
        --------
        >>> logged.predict(visits.head(3))["posterior"].sizes["row"]
        3
        """
        frame = columns.as_frame(data)
        shape = (self._n_draws, len(frame), self._problem.log.n_actions)
        _require_memory(*shape, remedy="Predict fewer rows at a time")
        q, v = np.empty(shape), np.empty(shape[:2])
        for t, rows, view in self._problem.by_step(frame):
            q[:, rows], v[:, rows] = self._value_functions[t](view)
        posterior = xr.Dataset(
            {
                "q": ((*SAMPLE_DIMS, "row", "action"), q[None]),
                "v": ((*SAMPLE_DIMS, "row"), v[None]),
            },
            coords={
                "row": frame.index.to_numpy(copy=True),
                "action": self._problem.coords()["action"],
            },
        )
        return data_tree(posterior=posterior.assign(advantage=posterior["q"] - posterior["v"]))

    def diagnose(self) -> pd.DataFrame:
        """Return each check at each step, with its `figure`, `verdict` and `advice`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> verdicts = logged.diagnose()["verdict"]
        """
        assumptions = self._problem.setting._untestable_assumptions.items()
        rows: list[tuple] = [
            (c.measure, time, c.figure, c.verdict, c.advice) for time, c in self._values.checks
        ]
        overlap = self._problem.overlap.check
        rows.append((overlap.measure, "all", overlap.figure, overlap.verdict, overlap.advice))
        rows += [(name, "all", np.nan, "untestable", advice) for name, advice in assumptions]
        table = pd.DataFrame(rows, columns=["check", "time", "figure", "verdict", "advice"])
        return Checks(table.set_index(["check", "time"]))

    def improve(
        self,
        *,
        probability: float = 0.95,
        method: str | None = None,
        reward_range: tuple[float, float] | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
        executor: Executor | None = None,
    ) -> Improvement:
        """Learn a policy on half the episodes, and find a step that gains with `probability`.

        Parameters
        ----------
        probability
            How sure the gain must be, from 0.5 to just under 1.
        method
            `"walk"`, the default for white and grey boxes, values each mixture by importance
            weighting, and is doubly robust for a white box. `"bound"` suits every setting, but
            takes far smaller steps.
        reward_range
            The least and the most that one step can earn, for the bound. The default is as logged.
        random_seed
            Splits the episodes. The default is the fit's own seed.
        progressbar
            Whether to show the progress of long work.
        executor
            Runs batches of draws. The default is a thread for each core.

        Returns
        -------
        Improvement
            The policy, and how often to consult it.

        Examples
        --------
        >>> better = logged.improve(probability=0.9)
        """
        with using_executor(executor):
            if not 0.5 <= probability < 1:
                raise ValueError(
                    f"probability must be at least 0.5 and below 1; got {probability!r}."
                )
            methods = ["walk", "bound"] if self._problem.setting._has_propensities else ["bound"]
            if method is not None and method not in methods:
                raise ValueError(
                    f"In this setting, method must be {' or '.join(map(repr, methods))}; got "
                    f"{method!r}. The walk needs a white or grey box."
                )
            return improve(
                self._problem,
                probability=probability,
                method=method or methods[0],
                reward_range=reward_range,
                draws=max(self._n_draws, min(100_000, round(10 / (1 - probability)))),
                rng=np.random.default_rng(self._seed if random_seed is None else random_seed),
                label="Judging the policy" if progressbar else None,
            )

    def plot(self, *, time: int | None = None, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each action's advantage, at one `time` or at all that fit.

        A small table gets intervals, and one continuous column gets curves. Anything larger is
        averaged over observations.

        Parameters
        ----------
        time
            The step to show.
        prob
            The mass of each interval.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = logged.plot(time=0)
        """
        from bayes_onesided.plots.improve import advantages

        posterior, seen = self._posterior, self._problem.observations
        if time is not None:
            if time not in (times := self._problem.log.times):
                raise ValueError(f"time must be from {times[0]} to {times[-1]}; got {time!r}.")
            posterior = posterior.sel(time=[time])
        as_curves = len(seen.variables) == 1 and not seen.discrete
        along = seen.frame().iloc[:, 0] if as_curves else None
        label = f"advantage over the incumbent, in {self._problem.reward}"
        return advantages(posterior, along=along, label=label, prob=prob, ax=ax)

    @property
    def _n_draws(self) -> int:
        return len(self._value_functions[0].coefficients.v)

    def _labelled_draws(self, value_functions: list[ValueFunctions]) -> xr.Dataset:
        """Return labelled draws of Q, V and the advantage at the logged observations."""
        seen = self._problem.observations
        q, v = zip(*(step_values(seen) for step_values in value_functions), strict=True)
        average_q, average_v = zip(*(s.coefficients[2:] for s in value_functions), strict=True)

        def labelled(steps: tuple, *dims: str) -> xr.DataArray:
            return xr.DataArray(np.stack(steps, axis=1)[None], dims=(*SAMPLE_DIMS, "time", *dims))

        draws = xr.Dataset(
            {
                "q": labelled(q, "observation", "action"),
                "v": labelled(v, "observation"),
                "average_q": labelled(average_q, "action"),
            },
            coords={"observation": seen.labels(), **self._problem.coords()},
        )
        return draws.assign(
            advantage=draws["q"] - draws["v"],
            average_advantage=draws["average_q"] - labelled(average_v),
        )

    def _display(self) -> tuple[str, Mapping[str, str]]:
        identified, checks = self._posterior["q"][0, 0].notnull(), self.diagnose()
        verdicts = {
            verdict: ", ".join(rows.index.unique("check"))
            for verdict, rows in checks.groupby("verdict")
            if verdict != "ok"
        }
        return "ImprovementFit", {
            "setting": repr(self._problem.setting),
            "draws": f"{self._n_draws:,}, weighting {self._values.log.counts.sum():,} episodes",
            "identified": f"{int(identified.sum()):,} of {identified.size:,} entries of Q",
            **{str(verdict): names for verdict, names in verdicts.items()},
        }


def fit(problem: Problem, *, draws: int, random_seed: Any, progressbar: bool) -> ImprovementFit:
    """Draw from the posterior, and warn once about each kind of check that does not pass."""
    if not isinstance(draws, int | np.integer) or draws < _MIN_DRAWS:
        raise ValueError(f"draws must be a whole number, at least {_MIN_DRAWS}; got {draws!r}.")
    log, rng = problem.log, np.random.default_rng(random_seed)
    seen = problem.observations
    cells = max(len(seen), seen.cells if problem.recipe.forms_strata(seen) else 0)
    _require_memory(draws, cells * len(log.steps), log.n_actions, remedy="Use features='linear'")
    values = problem.values(log, rng)
    label = "Drawing" if progressbar else None
    batches = map_weight_draws(values.coefficients, values.log, draws, rng, label=label)
    value_functions = values.value_functions(batches)
    if values.rough is not None:
        value_functions = values.extrapolated(value_functions, extrapolation_factors(draws, rng))
    failed_checks = {
        c.measure: (time, c) for time, c in reversed(values.checks) if c.verdict != "ok"
    }
    if problem.overlap.ruled_out.any() and problem.overlap.check.advice:
        failed_checks.pop("mean weight", None)  # It has the same cause.
    prefix = "At step {}: " if len(log.steps) > 1 else ""
    advice = [prefix.format(time) + c.advice for time, c in reversed(failed_checks.values())]
    warn(Doubt(message) for message in [problem.overlap.check.advice, *advice] if message)
    return ImprovementFit(problem, values, value_functions, int(rng.integers(2**63)))


def _require_memory(draws: int, rows: int, actions: int, *, remedy: str) -> None:
    """Refuse a request whose draws of Q would take too much memory."""
    if draws * rows * actions > _MAX_Q_ENTRIES:
        raise DataError(
            f"{draws:,} draws for {rows:,} observations and {actions} actions pass the limit of "
            f"{_MAX_Q_ENTRIES:,} numbers. {remedy}, or take fewer draws."
        )
