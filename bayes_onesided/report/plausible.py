"""The range of γ that a decision should survive, and each policy's gain along it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats, crossings
from bayes_onesided._util.checks import Check
from bayes_onesided.diagnostics.direction import recorded_selection
from bayes_onesided.evaluation.question import Question, point_values
from bayes_onesided.evaluation.values import Values, mean_outcomes
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.influence.totals import add_up

# The checks whose failure means that the evidence on γ misleads, and is not merely thin.
MISLEADING = (
    "shadow assumption",
    "sources agree",
    "direction",
    "one root",
    "plausibility",
    "undeclared rule",
)
_POINTS = 7
_STRONG = 0.75  # in default prior SDs: for two levels, an odds ratio of 4.5


@dataclass(frozen=True, eq=False)
class Stress:
    """At each γ of a `grid`: the rejects' mean outcome, and the `gains` as (γ, policy).

    If groups have a γ each, they move through their ranges together, and the grid is their mean.
    """

    grid: Floats
    centre: float
    rejects: Floats
    gains: Floats

    def tipping(self, margin: Floats) -> float | None:
        """Return the γ nearest to the centre at which a margin changes sign, if there is one."""
        found = (float(at) for _, at in crossings(self.grid, margin))
        return min(found, key=lambda at: abs(at - self.centre), default=None)


def misled(checks: Mapping[str, Check]) -> list[str]:
    """Name the checks that say the evidence on γ misleads."""
    doubted = {"direction": ("warn", "fail")}
    return [name for name in MISLEADING if checks[name].verdict in doubted.get(name, ("fail",))]


def plausible_range(scan: Evidence, checks: Mapping[str, Check]) -> tuple[float, float]:
    """Return the posterior's 90% interval, widened as far as its evidence is open to doubt.

    A lone shadow or a fixed value may be wrong unseen, so the range then takes in no selection,
    and selection as strong as the covariates'. After a failed check it also takes in what each
    better source says alone or, without one, strong selection.
    """
    ends, model, fixed = [*scan.density.quantile([0.05, 0.95])], scan.model, scan.prior.fixed
    better = [] if fixed else [s for s in scan.measured if s is not scan.find(Shadow)]
    if scan.rests_on_one_assumption or fixed:
        ends += [0.0, recorded_selection(model, model.rows.judged)]
    if misled(checks):
        ends += [x for source in better for x in scan.given([source]).quantile([0.05, 0.95])]
        if not better:
            sign = np.sign(recorded_selection(model, np.ones(len(model.rows))))
            ends += [0.0, *(_STRONG * scan.unit * s for s in ([sign] if sign else [-1, 1]))]
    return float(min(ends)), float(max(ends))


def stress(values: Values, checks: Mapping[str, Check]) -> Stress | None:
    """Value the policies along the plausible range, unless γ plays no part."""
    influence = values.influence
    if not influence.spec.likelihood.judged:
        return None
    low, high = np.array([plausible_range(part, checks) for part in influence.evidence]).T
    path = np.linspace(low, high, _POINTS if (high > low).any() else 1)
    everyone, rejects, worth = Question.mean(influence.spec.table), [], []
    for selection in path:
        pseudo = influence.point(selection)
        rejects.append(mean_outcomes(add_up(pseudo, everyone.ledger).held())[0, 0, -1])
        worth.append(point_values(pseudo, values.question))
    grid, centre = (
        path.mean(axis=1),
        float(np.median(influence.posterior.draws.selection, axis=0).mean()),
    )
    return Stress(
        grid,
        centre,
        np.array(rejects),
        np.array(worth) - np.array(worth)[:, [values.question.base]],
    )
