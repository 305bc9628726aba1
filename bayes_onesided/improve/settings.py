"""What is known of the incumbent. Each setting names its columns and builds its estimator."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayes_onesided._util.arrays import Ints
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.named_columns import NamedColumns, as_column_tuple, is_array
from bayes_onesided.improve.data.views import View, ViewVariable
from bayes_onesided.improve.estimators.black import ActionBridge, OutcomeBridge
from bayes_onesided.improve.estimators.estimator import Cells, Estimator
from bayes_onesided.improve.estimators.grey import Weighting
from bayes_onesided.improve.estimators.solvers import SOLVERS
from bayes_onesided.improve.estimators.white import Backdoor, DensityRatio

type Names = Hashable | Sequence[Hashable]

_ENOUGH_STATES = {
    "enough states": "The hidden state must have no more values than the proxies tell apart. "
    "With too few, the answer is wrong however strong the proxies look."
}
_NO_MEMORY = {
    "no memory": "The incumbent acts on its current view alone, and the hidden state holds all "
    "of the past that matters."
}


class Setting(ABC):
    """The base of the settings. Its methods are for the package's own use."""

    _untestable_assumptions: ClassVar[dict[str, str]]
    _has_propensities: ClassVar[bool] = False  # whether they are logged or can be fitted
    _column_fields: ClassVar[tuple[str, ...]] = ()  # the fields that name columns

    def _named(self: Any, table: NamedColumns) -> "Setting":
        """Return the setting with a name in place of each Series or array."""
        named = {field: table.names(getattr(self, field), field) for field in self._column_fields}
        return replace(self, **named)

    def _columns(self) -> tuple[Hashable, ...]:
        """Name the columns to read beside the learner's."""
        return ()

    def _n_states(self) -> int:
        """Return the number of hidden states that any proxies must tell apart."""
        return getattr(self, "n_states", None) or 2

    def _for_judge(self) -> Self:
        """Return the setting with which to judge a policy."""
        return self

    @abstractmethod
    def _views(self, log: Log, t: int) -> dict[str, View] | None:
        """Return the view that plays each role at step `t`, or None if Q is not identified."""

    @abstractmethod
    def _estimator(self, cells: Cells, rng: np.random.Generator) -> Estimator: ...


@dataclass(frozen=True)
class WhiteBox(Setting):
    """The log holds every column that the incumbent read.

    Boosted trees never fit exactly. Where they are used, the answer is also computed with trees
    that learned from an eighth of the rows. The change between the two estimates the error that
    remains, so the answer is moved that much further, and its intervals are widened by as much.
    When it judges a policy, a white box searches for curves, products and trees whatever the
    model's `features` says.

    Parameters
    ----------
    incumbent
        Those columns.
    method
        `"regression"` averages an outcome model over the logged pairs of views. `"ratio"` averages
        it over shuffled pairs, weighted by a classifier's density ratio.

    Examples
    --------
    >>> setting = bo.improve.WhiteBox(["symptom", "age"])
    """

    incumbent: Names
    _: KW_ONLY
    method: str = "regression"

    _has_propensities = True
    _column_fields = ("incumbent",)
    _untestable_assumptions: ClassVar = {
        "nothing left out": "The incumbent must have read nothing beyond the columns named.",
        **_NO_MEMORY,
    }

    def __post_init__(self) -> None:
        _store_column_tuple(self, "incumbent")
        _require_option("method", self.method, ("regression", "ratio"))

    def _columns(self) -> tuple[Hashable, ...]:
        return columns.as_names(self.incumbent)

    def _views(self, log: Log, t: int) -> dict[str, View]:
        incumbent_only = log.steps[t].seen.without(log.observed)
        both = {"both": incumbent_only + log.observations(t)}
        sides = {"incumbent": incumbent_only, "learner": log.observations(t)}
        return both | sides if self.method == "ratio" else both

    def _for_judge(self) -> Self:
        return replace(self, method="regression")

    def _estimator(self, cells: Cells, rng: np.random.Generator) -> Estimator:
        return DensityRatio(cells, rng) if self.method == "ratio" else Backdoor(cells)


