"""Q and V at every step of a log, under any weights on its episodes."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.checks import rarity_checks
from bayes_onesided.improve.estimators.estimator import Cells, Estimator
from bayes_onesided.improve.estimators.features import (
    NO_FEATURES,
    FeatureMap,
    StepFeatures,
)
from bayes_onesided.improve.estimators.regression import Basis, RegressionTarget
from bayes_onesided.improve.estimators.support import ActionSupport, never_logged
from bayes_onesided.improve.overlap.actions import Positivity
from bayes_onesided.improve.settings import Setting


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
    """Step `t`'s Q and V as functions of the observation."""

    features: FeatureMap
    coefficients: Coefficients
    support: list[ActionSupport]
    overlap: Positivity
    t: int

    def __call__(self, view: View) -> tuple[Floats, Floats]:
        """Return Q by draw, row and action, and V by draw and row."""
        basis = self.features(view)
        q = basis.predict(self.coefficients.q).mT
        unidentified = self.overlap.unidentified(self.t, view)
        q[:, unidentified | never_logged(self.support, view, basis)] = np.nan
        return q, basis.predict(self.coefficients.v)


class Values:
    """A setting's estimators of Q and V, one for each step of a log.

    If a white box's features have trees, `rough` holds the same estimators with rough trees. The
    change from those to these measures the error that the trees leave: see `extrapolation_factors`.
    """

    def __init__(
        self,
        log: Log,
        setting: Setting,
        features: Mapping[str, StepFeatures],
        overlap: Positivity,
        rng: np.random.Generator,
    ) -> None:
        self.log, self.overlap, self.rough = log, overlap, None
        if rough := {t: r for t, full in features.get("both", {}).items() if (r := full.rough())}:
            self.rough = Values(log, setting, {**features, "both": rough}, overlap, deepcopy(rng))
        self.estimators = [
            _estimator(log, t, setting, features, rng) for t in range(len(log.steps))
        ]

    def coefficients(self, weights: Floats) -> list[Coefficients]:
        """Recompute every stage at every step, for each draw of the weights."""
        steps = []
        for estimator, ruled_out in zip(self.estimators, self.overlap.ruled_out, strict=True):
            draws = estimator.cells.reweight(weights)
            targets = estimator.targets(draws)
            steps.append(_regress(estimator.cells, draws.returns_target, estimator.basis, targets))
            steps[-1].average_q[:, ruled_out] = np.nan
        return steps

    def value_functions(self, batches: Iterable[list[Coefficients]]) -> list[ValueFunctions]:
        """Join batches of draws into each step's Q and V."""
        return [
            ValueFunctions(
                estimator.cells.feature_maps["observed"],
                Coefficients(*map(np.concatenate, zip(*step_batches, strict=True))),
                estimator.cells.observed_support,
                self.overlap,
                t,
            )
            for t, (estimator, step_batches) in enumerate(
                zip(self.estimators, zip(*batches, strict=True), strict=True)
            )
        ]

    def extrapolated(self, steps: list[ValueFunctions], factors: Floats) -> list[ValueFunctions]:
        """Move each draw of Q by its factor times the change from rough trees to full ones."""
        if self.rough is None:
            return steps
        logged, moved = self.log.counts[None].astype(float), []
        for step, full, rough in zip(
            steps, self.coefficients(logged), self.rough.coefficients(logged), strict=True
        ):
            coefficients = (
                drawn + np.multiply.outer(factors, np.nan_to_num(a - b)[0])
                for drawn, a, b in zip(step.coefficients, full, rough, strict=True)
            )
            moved.append(replace(step, coefficients=Coefficients(*coefficients)))
        return moved

    @cached_property
    def estimate(self) -> list[ValueFunctions]:
        """Q and V with the episodes weighted as logged."""
        steps = self.value_functions([self.coefficients(self.log.counts[None].astype(float))])
        return self.extrapolated(steps, np.ones(1))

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


def extrapolation_factors(draws: int, rng: np.random.Generator) -> Floats:
    """Return draws of the trees' remaining error, as a multiple of their last improvement.

    Rough trees are taken to have twice the error of full ones, so Richardson extrapolation adds the
    change between them once more. The true rate is unknown, so the multiple is Normal(1, 1).
    """
    return rng.normal(1, 1, draws)


def _regress(
    cells: Cells, returns: RegressionTarget, basis: Basis, targets: Iterable[RegressionTarget]
) -> Coefficients:
    """Regress each action's target on `basis` for Q, and the returns on the observation for V."""
    q, averages = zip(*((basis.fit(target), target.mean()) for target in targets), strict=True)
    v = cells.bases["observed"].fit(returns)
    return Coefficients(np.stack(q, axis=1), v, np.stack(averages, axis=1), returns.mean())


def _estimator(
    log: Log,
    t: int,
    setting: Setting,
    features: Mapping[str, StepFeatures],
    rng: np.random.Generator,
) -> Estimator:
    """Return the estimator for step `t`."""
    views = {"observed": log.observations(t)}
    if not len(log.steps[t].episode):
        return Estimator(Cells(log, t, views, {"observed": NO_FEATURES}))
    roles = setting._views(log, t)
    views |= roles or {}
    cells = Cells(log, t, views, {role: features[role][t] for role in views})
    return Estimator(cells) if roles is None else setting._estimator(cells, rng)
