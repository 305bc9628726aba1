"""Q and V at every step of a log, under any weights on its episodes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.data.log import Log, Step
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.checks import rarity_checks
from bayes_onesided.improve.estimators.estimator import Cells, Estimator
from bayes_onesided.improve.estimators.features import FeatureMap, Recipe, no_features
from bayes_onesided.improve.estimators.regression import Basis, Target, tensor
from bayes_onesided.improve.estimators.support import Support, never_logged
from bayes_onesided.improve.settings import Setting

_TEACHING_SHARE = 1 / 3


class Coefficients(NamedTuple):
    """One step's regressions on the learner's observation."""

    q: Floats  # by draw, action, stratum and feature
    v: Floats  # by draw, stratum and feature
    average_q: Floats  # over all observations, by draw and action
    average_v: Floats


@dataclass(frozen=True, eq=False)
class Surface:
    """One step's Q and V as functions of the observation."""

    features: FeatureMap
    coefficients: Coefficients
    support: list[Support]

    def __call__(self, view: View) -> tuple[Floats, Floats]:
        """Return Q by draw, row and action, and V by draw and row."""
        basis = self.features(view)
        q = basis.predict(self.coefficients.q).mT
        q[:, never_logged(self.support, view, basis)] = np.nan
        return q, basis.predict(self.coefficients.v)


class Values:
    """A setting's estimators for one log."""

    def __init__(self, log: Log, setting: Setting, recipe: Recipe, rng: np.random.Generator):
        teacher = log
        if recipe.features == "learned" and not log.tabular:
            # Features that have seen these returns would make noise look like signal.
            teacher, log = log.split(_TEACHING_SHARE, rng)
        self.log = log
        self.estimators = [
            _estimator(log, teacher, t, setting, recipe, rng) for t in range(len(log.steps))
        ]

    def coefficients(self, weights: Floats) -> list[Coefficients]:
        """Recompute every stage at every step, for each draw of the weights."""
        steps = []
        for estimator in self.estimators:
            draws = estimator.cells.weigh(weights)
            targets = estimator.targets(draws)
            steps.append(_regress(estimator.cells, draws.logged, estimator.basis, targets))
        return steps

    def surfaces(self, batches: Iterable[list[Coefficients]]) -> list[Surface]:
        """Join batches of draws."""
        return [
            Surface(
                estimator.cells.maps["observed"],
                Coefficients(*map(np.concatenate, zip(*parts, strict=True))),
                estimator.cells.observed,
            )
            for estimator, parts in zip(self.estimators, zip(*batches, strict=True), strict=True)
        ]

    @cached_property
    def estimate(self) -> list[Surface]:
        """Q and V with the episodes weighted as logged."""
        return self.surfaces([self.coefficients(self.log.counts[None].astype(float))])

    def baselines(self) -> dict[str, list[Surface]]:
        """Return the naive estimate, and the one from the paper's formulas."""
        naive, printed = [], []
        for estimator in self.estimators:
            cells, logged = estimator.cells, estimator.cells.as_logged
            regress = partial(_regress, cells, logged.logged)
            naive.append(regress(cells.bases["observed"], cells.by_action(logged.logged)))
            printed.append(regress(estimator.basis, estimator.printed(logged)))
        return {"naive": self.surfaces([naive]), "printed": self.surfaces([printed])}

    @cached_property
    def checks(self) -> list[tuple[int, Check]]:
        """Each check, with the user's number for its step."""
        log, found = self.log, []
        for time, step, estimator in zip(log.times, log.steps, self.estimators, strict=True):
            counts = log.counts[step.episode]
            rarity = rarity_checks(step.action, step.returns, counts, log.action.levels)
            found += [(int(time), check) for check in estimator.checks() + rarity]
        return found


def _regress(cells: Cells, logged: Target, basis: Basis, targets: Iterable[Target]) -> Coefficients:
    q, averages = zip(*((basis.fit(target), target.mean()) for target in targets), strict=True)
    v = cells.bases["observed"].fit(logged)
    return Coefficients(np.stack(q, axis=1), v, np.stack(averages, axis=1), logged.mean())


def _estimator(
    log: Log, teacher: Log, t: int, setting: Setting, recipe: Recipe, rng: np.random.Generator
) -> Estimator:
    if not len(log.steps[t].episode):
        return Estimator(
            Cells(log, t, {"observed": log.observations(t)}, {"observed": no_features})
        )
    roles = setting._views(log, t)
    views = {"observed": log.observations(t)} | (roles or {})
    lessons = {"observed": teacher.observations(t)} | (setting._views(teacher, t) or {})
    step, maps = teacher.steps[t], {}
    for role, view in lessons.items():
        lesson = partial(_lesson, step, log.n_actions, view, lessons)
        own = recipe.for_proxy(view, setting._states()) if role in ("z", "w") else recipe
        maps[role] = own.fit(view, teacher.counts[step.episode], lesson, rng)
    cells = Cells(log, t, views, maps)
    return Estimator(cells) if roles is None else setting._estimator(cells, rng)


def _lesson(step: Step, n_actions: int, own: View, views: Mapping[str, View]) -> Floats:
    """Return what features of `own` should predict: returns, actions and the other views."""
    taken = np.eye(n_actions)[step.action]
    returns = step.returns[:, None] - step.returns.mean()
    others = [view.without(own.names).held for view in views.values()]
    return np.hstack([returns, taken[:, 1:], tensor(taken, returns), *others])
