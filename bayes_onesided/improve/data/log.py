"""The log, checked: its distinct episodes, how often each occurred, and their steps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.data import columns
from bayes_onesided.data.reader import READER
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.views import View, ViewVariable, distinct
from bayes_onesided.improve.data.wild import reward_doubts

# Each action at each step has regressions of its own, so both numbers are limited.
MAX_ACTIONS = 100
MAX_STEPS = 500
# Learned features are cross-fitted over this many folds of episodes.
FOLDS = 3


@dataclass(frozen=True, eq=False)
class LoggedStep:
    """What happened at one time step, with a row for each running episode, in order of episode.

    `episode` is a position in `Log.counts`, and `action` a position among the action's levels.
    `returns` is the total reward from this step onwards. `propensity` is the logged action's
    probability, or 1 if none was logged. `seen` holds the learner's columns and the setting's.
    """

    episode: Ints
    action: Ints
    reward: Floats
    returns: Floats
    propensity: Floats
    seen: View

    def __getitem__(self, rows: Ints | Bools) -> "LoggedStep":
        return LoggedStep(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Log:
    """The distinct episodes, sorted by their content so that the table's order cannot matter.

    `counts` is how often each episode occurred, and `times` is the user's number for each step.
    `observed` names the learner's columns. `doubts` are about how the table was read.
    `fold` is each episode's fold for cross-fitting, which it keeps when the log is split.
    """

    counts: Ints
    steps: tuple[LoggedStep, ...]
    times: Ints
    action: ViewVariable
    observed: tuple[Hashable, ...]
    doubts: tuple[Doubt, ...]
    fold: Ints

    @property
    def n_actions(self) -> int:
        return len(self.action.levels)

    @property
    def tabular(self) -> bool:
        """Whether every column that was seen is discrete."""
        return self.steps[0].seen.discrete

    def observations(self, t: int) -> View:
        """Return what the learner saw at step `t`."""
        return self.steps[t].seen.only(self.observed)

    def previous(self, t: int) -> LoggedStep:
        """Return the step before `t`, for the episodes still running at `t`."""
        before = self.steps[t - 1]
        return before[np.searchsorted(before.episode, self.steps[t].episode)]

    def next_actions(self, t: int) -> Ints:
        """Return the action after step `t`, or `n_actions` where the episode ended."""
        actions = np.full(len(self.counts), self.n_actions)
        actions[self.steps[t + 1].episode] = self.steps[t + 1].action
        return actions[self.steps[t].episode]

    def split(self, share: float, rng: np.random.Generator) -> tuple["Log", "Log"]:
        """Send each episode to the first part with probability `share`."""
        first = rng.binomial(self.counts, share)
        return self._recounted(first), self._recounted(self.counts - first)

    def _recounted(self, counts: Ints) -> "Log":
        """Return the log with new counts, without the episodes whose count is 0."""
        present = counts > 0
        position = np.cumsum(present) - 1
        steps = (replace(s, episode=position[s.episode])[present[s.episode]] for s in self.steps)
        return replace(self, counts=counts[present], steps=tuple(steps), fold=self.fold[present])


def read_log(
    frame: pd.DataFrame,
    *,
    action: Hashable,
    reward: Hashable,
    observed: Sequence[Hashable],
    others: Sequence[Hashable] = (),
    propensity: Hashable | None = None,
    episode: Hashable | None = None,
    time: Hashable | None = None,
    weights: Hashable | None = None,
) -> Log:
    """Check the table, and merge its identical episodes."""
    if frame.empty:
        raise DataError("The table has no rows. Give it one row for each logged step.")
    names = tuple(dict.fromkeys([*observed, *others]))
    for name, role in ((action, "action"), (reward, "reward")):
        if name in names:
            raise DataError(
                f"Column {name!r} is the {role}, so nobody saw it before acting. "
                "Remove it from the columns that were seen."
            )
    seen = View.read(frame, (ViewVariable.of(columns.column(frame, name)) for name in names))
    action_variable = _action_variable(columns.column(frame, action))
    actions = action_variable.read(frame[action]).astype(np.int64)
    rewards = READER.complete_numbers(columns.column(frame, reward), "the reward")
    propensities = (
        np.ones(len(frame)) if propensity is None else _read_propensities(frame, propensity)
    )
    episodes, t, start = _episodes_and_steps(frame, episode, time)
    counts = _episode_counts(frame, weights, episodes)
    doubts = [
        doubt for v in (*seen.variables, action_variable) for doubt in v.doubts(frame[v.name])
    ]
    doubts += reward_doubts(frame[reward], rewards)

    row_code = distinct(len(frame), [actions, rewards, propensities, *seen.values.T])[1]
    order = np.argsort(t, kind="stable")
    rows_by_step = np.split(order, np.cumsum(np.bincount(t))[:-1])
    representative, distinct_episode = _distinct_episodes(episodes, row_code, rows_by_step)
    steps, returns = [], np.zeros(len(representative))
    for rows in reversed(rows_by_step):
        rows = rows[representative[distinct_episode[episodes[rows]]] == episodes[rows]]
        rows = rows[np.argsort(distinct_episode[episodes[rows]])]
        running = distinct_episode[episodes[rows]]
        returns[running] += rewards[rows]
        steps.append(
            LoggedStep(
                running,
                actions[rows],
                rewards[rows],
                returns[running],
                propensities[rows],
                seen[rows],
            )
        )
    merged_counts = np.bincount(distinct_episode, counts).astype(np.int64)
    times = start + np.arange(len(steps))
    fold = shuffle_into_folds(np.arange(len(merged_counts)), FOLDS, np.random.default_rng(0))
    return Log(
        merged_counts,
        tuple(steps[::-1]),
        times,
        action_variable,
        tuple(observed),
        tuple(doubts),
        fold,
    )


def _distinct_episodes(
    episodes: Ints, row_code: Ints, rows_by_step: list[Ints]
) -> tuple[Ints, Ints]:
    """Return one representative of each distinct episode, and which of them each episode equals.

    Rows with the same `row_code` have the same content.
    """
    history = np.zeros(episodes.max() + 1, dtype=np.int64)
    for rows in rows_by_step:
        running = episodes[rows]
        extended = distinct(len(rows), [history[running], row_code[rows]])[1]
        history[running] = history.max() + 1 + extended
    return distinct(len(history), [history])


def _action_variable(series: pd.Series) -> ViewVariable:
    """Return the variable that reads the action, which must have several levels, all logged."""
    variable = ViewVariable.of(series, max_discrete=MAX_ACTIONS)
    if not 0 < len(variable.levels) <= MAX_ACTIONS:
        raise DataError(
            f"Column {series.name!r} (the action) has {series.nunique():,} different values, and "
            f"the limit is {MAX_ACTIONS}. Actions must be discrete: group them into bands."
        )
    declared = series.cat.categories if isinstance(series.dtype, pd.CategoricalDtype) else []
    logged = {READER.level(level) for level in variable.levels} | {None}
    if unlogged := [level for level in declared if READER.level(level) not in logged]:
        raise DataError(
            f"Column {series.name!r} (the action) lists {columns.listing(unlogged)} among its "
            "categories, but no row has it, and an action that was never logged cannot be valued. "
            "Log it, or drop it with .cat.remove_unused_categories()."
        )
    if len(variable.levels) == 1:
        raise DataError(
            f"Column {series.name!r} (the action) is {variable.levels[0]!r} in every row, and an "
            "action that was never logged cannot be valued. Include rows with the other actions."
        )
    return variable


def _read_propensities(frame: pd.DataFrame, name: Hashable) -> Floats:
    series = columns.column(frame, name)
    propensities = READER.complete_numbers(series, "the logged action's probability")
    if (outside := (propensities <= 0) | (propensities > 1)).any():
        raise DataError(
            f"Column {name!r} (the logged action's probability) is outside (0, 1] in "
            f"{columns.row_count(outside)}, first {columns.describe_first_cell(series, outside)}. "
            "Give the probability of the action that was taken, as a fraction and not a "
            "percentage."
        )
    return propensities


def read_times(series: pd.Series) -> Ints:
    """Return the steps' numbers."""
    times = READER.complete_numbers(series, "the step's number")
    if (invalid := (times % 1 != 0) | (np.abs(times) > 2**53)).any():
        raise DataError(
            f"Column {series.name!r} (the step's number) must hold whole numbers, but has "
            f"{columns.describe_first_cell(series, invalid)}. Number each episode's steps 0, 1, 2 "
            "and so on."
        )
    return times.astype(np.int64)


