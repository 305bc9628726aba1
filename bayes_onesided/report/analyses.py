"""The analyst's further results: scores, a test cell, fairness and drift."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bayes_onesided._util.checks import percent
from bayes_onesided.data.table import Table
from bayes_onesided.evaluation.disparity import Disparities
from bayes_onesided.loans.curves import DefaultsByAge
from bayes_onesided.loans.monitor import MonitorDraws
from bayes_onesided.questions.population.record import Population
from bayes_onesided.report import loans
from bayes_onesided.report.blocks import (
    Grid,
    Picture,
    Section,
    Style,
    amount,
    format_chance,
    quoted,
)
from bayes_onesided.report.outcomes import bad_loan_sentence, period_words
from bayes_onesided.report.review import Review
from bayes_onesided.results.disparity import Disparity
from bayes_onesided.scorecards.metrics import ScoreMetricsRecord
from bayes_onesided.scorecards.planning.plan import PlanRecord
from bayes_onesided.scorecards.planning.results import Plan
from bayes_onesided.scorecards.results import ScoreMetrics

# More than these would crowd a plot or a table.
_MAX_GROUPS_DRAWN = 20
_MAX_SCORES_DRAWN = 4
_MAX_DRIFT_COLUMNS = 15
_DESIGNS = {
    "now": "Now",
    "no test": "After waiting, with no test",
    "even": "The same budget, at one chance for every reject",
    "plan": "This plan",
}


def analysis_sections(review: Review, style: Style) -> Iterator[Section]:
    """Yield a section for any other population, and for each of the further records."""
    records = {"values": review.values, "cut-offs": review.cutoffs}
    for name, record in records.items():
        if record and record.population:
            yield _drift_section(record.population, name)
    unit = period_words(review.posterior.spec.table)
    makers = _SECTIONS | {
        ScoreMetricsRecord: partial(_scores_section, book=review.posterior.spec.table),
        DefaultsByAge: partial(loans.curves, unit=unit),
        MonitorDraws: partial(loans.new_loans, unit=unit),
    }
    for other in review.others:
        if type(other) not in makers:
            raise TypeError(
                "include= takes what fit.score_metrics, fit.plan_test, fit.default_curve, "
                "fit.monitor and values.disparity return. "
                f"The report has no section for a record of {type(other).__name__}. Pass values, "
                "a policy, cut-offs and sensitivity studies under their own names."
            )
        yield makers[type(other)](other, style)


def _drift_section(population: Population, name: str) -> Section:
    table = population.drift.nlargest(_MAX_DRIFT_COLUMNS, "psi")
    header = ["Column", "Mean in the book", "Mean among them", "Stability index", "Out of range"]
    rows = [
        [
            str(column),
            amount(r.book_mean),
            amount(r.population_mean),
            f"{r.psi:.2f}",
            _format_share(r.outside),
        ]
        for column, r in table.iterrows()
    ]
    opening = (
        f"The {name} on this page are for {population.table.total_weight:,.0f} other applicants, "
        "and not for the book itself. They assume that people who look alike behave as they did "
        "in the book. The table shows the columns that moved most. By the usual rule of thumb, a "
        "population stability index under 0.1 is a small shift, and one over 0.25 a large one."
    )
    return Section(f"The applicants behind the {name}", [opening, Grid(header, rows)])


def _scores_section(record: ScoreMetricsRecord, style: Style, book: Table) -> Section:
    result = ScoreMetrics(record)
    table = result.summary(prob=style.prob)
    header = [
        "Score",
        "AUC",
        style.interval,
        "Gini",
        "KS",
        "AUC, approved only",
        "Gini, approved only",
    ]
    rows = [
        [
            str(name),
            _format_decimal(r.auc),
            f"{_format_decimal(r.auc_lower)} to {_format_decimal(r.auc_upper)}",
            *map(_format_decimal, (r.gini, r.ks, r.approved_auc, r.approved_gini)),
        ]
        for name, r in table.iterrows()
    ]
    blocks: list[Any] = [
        "A score will decide every applicant, so it is judged here on all of them, the rejected "
        "included. The usual figures use only approved loans, which the past process picked. "
        + bad_loan_sentence(book, record.bad_levels),
        Grid(header, rows),
    ]
    if len(table) > 1:
        best, second = table["auc"].nlargest(2).index
        lead = result.compare(best, second, prob=style.prob).loc["auc"]
        blocks.append(
            f"{quoted(best)} has the highest AUC. It leads {quoted(second)} by "
            f"{_format_decimal(lead['mean'])} ({style.interval} {_format_decimal(lead['lower'])} "
            f"to {_format_decimal(lead['upper'])}), and the chance that it is the better of the "
            f"two is {format_chance(lead['p_better'])}."
        )
    if len(table) <= _MAX_SCORES_DRAWN:
        draw = partial(result.plot, var="calibration", prob=style.prob)
        blocks.append(Picture(draw, "A good score has a bad rate that falls steeply across bands."))
    return Section("How well the scores rank applicants", blocks)


def _plan_section(record: PlanRecord, style: Style) -> Section:
    plan, total_style = Plan(record), Style(style.prob, None, style.currency)
    bands, designs = plan.summary(prob=style.prob), plan.forecast(prob=style.prob)
    error = plan.cost / 10
    conclusion = (
        "so it pays for itself"
        if plan.worth > plan.cost
        else "so this decision alone does not repay it"
    )
    lottery_rows = [
        [
            str(band),
            f"{r.rejects:,.0f}",
            _format_share(r.chance),
            f"{r.loans:,.0f}",
            total_style.money(r.cost, error),
        ]
        for band, r in bands.iterrows()
    ]
    forecast_rows = [
        [_DESIGNS[str(name)], f"{r.loans:,.0f}", f"±{style.money(r.width / 2, r.sd)}"]
        for name, r in designs.iterrows()
    ]
    blocks = [
        f"Among the next {record.volume:,.0f} applications, approve about "
        f"{bands['loans'].sum():,.0f} rejects at random, with the chances below. The expected "
        f"loss on them is {total_style.money(plan.cost, error)}. The better decision that follows "
        f"is expected to earn {total_style.money(plan.worth, error)} on {record.horizon:,.0f} "
        f"applications, {conclusion}.",
        Grid(
            [str(record.bands.name), "Rejects", "Chance", "Test loans", "Expected loss"],
            lottery_rows,
        ),
        f"Once those loans have matured, the policy's gain {style.per} should be known this well:",
        Grid(["When", "Test loans", f"Margin of the {style.interval}"], forecast_rows),
        Picture(partial(plan.plot, var="width", prob=style.prob), "What other budgets would buy."),
    ]
    return Section("What to test next", blocks)  # type: ignore[arg-type]


def _fairness_section(record: Disparities, style: Style) -> Section:
    result = Disparity(record)
    table = result.summary(prob=style.prob)
    header = [str(record.by), "Approval rate", "Ratio to the reference", style.interval]
    header += ["Good applicants declined", style.interval]
    rows = [
        [
            str(group),
            _format_share(r.approval_rate),
            _format_decimal(r.approval_ratio, 2),
            f"{_format_decimal(r.approval_ratio_lower, 2)} "
            f"to {_format_decimal(r.approval_ratio_upper, 2)}",
            _format_share(r.good_declined),
            f"{_format_share(r.good_declined_lower)} to {_format_share(r.good_declined_upper)}",
        ]
        for group, r in table.iterrows()
    ]
    blocks: list[Any] = [
        f"Each group's approval rate under {quoted(record.policy)} is set against that of "
        f"{quoted(record.reference)}. The share of good applicants declined includes past rejects, "
        "whose outcomes are inferred. These figures describe a difference between groups, and do "
        "not say what causes it.",
        Grid(header, rows),
    ]
    if len(table) <= _MAX_GROUPS_DRAWN:
        caption = "The dotted line is the reference group."
        blocks.append(Picture(partial(result.plot, prob=style.prob), caption))
    return Section(f"How {quoted(record.policy)} treats each group of {record.by}", blocks)


def _format_share(value: float) -> str:
    return percent(value) if np.isfinite(value) else "–"


def _format_decimal(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f}".replace("-", "−") if np.isfinite(value) else "–"


_SECTIONS: dict[type, Callable[[Any, Style], Section]] = {
    PlanRecord: _plan_section,
    Disparities: _fairness_section,
}
