"""A policy learned on half the episodes, and the step that the other half supports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Displayed,
    data_tree,
    format_figure,
    intervals,
)
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.estimators.checks import MIN_EFFECTIVE_ROWS, MIN_ROWS, mean_weight_check
from bayes_onesided.improve.estimators.regression import Basis
from bayes_onesided.improve.posterior import map_weight_draws
from bayes_onesided.improve.problem import Problem
from bayes_onesided.improve.stepping import (
    DEFER,
    STEP_GRID,
    Judge,
    Policy,
    curvature,
    largest_probable_step,
    safe_step,
)
from bayes_onesided.improve.values import extrapolation_factors

# This leaves about 30 episodes in each half, which is the least effective sample size.
_MIN_EPISODES = 60


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Displayed):
    """At each decision, consult the policy with probability `step`; otherwise change nothing.

    `probability` is the posterior probability that this raises the total reward; from the bound
    it is a lower limit. A `step` of 0 means that nothing is recommended, and `reason` says why.
    In `idata`, `posterior` holds `slope`, the gain's slope at step 0, and `gain` per episode by
    `step`; from the bound, `gain` is the least that the slope guarantees.
    """

    step: float
    probability: float
    reason: str
    idata: xr.DataTree
    _gain: xr.DataArray  # `idata` holds a copy, which the user may edit
    _problem: Problem
    _policy: Policy
    _overridden_share: float  # of the decisions, if the policy were always consulted
    _method: str
    _note: str

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return one row: the step, its gain per episode, and the share of decisions changed.

        Parameters
        ----------
        prob
            The mass of each interval.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> gain = logged.improve().summary()["gain"]
        """
        gain = intervals(self._gain.sel(step=self.step), prob).iloc[0]
        row = {
            "step": self.step,
            "gain": gain["mean"],
            "lower": gain["lower"],
            "upper": gain["upper"],
            "p_improvement": self.probability,
            "share_overridden": self.step * self._overridden_share,
        }
        return pd.DataFrame([row], index=pd.Index([self._method], name="method"))

    def rules(self) -> pd.DataFrame:
        """Return the policy's `action`, and the `share` of each step's episodes that get it.

        A missing action defers, and `follow` is the probability with which to follow the row.
        Unless observations form a table, a row describes all that get one action, by each
        continuous column's range and each discrete column's commonest level.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> list(logged.improve().rules())
        ['action', 'share', 'follow']
        """
        problem, log, tables = self._problem, self._problem.log, []
        for t, time in enumerate(log.times):
            view, counts = log.observations(t), log.counts[log.steps[t].episode]
            choice = self._policy(t, view)
            if problem.recipe.is_table(view):
                rows, group = view.distinct()
                labels = view[rows].labels()
            else:
                _, rows, group = np.unique(choice, return_index=True, return_inverse=True)
                members = Basis.table(group, len(rows)).groups.values()
                labels = [view[member_rows].outline(counts[member_rows]) for member_rows in members]
            index = pd.MultiIndex.from_product([[time], labels], names=["time", "observation"])
            rules = {
                "action": self._action_labels(choice[rows]),
                "share": np.bincount(group, counts) / counts.sum(),
                "follow": self.step * (choice[rows] != DEFER),
            }
            tables.append(pd.DataFrame(rules, index=index))
        return pd.concat(tables)

    def recommend(self, data: Any, *, mixed: bool = False, random_seed: Any = None) -> pd.Series:
        """Return the policy's action for each row, or a missing value where it defers.

        The evidence covers following this with probability `step`; `mixed=True` tosses that
        coin for you. With a step of 0, every row defers.

        Parameters
        ----------
        data
            A table with the time and the observed columns.
        mixed
            Whether to defer at random, so that the policy is followed with probability `step`.
        random_seed
            Sets that coin.

        Returns
        -------
        pandas.Series

        Examples
        --------
        >>> actions = logged.improve().recommend(visits, mixed=True, random_seed=0)
        """
        frame = columns.as_frame(data)
        choice = np.full(len(frame), DEFER)
        for t, rows, view in self._problem.by_step(frame):
            choice[rows] = self._policy(t, view)
        follow_probability = self.step if mixed else float(self.step > 0)
        choice[np.random.default_rng(random_seed).random(len(frame)) >= follow_probability] = DEFER
        return pd.Series(
            self._action_labels(choice), index=frame.index, name=self._problem.log.action.name
        )

    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the gain against the step, and mark the step that is recommended.

        Parameters
        ----------
        prob
            The mass of each interval.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = logged.improve().plot()
        """
        from bayes_onesided.plots.improve import gain_by_step

        kind = "gain" if self._method == "walk" else "guaranteed gain"
        ylabel = f"{kind} in {self._problem.reward} per episode"
        return gain_by_step(self._gain, chosen=self.step, ylabel=ylabel, prob=prob, ax=ax)

    def _action_labels(self, choice: Ints) -> Any:
        """Return the actions as the user wrote them, and a missing value for deferral."""
        return pd.array(list(self._problem.log.action.levels)).take(choice, allow_fill=True)

    def _display(self) -> tuple[str, Mapping[str, str]]:
        if not self.step:
            return "No change is recommended", {"why": self.reason, "method": self._note}
        row, least = self.summary().iloc[0], "" if self._method == "walk" else "at least "
        return f"Consult the policy with probability {self.step:.3g}", {
            "gain per episode": f"{least}{format_figure(row['gain'])} "
            f"(90%: {format_figure(row['lower'])} to {format_figure(row['upper'])})",
            "P(improvement)": f"{least}{self.probability:.3f}",
            "decisions changed": f"{row['share_overridden']:.2%}",
            "method": self._note,
        }


def improve(
    problem: Problem,
    *,
    probability: float,
    method: str,
    reward_range: tuple[float, float] | None,
    draws: int,
    rng: np.random.Generator,
    label: str | None,
) -> Improvement:
    """Learn a policy on one half of the episodes, and choose its step on the other."""
    log = problem.log
    if log.counts.sum() < _MIN_EPISODES:
        raise DataError(
            f"The log has {log.counts.sum()} episodes, too few to learn a policy on one half and "
            f"judge it on the other. Log at least {_MIN_EPISODES}."
        )
    low, high = _reward_range(log, problem.reward, reward_range)
    first_half, second_half = log.split(0.5, rng)
    training = problem.values(first_half, rng)
    held_out = problem.judging_values(second_half, rng)
    policy = Policy(training.estimate, held_out.estimate)
    judge = Judge(held_out, policy, walk=method == "walk")
    batches = map_weight_draws(judge, held_out.log, draws, rng, label=label)
    slope, gain = map(np.concatenate, zip(*batches, strict=True))
    if held_out.rough is not None:
        slope_change, gain_change = judge.change_from(held_out.rough)
        factors = extrapolation_factors(draws, rng)
        slope, gain = slope + factors * slope_change, gain + factors[:, None] * gain_change

    if method == "walk":
        steps = judge.steps
        step, note = largest_probable_step(steps, gain, probability), _describe_walk(judge)
    else:
        curvature_bound = curvature(high - low, len(log.steps))
        step = safe_step(
            float(np.quantile(slope, 1 - probability, method="lower")), curvature_bound
        )
        steps = _steps_around(step or safe_step(float(np.median(np.abs(slope))), curvature_bound))
        gain = slope[:, None] * steps - curvature_bound * steps**2
        source = "as logged" if reward_range is None else "as given"
        note = (
            f"the bound, for rewards from {format_figure(low)} to {format_figure(high)} ({source})"
        )
    reason = _reason_to_decline(judge, policy)
    if not (reason or np.isfinite(gain[:, :2]).all()):
        reason = (
            "The held-out episodes are too few to value even the smallest step. Log more, or use "
            "fewer columns or shorter episodes."
        )
    if not (reason or step):
        gain_probability = (gain[:, 1] > 0).mean() if method == "walk" else (slope > 0).mean()
        reason = (
            f"On the held-out half, a small step gains with probability {gain_probability:.2f}, "
            f"short of {probability:g}. More episodes may settle it."
        )
    step = 0.0 if reason else step
    gain[:, 0] = 0  # Changing nothing gains nothing, even where no other step has a value.
    posterior = xr.Dataset(
        {"slope": (SAMPLE_DIMS, slope[None]), "gain": ((*SAMPLE_DIMS, "step"), gain[None])},
        coords={"step": steps},
    )
    all_steps, consulted, agreed = judge.step_counts()
    return Improvement(
        step=step,
        probability=float((posterior["gain"].sel(step=step) > 0).mean()),
        reason=reason,
        idata=data_tree(posterior=posterior).copy(deep=True),
        _gain=posterior["gain"],
        _problem=problem,
        _policy=policy,
        _overridden_share=(consulted - agreed) / all_steps,
        _method=method,
        _note=f"{note}, judged on {held_out.log.counts.sum():,} held-out episodes",
    )


def _describe_walk(judge: Judge) -> str:
    note = f"a walk in steps of {judge.steps[1]:g}"
    if (furthest := judge.steps[judge.supported].max(initial=0)) < 1:
        note += f" (past {furthest:g} the weights rest on too few episodes)"
    return note


def _reason_to_decline(judge: Judge, policy: Policy) -> str:
    """Return why no step can be trusted, whatever the posterior shows, or "" if one can be."""
    _, consulted, agreed = judge.step_counts()
    if not consulted:
        pairs = zip(policy.training, policy.held_out, strict=True)
        if any(all(np.isfinite(s.coefficients.q).any() for s in pair) for pair in pairs):
            reason = "No identified action beat the incumbent on the half used for learning."
            return f"{reason} {judge.values.overlap.check.advice}".strip()
        return "No step is identified in both halves of the episodes: see diagnose()."
    if consulted - agreed < MIN_ROWS:
        return (
            f"The policy would change {consulted - agreed:.0f} held-out decisions, too few to "
            "judge: the incumbent already does much the same."
        )
    if moments := judge.weight_moments():
        if (check := mean_weight_check(moments)).verdict == "fail":
            return check.advice
        agreed = sum(action_moments.effective_size for action_moments in moments.values())
    if agreed < MIN_EFFECTIVE_ROWS:
        return (
            f"The incumbent took the policy's action in {agreed:.0f} effective held-out steps, "
            f"and it takes {MIN_EFFECTIVE_ROWS} to judge it."
        )
    return ""


def _steps_around(step: float) -> Floats:
    """Return steps up to twice `step`, itself among them."""
    return np.unique(np.minimum(1, (step or 0.5) * 2 * STEP_GRID))


def _reward_range(log: Log, name: Any, stated: tuple[float, float] | None) -> tuple[float, float]:
    """Return the least and greatest reward of one step: as stated if that covers the log's."""
    rewards = [step.reward for step in log.steps]
    if len(rewards[-1]) < len(rewards[0]):
        rewards.append(np.zeros(1))  # what an episode earns once it has ended
    low, high = min(float(r.min()) for r in rewards), max(float(r.max()) for r in rewards)
    if stated is None:
        return low, high
    if np.shape(stated) != (2,) or not (
        np.isfinite(stated).all() and stated[0] <= low <= high <= stated[1]
    ):
        raise DataError(
            f"reward_range must be a pair (least, most) that covers column {name!r}, where one "
            f"step earns from {low:g} to {high:g}; got {stated!r}."
        )
    return stated