@dataclass(frozen=True)
class GreyBox(Setting):
    """The log holds the probability with which the logged action was taken.

    Parameters
    ----------
    propensity
        The column of those probabilities.

    Examples
    --------
    >>> setting = bo.improve.GreyBox("propensity")
    """

    propensity: Hashable

    _has_propensities = True
    _untestable_assumptions: ClassVar = {
        "true probabilities": "Each probability must be the one that the action was drawn with, "
        "not an estimate from fewer columns."
    }

    def __post_init__(self) -> None:
        propensity = self.propensity
        is_list_of_values = isinstance(propensity, list) and not any(
            isinstance(x, str) for x in propensity
        )
        if propensity is None or not (
            isinstance(propensity, Hashable) or is_array(propensity) or is_list_of_values
        ):
            raise ValueError("propensity must name one column, or hold a value for each row.")

    def _named(self, table: NamedColumns) -> Self:
        return replace(self, propensity=table.name(self.propensity, "propensity"))

    def _views(self, log: Log, t: int) -> dict[str, View]:
        return {}

    def _estimator(self, cells: Cells, rng: np.random.Generator) -> Estimator:
        return Weighting(cells)


@dataclass(frozen=True)
class ObservationProxies(Setting):
    """A black box, where the learner sees something that the incumbent does not read.

    That and the previous observation are proxies for a hidden state. The first step is not
    identified. The proxies count as weak if n·ρ² is under 10 for each coefficient, where ρ is the
    last of the canonical correlations that `n_states` calls for.

    Parameters
    ----------
    unread
        The observed columns that the incumbent does not read.
    n_states
        The number of values that the hidden state takes.
    solver
        `"game"` solves the minimax game in closed form, `"two_stage"` is two-stage regression, and
        `"generative"` models one proxy given the other. On discrete columns the three agree.
    last_action
        Whether the previous action joins the previous observation.

    Examples
    --------
    >>> setting = bo.improve.ObservationProxies("reading", n_states=2)
    """

    unread: Names
    _: KW_ONLY
    n_states: int
    solver: str = "game"
    last_action: bool = False

    _column_fields = ("unread",)
    _untestable_assumptions: ClassVar = {
        "unread": "The incumbent must ignore the unread columns, and their noise must be fresh "
        "at each step.",
        **_ENOUGH_STATES,
        **_NO_MEMORY,
    }

    def __post_init__(self) -> None:
        _store_column_tuple(self, "unread")
        _check_proxy_options(self.n_states, self.solver)

    def _views(self, log: Log, t: int) -> dict[str, View] | None:
        unread = columns.as_names(self.unread)
        if unobserved := [name for name in unread if name not in log.observed]:
            raise DataError(
                f"Column {unobserved[0]!r} is named as unread but not as observed. "
                "Add it to `observed`: the learner must see it."
            )
        _require_steps(log, 2, "the previous observation")
        if t == 0:
            return None
        before, now = log.previous(t), log.observations(t)
        z = before.seen + _action_view(log, before.action) if self.last_action else before.seen
        _require_levels(self.n_states, z, now.only(unread))
        # Any function of a proxy is a proxy, and a long tail would hide the state from a line.
        z, w = (v.normal_scores(unread, log.counts[before.episode]) for v in (z, now.only(unread)))
        return {"x": now.without(unread), "z": z.tagged("previous"), "w": w}

    def _estimator(self, cells: Cells, rng: np.random.Generator) -> Estimator:
        return ActionBridge(cells, self.n_states, self.solver, rng)


