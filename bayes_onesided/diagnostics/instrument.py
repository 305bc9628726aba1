"""Does the instrument move approval, and does it look as if it were assigned at random?"""

import numpy as np
from scipy.special import ndtr

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided._util.seeds import design_effect
from bayes_onesided.diagnostics.moments import linear_columns
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.specification.instrument import WEAK_F

_FALSE_ALARM_RATE = 0.01
_SORTED_CORRELATION = 0.2


def instrument_strength(influence: InfluenceFunctions) -> Check:
    """Grade the first stage: the F statistic of the instrument's effect on approval."""
    spec, measure = influence.spec, "F statistic of the instrument's effect on approval"
    term, name = spec.instrument, spec.table.roles.instrument
    assert term is not None
    if not term.usable:
        advice = (
            f"Given the covariates, the instrument {name!r} does not clearly move approval. So it "
            "is left out, and the answer is as it would be without it."
        )
        return Check(measure, term.strength, "warn", advice)
    rows = spec.rows
    judged = rows.in_approval_regression > 0
    values, weight, approved = term.values[judged], rows.weight[judged], rows.approved[judged]
    low, high = (
        percent(np.average(approved[side], weights=weight[side]))
        for side in (values < 0, values >= 0)
    )
    words = ("the stricter", "the more lenient") if term.labels else ("its lower", "its higher")
    advice = (
        f"The instrument {name!r} moves approval, from {low} under {words[0]} "
        f"{'labels' if term.labels else 'values'} to {high} under {words[1]}."
    )
    verdict = grade(term.strength, warn=2 * WEAK_F, fail=0)
    weak = " That is a weak effect for a table of this size, so it counts for little."
    return Check(measure, term.strength, verdict, advice + weak * (verdict == "warn"))


def instrument_balance(influence: InfluenceFunctions) -> Check:
    """Test the instrument's correlation with each plain term, among the judged rows.

    The p-value is Bonferroni's. A number may follow the covariates by its nature, and only warns.
    Leniency is measured given them, so a strong tie to one means that cases were sorted.
    """
    spec, measure = influence.spec, "the instrument's largest correlation with a covariate"
    term, name, rows = spec.instrument, spec.table.roles.instrument, spec.rows
    assert term is not None
    design, weight = spec.designs.covariates, rows.weight * rows.in_approval_regression
    tests = dict[str, tuple[float, float]]()
    for label, column in linear_columns(design, rows.covariates, design.width).items():
        if term.usable and label not in design.learned and np.ptp(column[weight > 0]):
            centred = column - np.average(column, weights=weight)
            products = weight * centred * term.values
            errors = products - weight * products.sum() / weight.sum()
            variance = errors @ errors * design_effect(rows.cluster, errors)
            correlation = products.sum() / np.sqrt(weight @ centred**2 * weight.sum())
            z = products.sum() / np.sqrt(variance + 1e-300)
            tests[label] = float(abs(z)), float(abs(correlation))
    if not tests:
        return Check(measure, np.nan, "untestable", "It takes a usable instrument and a covariate.")
    tied = {k: r for k, (z, r) in tests.items() if 2 * len(tests) * ndtr(-z) < _FALSE_ALARM_RATE}
    if not tied:
        advice = (
            f"The instrument {name!r} is as balanced on the covariates as a random one would be. "
            "Sorting by what was not recorded cannot be tested."
        )
        return Check(measure, max(r for _, r in tests.values()), "ok", advice)
    worst = max(tied, key=tied.__getitem__)
    advice = (
        f"The instrument {name!r} goes with {worst!r} (a correlation of {tied[worst]:.2f}), so it "
        "was not assigned wholly at random. The model allows for the covariates, but the answer is "
        "biased if cases were also sorted by something that the table lacks, or if the column was "
        "filled in after the decision. If so, leave instrument= out."
    )
    verdict = grade(tied[worst], warn=0, fail=_SORTED_CORRELATION if term.labels else np.inf)
    return Check(measure, tied[worst], verdict, advice)
