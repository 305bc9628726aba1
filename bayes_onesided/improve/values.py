"""Q and V at every step of a log, under any weights on its episodes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.data.log import Log, LoggedStep
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.checks import rarity_checks
from bayes_onesided.improve.estimators.estimator import Cells, Estimator
from bayes_onesided.improve.estimators.features import FeatureMap, FeatureRecipe, no_features
from bayes_onesided.improve.estimators.regression import Basis, RegressionTarget, row_products
from bayes_onesided.improve.estimators.support import ActionSupport, never_logged
from bayes_onesided.improve.settings import Setting

# This share of the episodes trains learned features, which leaves most of them to estimate Q.
_FEATURE_TRAINING_SHARE = 1 / 3


class Coefficients(NamedTuple):
    """One step's regressions on the learner's observation.

    `q` is (draw, action, stratum, feature), and `v` is (draw, stratum, feature). `average_q` is
    (draw, action) and `average_v` is (draw,); both are means over all observations.
    """

    q: Floats
    v: Floats
    average_q: Floats
    average_v: Floats


@dataclass(frozen=True, eq=False)
class ValueFunctions:
    """One step's Q and V as functions of the observation."""

    features: FeatureMap
    coefficients: Coefficients
    support: list[ActionSupport]

    def __call__(self, view: View) -> tuple[Floats, Floats]:
        """Return Q by draw, row and action, and V by draw and row."""
        basis = self.features(view)
        q = basis.predict(self.coefficients.q).mT
        q[:, never_logged(self.support, view, basis)] = np.nan
        return q, basis.predict(self.coefficients.v)


class Values:
    """A setting's estimators of Q and V, one for each step of a log.

    With learned features, `log` lacks the episodes on which the features were trained.
    """

    def __init__(self, log: Log, setting: Setting, recipe: FeatureRecipe, rng: np.random.Generator):
        feature_log = log
        if recipe.features == "learned" and not log.tabular:
            # Features that have seen these returns would make noise look like signal.
            feature_log, log = log.split(_FEATURE_TRAINING_SHARE, rng)
        self.log = log
        self.estimators = [
            _step_estimator(log, feature_log, t, setting, recipe, rng)
            for t in range(len(log.steps))
        ]

    def coefficients(self, weights: Floats) -> list[Coefficients]:
        """Recompute every stage at every step, for each draw of the weights."""
        steps = []
        for estimator in self.estimators:
            draws = estimator.cells.reweight(weights)
            targets = estimator.targets(draws)
            steps.append(_regress(estimator.cells, draws.returns_target, estimator.basis, targets))
        return steps

    def value_functions(self, batches: Iterable[list[Coefficients]]) -> list[ValueFunctions]:
        """Join batches of draws into each step's Q and V."""
        return [
            ValueFunctions(
                estimator.cells.feature_maps["observed"],
                Coefficients(*map(np.concatenate, zip(*step_batches, strict=True))),
                estimator.cells.observed_support,
            )
            for estimator, step_batches in zip(
                self.estimators, zip(*batches, strict=True), strict=True
            )
        ]

    @cached_property
    def estimate(self) -> list[ValueFunctions]:
        """Q and V with the episodes weighted as logged."""
        return self.value_functions([self.coefficients(self.log.counts[None].astype(float))])

    def baselines(self) -> dict[str, list[ValueFunctions]]:
        """Return the naive estimate, and the one from the paper's formulas."""
        naive, printed = [], []
        for estimator in self.estimators:
            cells, logged = estimator.cells, estimator.cells.as_logged
            regress = partial(_regress, cells, logged.returns_target)
            naive.append(regress(cells.bases["observed"], cells.by_action(logged.returns_target)))
            printed.append(regress(estimator.basis, estimator.printed_targets(logged)))
        return {"naive": self.value_functions([naive]), "printed": self.value_functions([printed])}

    @cached_property
    def checks(self) -> list[tuple[int, Check]]:
        """Each check, with the user's number for its step."""
        log, checks = self.log, []
        for time, step, estimator in zip(log.times, log.steps, self.estimators, strict=True):
            counts = log.counts[step.episode]
            rarity = rarity_checks(step.action, step.returns, counts, log.action.levels)
            checks += [(int(time), check) for check in estimator.checks() + rarity]
        return checks


def _regress(
    cells: Cells, returns: RegressionTarget, basis: Basis, targets: Iterable[RegressionTarget]
) -> Coefficients:
    """Regress each action's target on `basis` for Q, and the returns on the observation for V."""
    q, averages = zip(*((basis.fit(target), target.mean()) for target in targets), strict=True)
    v = cells.bases["observed"].fit(returns)
    return Coefficients(np.stack(q, axis=1), v, np.stack(averages, axis=1), returns.mean())


def _step_estimator(
    log: Log,
    feature_log: Log,
    t: int,
    setting: Setting,
    recipe: FeatureRecipe,
    rng: np.random.Generator,
) -> Estimator:
    """Return the estimator for step `t` of `log`, with feature maps fitted to `feature_log`."""
    if not len(log.steps[t].episode):
        return Estimator(
            Cells(log, t, {"observed": log.observations(t)}, {"observed": no_features})
        )
    roles = setting._views(log, t)
    views = {"observed": log.observations(t)} | (roles or {})
    feature_views = {"observed": feature_log.observations(t)} | (
        setting._views(feature_log, t) or {}
    )
    step, feature_maps = feature_log.steps[t], {}
    for role, view in feature_views.items():
        network_targets = partial(_network_targets, step, log.n_actions, view, feature_views)
        role_recipe = recipe.for_proxy(view, setting._n_states()) if role in ("z", "w") else recipe
        feature_maps[role] = role_recipe.fit(
            view, feature_log.counts[step.episode], network_targets, rng
        )
    cells = Cells(log, t, views, feature_maps)
    return Estimator(cells) if roles is None else setting._estimator(cells, rng)


def _network_targets(
    step: LoggedStep, n_actions: int, input_view: View, views: Mapping[str, View]
) -> Floats:
    """Return what features of `input_view` should predict: returns, actions and the other views."""
    taken = np.eye(n_actions)[step.action]
    returns = step.returns[:, None] - step.returns.mean()
    others = [view.without(input_view.names).clipped for view in views.values()]
    return np.hstack([returns, taken[:, 1:], row_products(taken, returns), *others])
