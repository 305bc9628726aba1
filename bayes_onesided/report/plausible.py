"""The range of γ that a decision should survive, and each policy's gain along it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats, zero_crossings
from bayes_onesided._util.checks import Check
from bayes_onesided.diagnostics.direction import covariate_selection
from bayes_onesided.estimation.totals import add_up
from bayes_onesided.evaluation.totals import mean_totals, point_values
from bayes_onesided.evaluation.values import ValueDraws, mean_outcomes
from bayes_onesided.evidence.instrument import Instrument
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.questions.question import Question

# The checks whose failure means that the evidence on γ misleads, and is not merely weak.
MISLEADING = (
    "shadow assumption",
    "sources agree",
    "direction",
    "one root",
    "plausibility",
    "undeclared rule",
    "instrument balance",
)
# The gains are interpolated between values of γ this many default prior SDs apart, if that takes
# no more than so many steps.
_GRID_STEP, _MAX_STEPS = 0.125, 6
_STRONG_SELECTION = 0.75  # In default prior SDs. For two levels it is an odds ratio of 4.5.


@dataclass(frozen=True, eq=False)
class Stress:
    """The rejects' mean outcome, (γ,), and the policies' `gains`, (γ, policy), along a `grid` of γ.

    `centre` is the posterior median of γ. If groups have a γ each, they move through their ranges
    together, and the grid is their mean. `rejected_range` spans those means and the fit's own 90%
    interval, which has the doubt that γ does not explain, as about those whom a rule rejected.
    """

    grid: Floats
    centre: float
    rejected_means: Floats
    rejected_range: Floats
    gains: Floats

    def tipping(self, margin: Floats) -> float | None:
        """Return the γ nearest to the centre at which a margin changes sign, if there is one."""
        roots = (float(at) for _, at in zero_crossings(self.grid, margin))
        return min(roots, key=lambda at: abs(at - self.centre), default=None)


def misleading_checks(checks: Mapping[str, Check]) -> list[str]:
    """Name the checks that say the evidence on γ misleads."""
    doubted = {"direction": ("warn", "fail")}
    made = (name for name in MISLEADING if name in checks)
    return [name for name in made if checks[name].verdict in doubted.get(name, ("fail",))]


def plausible_range(evidence: Evidence, checks: Mapping[str, Check]) -> tuple[float, float]:
    """Return γ's 90% posterior interval, widened as far as its evidence is open to doubt.

    A lone shadow, an instrument or a fixed γ may be wrong without any check showing it. The range
    then also covers γ = 0, and selection as strong as the covariates'. After a failed check it also
    covers what each other source says alone or, if there is none, 0 and strong selection.
    """
    ends, model, fixed = (
        [*evidence.density.quantile([0.05, 0.95])],
        evidence.model,
        evidence.prior.fixed,
    )
    safer_sources = (
        []
        if fixed
        else [s for s in evidence.table_sources if not isinstance(s, Shadow | Instrument)]
    )
    untested_instrument = evidence.find(Instrument) and not safer_sources
    if evidence.rests_on_one_assumption or untested_instrument or fixed:
        ends += [0.0, covariate_selection(model, model.rows.judged)]
    if misleading_checks(checks):
        ends += [
            x
            for source in safer_sources
            for x in evidence.posterior_given([source]).quantile([0.05, 0.95])
        ]
        if not safer_sources:
            sign = np.sign(covariate_selection(model, np.ones(len(model.rows))))
            ends += [
                0.0,
                *(
                    _STRONG_SELECTION * evidence.default_sd * s
                    for s in ([sign] if sign else [-1, 1])
                ),
            ]
    return float(min(ends)), float(max(ends))


def stress(values: ValueDraws, checks: Mapping[str, Check]) -> Stress | None:
    """Value the policies along the plausible range, unless γ plays no part."""
    influence = values.influence
    if not influence.spec.likelihood.judged:
        return None
    low, high = np.array([plausible_range(evidence, checks) for evidence in influence.evidence]).T
    steps = np.ceil(np.max(high - low) / influence.spec.default_selection_sd / _GRID_STEP)
    path = np.linspace(low, high, 1 + int(min(steps, _MAX_STEPS)))
    mean_question, rejected_means, policy_values = Question.mean(influence.spec.table), [], []
    for selection in path:
        pseudo = influence.point_estimate(selection)
        rejected_means.append(
            mean_outcomes(add_up(pseudo, mean_question.ledger).clipped())[0, 0, -1]
        )
        policy_values.append(point_values(pseudo, values.question))
    totals = mean_totals(influence, "debiased")
    ends = [*rejected_means, *np.quantile(mean_outcomes(totals)[:, 0, -1], [0.05, 0.95])]
    grid, centre = (
        path.mean(axis=1),
        float(np.median(influence.posterior.draws.selection, axis=0).mean()),
    )
    return Stress(
        grid,
        centre,
        np.array(rejected_means),
        np.array([min(ends), max(ends)]),
        np.array(policy_values) - np.array(policy_values)[:, [values.question.baseline_position]],
    )
