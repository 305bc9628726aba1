"""Small decision problems with a hidden state, whose values are known exactly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.stats import norm

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.display import Displayed

type PolicyLike = ArrayLike | Callable[[pd.DataFrame], ArrayLike]

# Counts out of so many episodes give probabilities almost exactly, and still fit in a float.
_POPULATION_SIZE = 10**15
# A longer list of episodes would take too much memory.
_MAX_ENUMERATED_EPISODES = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Environment(Displayed):
    """A hidden state, an incumbent who sees one noisy view of it, and a learner who sees another.

    Logs have the columns `episode`, `time`, `incumbent_view`, `reading` (the learner's view),
    `action`, `propensity` and `reward`. Derive variants with `dataclasses.replace`.
    """

    name: str
    horizon: int
    start: Floats  # P(state)
    view: Floats  # P(incumbent's view | state)
    reading: Floats  # P(learner's reading | state)
    incumbent: Floats  # P(action | incumbent's view)
    transition: Floats  # P(next state | state, action)
    reward: Floats  # the mean, by state and action
    bernoulli: bool = False  # whether a reward is a 0/1 draw with that mean
    readings: Floats | Ints = field(default_factory=lambda: np.arange(2))

    @cached_property
    def truth(self) -> xr.Dataset:
        """Exact `q`, `v`, `advantage` and `naive` Q, and the incumbent's total reward, `value`.

        `policy` is the best action where its advantage is positive, and NaN where it is better
        to defer. `slope` is its gain's slope at step 0. `naive_policy` comes from the naive Q.
        """
        action_given_state = self.view @ self.incumbent
        states = [self.start]
        for _ in range(self.horizon - 1):
            states.append(np.einsum("s,sa,sau->u", states[-1], action_given_state, self.transition))
        q_by_state = [self.reward]
        for _ in range(self.horizon - 1):
            q_by_state.insert(
                0, self.reward + self.transition @ (action_given_state * q_by_state[0]).sum(axis=1)
            )
        joint = np.einsum("ts,so->tso", states, self.reading)
        share = joint.sum(axis=1)
        q = np.einsum("tso,tsa->toa", joint, q_by_state) / share[..., None]
        weighted_returns = np.einsum("tso,sa,tsa->toa", joint, action_given_state, q_by_state)
        naive = weighted_returns / np.einsum("tso,sa->toa", joint, action_given_state)
        v = weighted_returns.sum(axis=2) / share
        v_dims, q_dims = ("time", "reading"), ("time", "reading", "action")
        return xr.Dataset(
            {
                "q": (q_dims, q),
                "v": (v_dims, v),
                "advantage": (q_dims, q - v[..., None]),
                "naive": (q_dims, naive),
                "share": (v_dims, share),
                "policy": (v_dims, _greedy(q, v)),
                "naive_policy": (v_dims, _greedy(naive, v)),
                "slope": (share * np.maximum(q.max(axis=2) - v, 0)).sum(),
                "value": share[0] @ v[0],
            },
            coords={
                "time": np.arange(self.horizon),
                "reading": self.readings,
                "action": np.arange(action_given_state.shape[1]),
            },
        )

    def gain(self, policy: PolicyLike, *, step: float = 1.0) -> float:
        """Return the exact gain over the incumbent from consulting `policy` with chance `step`.

        A policy gives an action, or a missing value to defer. It is an array by time and
        reading, or a function of a table with those two columns.
        """
        if callable(policy):
            policy = policy(self.truth["v"].to_dataframe().index.to_frame(index=False))
        choices = pd.Series(np.ravel(policy)).to_numpy(dtype=float, na_value=np.nan)
        action_given_state = self.view @ self.incumbent
        states, total = self.start, 0.0
        for choice in choices.reshape(self.horizon, -1):
            forced = (
                step * self.reading @ (choice[:, None] == np.arange(action_given_state.shape[1]))
            )
            state_and_action = states[:, None] * (
                forced + (1 - forced.sum(axis=1, keepdims=True)) * action_given_state
            )
            total += (state_and_action * self.reward).sum()
            states = np.einsum("sa,sau->u", state_and_action, self.transition)
        return float(total - self.truth["value"])

    def sample(self, n: int, *, random_seed: Any = None) -> pd.DataFrame:
        """Return `n` episodes under the incumbent, a row a step."""
        rng = np.random.default_rng(random_seed)
        state, steps = _draw_categories(self.start[None], np.zeros(n, dtype=int), rng), []
        for _ in range(self.horizon):
            view, reading = (
                _draw_categories(self.view, state, rng),
                _draw_categories(self.reading, state, rng),
            )
            action = _draw_categories(self.incumbent, view, rng)
            mean = self.reward[state, action]
            steps.append((view, reading, action, rng.random(n) < mean if self.bernoulli else mean))
            transitions = self.transition.reshape(-1, len(self.start))
            state = _draw_categories(transitions, state * self.reward.shape[1] + action, rng)
        return self._table(np.array(steps, dtype=float).transpose(2, 0, 1))

    def enumerate(self) -> pd.DataFrame:
        """Return every possible episode, with its `probability` and its `count` among 10¹⁵.

        Given `weights="count"`, an estimator sees the whole population.
        """
        rewards = np.array([0.0, 1.0]) if self.bernoulli else np.unique(self.reward)
        mean = self.reward[..., None]
        reward_probability = (
            np.where(rewards == 1, mean, 1 - mean) if self.bernoulli else mean == rewards
        )
        step_probability = np.einsum(
            "sv,so,va,sar,sau->voarsu",
            *(self.view, self.reading, self.incumbent, reward_probability, self.transition),
        )
        symbols = np.array(list(product(*map(range, step_probability.shape[:3]), rewards)))
        if len(symbols) ** self.horizon > _MAX_ENUMERATED_EPISODES:
            raise ValueError(f"{self.name} has too many episodes to list. Use .sample(n).")
        step_probability = step_probability.reshape(len(symbols), *step_probability.shape[-2:])
        forward = self.start
        for _ in range(self.horizon):
            forward = np.einsum("...s,ksu->...ku", forward, step_probability)
        probability = forward.sum(axis=-1)
        count = np.rint(probability * _POPULATION_SIZE).astype(np.int64)
        return self._table(symbols[np.argwhere(count)]).assign(
            probability=probability[count > 0].repeat(self.horizon),
            count=count[count > 0].repeat(self.horizon),
        )

    def _table(self, episodes: Floats) -> pd.DataFrame:
        """Label an array of (view, reading, action, reward) by episode and time."""
        steps = episodes.reshape(-1, 4)
        view, reading, action = steps[:, :3].astype(int).T
        episode, time = np.divmod(np.arange(len(steps)), self.horizon)
        return pd.DataFrame(
            {
                "episode": episode,
                "time": time,
                "incumbent_view": view,
                "reading": self.readings[reading],
                "action": action,
                "propensity": self.incumbent[view, action],
                "reward": steps[:, 3],
            }
        )

    def _display(self) -> tuple[str, Mapping[str, str]]:
        return f"Environment {self.name!r}", {
            "steps": str(self.horizon),
            "states, actions": "{}, {}".format(*self.reward.shape),
            "incumbent's value": f"{float(self.truth['value']):.6g}",
            "best policy's gain": f"{self.gain(self.truth['policy']):.6g}",
            "naive policy's gain": f"{self.gain(self.truth['naive_policy']):.6g}",
        }


def pomdp(name: str, *, continuous: bool = False, **options: float) -> Environment:
    """Return a reference environment for `bo.improve`.

    - `"cancer"`: one step; the learner sees nothing. Takes `prevalence=0.2` and `error=0.1`.
    - `"lending"`: one step; approving pays 0.2 if the loan is repaid, and −1 if not.
    - `"clinic"`: three steps; treatment changes the illness.
    - `"drift"`: three steps; the illness runs its course whatever is done.

    Parameters
    ----------
    name
        One of the names above.
    continuous
        Whether the reading is normal given the state, in steps of 0.01. Its sign is then
        distributed as the yes/no reading.
    **options
        The settings of `"cancer"`.

    Returns
    -------
    Environment
        Its `sample` gives a log with a row for each step.

    Examples
    --------
    >>> len(bo.datasets.pomdp("clinic").sample(100, random_seed=0))
    300
    """
    makers: dict[str, Callable[..., Environment]] = {
        "cancer": _cancer,
        "lending": _lending,
        "clinic": _clinic,
        "drift": _drift,
    }
    if name not in makers:
        raise ValueError(f"No environment is named {name!r}. Choose from {', '.join(makers)}.")
    environment = makers[name](**options)
    if not continuous:
        return environment
    if len(environment.readings) == 1:
        raise ValueError(f"The learner sees nothing in {name!r}, so nothing can be continuous.")
    edges = np.arange(-500, 501) / 100
    below = norm.cdf(edges[1:-1] - norm.ppf(environment.reading[:, 1:]))
    return replace(
        environment, reading=np.diff(below, prepend=0, append=1), readings=edges[1:] - 0.005
    )


def _cancer(prevalence: float = 0.2, error: float = 0.1) -> Environment:
    if not (0 < prevalence < 1 and 0 < error < 1):
        raise ValueError("prevalence and error must lie strictly between 0 and 1.")
    return Environment(
        name="cancer",
        horizon=1,
        start=_coin(prevalence),
        view=np.eye(2),
        reading=np.ones((2, 1)),
        incumbent=_coin([error, 1 - error]),
        transition=_coin([[0, 0], [1, 1]]),
        reward=np.array([[0.5, 0], [0, 1]]),
        readings=np.arange(1),
    )


def _lending() -> Environment:
    return Environment(
        name="lending",
        horizon=1,
        start=_coin(0.8),
        view=_coin([0.3, 0.8]),
        reading=_coin([0.3, 0.8]),
        incumbent=_coin([0.2, 0.9]),
        transition=_coin([[0, 0], [1, 1]]),
        reward=np.array([[0, -1], [0, 0.2]]),
    )


def _clinic() -> Environment:
    return Environment(
        name="clinic",
        horizon=3,
        start=_coin(0.5),
        view=_coin([0.1, 0.9]),
        reading=_coin([0.2, 0.7]),
        incumbent=_coin([0.4, 0.8]),
        transition=_coin([[0.1, 0.2], [0.8, 0.6]]),
        reward=np.array([[0.9, 0.8], [0, 0.4]]),
        bernoulli=True,
    )


def _drift() -> Environment:
    unmoved = _coin([[0.1, 0.1], [0.9, 0.9]])
    return replace(_clinic(), name="drift", incumbent=_coin([0.1, 0.9]), transition=unmoved)


def _coin(heads: ArrayLike) -> Floats:
    """Return the distribution (1 − heads, heads) along a new last axis."""
    heads = np.asarray(heads, dtype=float)
    return np.stack([1 - heads, heads], axis=-1)


def _greedy(q: Floats, v: Floats) -> Floats:
    """Return the best action by time and reading, or NaN where no action beats V."""
    return np.where(q.max(axis=2) > v + 1e-12, q.argmax(axis=2), np.nan)


def _draw_categories(distributions: Floats, conditions: Ints, rng: np.random.Generator) -> Ints:
    """For each entry of `conditions`, draw a category from that row of `distributions`."""
    drawn = np.empty_like(conditions)
    for row, distribution in enumerate(distributions):
        drawn[conditions == row] = rng.choice(
            len(distribution), size=(conditions == row).sum(), p=distribution
        )
    return drawn