@dataclass(frozen=True, kw_only=True)
class ActionProxies(Setting):
    """A black box, where actions do not move the hidden state.

    The previous and the next action are proxies for a hidden state. The first and last steps are
    not identified.

    Parameters
    ----------
    n_states
        The number of values that the hidden state takes.
    solver
        `"game"`, `"generative"` or `"two_stage"`.

    Examples
    --------
    >>> setting = bo.improve.ActionProxies(n_states=2)
    """

    n_states: int
    solver: str = "game"

    _untestable_assumptions: ClassVar = {
        "actions leave the state alone": "An action may change the reward, but neither the next "
        "hidden state nor whether the episode ends.",
        **_ENOUGH_STATES,
        **_NO_MEMORY,
    }

    def __post_init__(self) -> None:
        _check_proxy_options(self.n_states, self.solver)

    def _views(self, log: Log, t: int) -> dict[str, View] | None:
        _require_steps(log, 3, "the previous and the next action")
        if t in (0, len(log.steps) - 1):
            return None
        z = _action_view(log, log.previous(t).action)
        _require_levels(self.n_states, z)
        w = _action_view(log, log.next_actions(t), "(ended)")
        return {"x": log.observations(t), "z": z.tagged("previous"), "w": w.tagged("next")}

    def _estimator(self, cells: Cells, rng: np.random.Generator) -> Estimator:
        return OutcomeBridge(cells, self.n_states, self.solver, rng)


@dataclass(frozen=True)
class GivenProxies(Setting):
    """The setting behind `proxy_effect`: the user names both proxies."""

    z: Names
    w: Names
    n_states: int | None
    solver: str

    _column_fields = ("z", "w")
    _untestable_assumptions: ClassVar = {
        "w is a bystander": "Given the hidden state and x, w must be independent of the action "
        "and of z.",
        "z leaves the outcome alone": "Given the hidden state, x and the action, z must say "
        "nothing of the outcome.",
        **_ENOUGH_STATES,
    }

    def __post_init__(self) -> None:
        _store_column_tuple(self, "z")
        _store_column_tuple(self, "w")
        _check_proxy_options(2 if self.n_states is None else self.n_states, self.solver)

    def _columns(self) -> tuple[Hashable, ...]:
        return columns.as_names(self.z) + columns.as_names(self.w)

    def _views(self, log: Log, t: int) -> dict[str, View]:
        named = self._columns() + log.observed
        if repeated := [name for name in named if named.count(name) > 1]:
            raise DataError(f"Column {repeated[0]!r} is named twice. Give it one role: z, w or x.")
        z, w = (log.steps[t].seen.only(columns.as_names(names)) for names in (self.z, self.w))
        _require_levels(self._n_states(), z, w)
        return {"x": log.observations(t), "z": z, "w": w}

    def _estimator(self, cells: Cells, rng: np.random.Generator) -> Estimator:
        return OutcomeBridge(cells, self.n_states, self.solver, rng)


def _store_column_tuple(setting: Setting, field: str) -> None:
    """Store a field of a frozen setting as a tuple of columns, which must not be empty."""
    if not (names := as_column_tuple(getattr(setting, field))):
        raise ValueError(f"{field} must name at least one column.")
    object.__setattr__(setting, field, names)


def _require_option(name: str, value: str, options: Sequence[str]) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {columns.listing(list(options))}; got {value!r}.")


def _check_proxy_options(n_states: int, solver: str) -> None:
    _require_option("solver", solver, list(SOLVERS))
    if not isinstance(n_states, int | np.integer) or n_states < 2:
        raise ValueError(f"n_states must be a whole number, at least 2; got {n_states!r}.")


def _action_view(log: Log, actions: Ints, *more_levels: str) -> View:
    """Return the actions as a view, so that they can serve as a proxy."""
    variable = ViewVariable(log.action.name, log.action.levels + more_levels)
    return View((variable,), actions[:, None].astype(float))


def _require_steps(log: Log, least: int, proxies: str) -> None:
    if len(log.steps) < least:
        raise DataError(
            f"Episodes are too short for these proxies: using {proxies} takes {least} steps, and "
            f"the longest episode has {len(log.steps)}. Name the `episode` and `time` columns of "
            "a longer log, or name proxies of your own in proxy_effect."
        )


def _require_levels(n_states: int, *proxies: View) -> None:
    for proxy in proxies:
        if proxy.discrete and proxy.cells < n_states:
            raise DataError(
                f"The proxy {columns.listing(list(proxy.names))} has {proxy.cells} levels, "
                f"too few to tell {n_states} hidden states apart. "
                "Use a richer proxy or another setting."
            )