def _episodes_and_steps(
    frame: pd.DataFrame, episode: Hashable | None, time: Hashable | None
) -> tuple[Ints, Ints, int]:
    """Return each row's episode and step, both counted from 0, and the first step's number."""
    if episode is None and time is None:
        return np.arange(len(frame)), np.zeros(len(frame), dtype=np.int64), 0
    if episode is None or time is None:
        raise DataError("Name both `episode` and `time`, or neither if each row is an episode.")
    ids, time_column = columns.column(frame, episode), columns.column(frame, time)
    # Ids are compared exactly: in a random key, letter case tells episodes apart.
    trimmed = ids if pd.api.types.is_numeric_dtype(ids) else ids.astype("string").str.strip()
    episodes = pd.factorize(trimmed.mask(trimmed.isin([""])))[0]
    columns.refuse_gaps(ids, episodes < 0, "Give every row its episode's id.", "the episode")
    times = read_times(time_column)
    start = int(times.min())
    t = times - start
    if (repeated := pd.DataFrame({"episode": episodes, "t": t}).duplicated().to_numpy()).any():
        raise DataError(
            f"Column {time!r} repeats a step within an episode in {columns.row_count(repeated)}, "
            f"first {columns.describe_first_cell(time_column, repeated)}. "
            f"Keep one row for each {episode!r} and {time!r}."
        )
    lengths = np.bincount(episodes)
    if (t == 0).sum() < len(lengths) / 2:
        raise DataError(
            f"Column {time!r} has {columns.describe_first_cell(time_column, t == 0)}, but most "
            f"episodes have no step {start}. Each episode must start from the same number: correct "
            "the cell, or renumber with "
            f"table.sort_values({time!r}).groupby({episode!r}).cumcount()."
        )
    if (after_gap := t >= lengths[episodes]).any():
        episode_steps = t[episodes == episodes[np.argmax(after_gap)]]
        missing = start + np.setdiff1d(np.arange(len(episode_steps)), episode_steps)[0]
        raise DataError(
            f"Column {time!r} misses step {missing} of episode "
            f"{columns.describe_first_cell(ids, after_gap)}, which has step "
            f"{times[np.argmax(after_gap)]}. Each episode must run from {start} without gaps: add "
            "the missing rows, or renumber with "
            f"table.sort_values({time!r}).groupby({episode!r}).cumcount()."
        )
    if (beyond := t >= MAX_STEPS).any():
        raise DataError(
            f"Column {time!r} runs past the limit of {MAX_STEPS} steps an episode, first "
            f"{columns.describe_first_cell(time_column, beyond)}. Use coarser steps or shorter "
            "episodes."
        )
    return episodes, t, start


def _episode_counts(frame: pd.DataFrame, name: Hashable | None, episodes: Ints) -> Floats:
    """Return how often each episode occurred, from the column of weights if there is one."""
    counts = np.ones(episodes.max() + 1)
    if name is None:
        return counts
    series = columns.column(frame, name)
    values = READER.complete_numbers(series, "the weights")
    if (invalid := (values < 1) | (values % 1 != 0) | (values > 2**53)).any():
        raise DataError(
            f"Column {name!r} (the weights) must count repeats of an episode, but has "
            f"{columns.describe_first_cell(series, invalid)}. Use whole numbers from 1: multiply "
            "shares by the number of episodes and round them, and remove episodes that never "
            "occurred."
        )
    counts[episodes] = values
    if (varies := counts[episodes] != values).any():
        raise DataError(
            f"Column {name!r} (the weights) varies within an episode, first "
            f"{columns.describe_first_cell(series, varies)}. Give all steps of an episode the same "
            "count."
        )
    return counts
