"""What a committee asks first: each policy's figures, its swap sets, and the next batch."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import gain_table
from bayes_onesided.evaluation.cutoffs import PROPOSAL
from bayes_onesided.questions.ledgers import PAYOFF
from bayes_onesided.questions.policies import BASELINE, STATUS_QUO
from bayes_onesided.questions.policy_words import describe_policy
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import actions_of
from bayes_onesided.report.blocks import (
    PRICES,
    Grid,
    Picture,
    Section,
    Style,
    amount,
    format_chance,
    quoted,
    rate_cell,
)
from bayes_onesided.report.outcomes import bad_loan_sentence, recorded_as
from bayes_onesided.report.review import TODAY, Review
from bayes_onesided.report.verdict import PolicyVerdict
from bayes_onesided.results.forecast import Forecast

_MAX_EXPLAINED = 12  # To keep the page short, no more policies get their reasons or a plot.


def sections(review: Review, verdicts: dict[str, PolicyVerdict], style: Style) -> Iterator[Section]:
    """Yield the sections that compare the policies, if the review has any."""
    if review.overall is None or (swaps := review.swaps) is None:
        return
    question, table = review.overall.question, review.summary(style.prob)
    against, titles = review.against(question.baseline), _titles(review, question)
    rates = table.filter(["approval_rate", "referral_rate"])
    rows, swap_rows = [], []
    for name, title in titles.items():
        i = question.names.index(name)
        figures = [f"{rate:.1%}" for rate in rates.loc[name]]
        figures[1:] = figures[1:] if i else [""] * (len(figures) - 1)
        figures += [
            rate_cell(swaps.bad_rate[:, i], style),
            _money_cell(table, name, "mean", style),
        ]
        if name not in verdicts:
            rows.append([title, *figures, "", ""])
            continue
        rows.append(
            [title, *figures, _money_cell(table, name, "gain", style), verdicts[name].label]
        )
        moved_in = (
            _count_cell(swaps.share_in[:, i], style),
            rate_cell(swaps.bad_rate_in[:, i], style),
        )
        moved_out = (
            _count_cell(swaps.share_out[:, i], style),
            rate_cell(swaps.bad_rate_out[:, i], style),
        )
        swap_rows.append([title, *moved_in, *moved_out])
    header = ["Policy", *(name.replace("_", " ").capitalize() for name in rates), "Bad rate"]
    header += ["Profit", f"Gain over {against}", "Verdict"]
    note = (
        f"Profit and gain are {style.per}, in the long run. Under each estimate is its "
        f"{style.interval}. {_bad_loan_sentence(review)} {PRICES}"
        + " Past decisions are charged nothing for their referrals."
        * ("referral_rate" in table)
    )
    yield Section(f"Each policy, beside {against}", [Grid(header, rows), note])
    yield _batch_section(review, titles, style)
    if not verdicts:
        return
    header = ["Policy", "Swapped in", "Their bad rate", "Swapped out", "Their bad rate"]
    tense = "are {} today" if against == TODAY else "were {} in the past"
    note = (
        f"Those swapped in {tense.format('rejected')} and would be approved, so their bad rate is "
        f"an estimate. Those swapped out {tense.format('approved')} and would be rejected."
    )
    yield Section("Who is swapped in and out", [Grid(header, swap_rows), note])
    blocks: list = [
        f"The payoff is what an approval earns; a rejection earns 0. "
        f"{_payoff_sentence(review, style)}"
    ]
    actions, money = actions_of(question.ledger), partial(style.per_applicant.money, error=0)

    def in_words(name: str) -> str:
        policy_actions, book = actions[question.names.index(name)], review.posterior.spec.table
        return describe_policy(book, policy_actions, question.descriptions[name], money)

    if question.baseline_position:
        blocks.append(f"{titles[question.baseline]}: {in_words(question.baseline)}")
    for position, (name, verdict) in enumerate(verdicts.items()):
        blocks.append(f"{titles[name] if review.choice else quoted(name)}: {in_words(name)}")
        blocks += [verdict.sentences] if 0 < position < _MAX_EXPLAINED else []
    yield Section("What the payoff and each policy are", blocks)


def _titles(review: Review, question: Question) -> dict[str, str]:
    """Return each policy's title in a table: the status quo, the baseline, and then the others."""
    base, titles = question.baseline, {STATUS_QUO: "Past decisions"}
    if review.against(base) == TODAY:
        show_name = base not in (STATUS_QUO, BASELINE) and base.lower() != TODAY
        titles[base] = "Today" + f" ({base})" * show_name
    if review.choice:
        titles[PROPOSAL] = PROPOSAL.capitalize()
    return titles | {name: name for name in question.names if name not in titles}


def _batch_section(review: Review, titles: dict[str, str], style: Style) -> Section:
    """Lay out the predictive range for one batch beside the long-run interval, and under stress."""
    unstressed, *stressed = review.outlooks
    total_style, base = Style(style.prob, 1, style.currency), unstressed.baseline
    shown_titles = {
        name: title for name, title in titles.items() if name == base or name != STATUS_QUO
    }
    long_run = gain_table(unstressed.idata["posterior"].to_dataset(), style.prob)

    def grid(table: pd.DataFrame, long_run: pd.DataFrame | None = None) -> Grid:
        header, rows = ["Policy", "Loans", "Bad loans", "Profit", "Gain", "Chance of a gain"], []
        for name, title in shown_titles.items():
            row = table.loc[name]
            counts = (
                "{:,.0f}\n{:,.0f} to {:,.0f}".format(*row[[k, f"{k}_lower", f"{k}_upper"]])
                for k in ("loans", "bad_loans")
            )
            gain = [
                _money_cell(table, name, "gain", total_style, long_run),
                format_chance(row["p_better"]),
            ]
            profit = _money_cell(table, name, "mean", total_style, long_run)
            rows.append([title, *counts, profit, *(["", ""] if name == base else gain)])
        return Grid(header, rows)

    blocks: list = [
        f"One batch of {unstressed.volume:,.0f} applications, such as a quarter's, also has the "
        "luck of who applies and who defaults. Under each figure is the range that should hold "
        f"{style.prob:.0%} of such batches. The long-run interval is narrower, since it is for "
        "their average. Neither allows for a change in the economy.",
        grid(Forecast(unstressed).summary(prob=style.prob), long_run),
    ]
    if 1 < len(shown_titles) <= _MAX_EXPLAINED:
        draw = partial(Forecast(unstressed).plot, var="gain", prob=style.prob)
        blocks.append(Picture(draw, "Each policy's gain in one batch, and in the long run."))
    for outlook in stressed:
        blocks += [
            f"A stressed case: if every applicant's odds of going bad were {outlook.stress:g} "
            "times what they have been, the same batch would bring this.",
            grid(Forecast(outlook).summary(prob=style.prob)),
        ]
    return Section(f"The next {unstressed.volume:,.0f} applications", blocks)


def _money_cell(
    table: pd.DataFrame, name: str, column: str, style: Style, long_run: pd.DataFrame | None = None
) -> str:
    """Write a policy's `mean` or `gain`, with its interval and any `long_run` interval below it."""
    lower, upper = ("lower", "upper") if column == "mean" else ("gain_lower", "gain_upper")
    estimates = table if long_run is None else long_run
    errors = (estimates[upper] - estimates[lower]) / 4
    error = errors.max() if column == "mean" else errors[name]  # Profits are rounded alike.
    lines = [style.money(estimates[column][name], error)]
    for label, intervals in (("", table), ("long run: ", long_run)):
        if intervals is not None:
            lines.append(
                label + style.between(intervals[lower][name], intervals[upper][name], error)
            )
    return "\n".join(lines)


def _count_cell(shares: Floats, style: Style) -> str:
    share = max(0.0, float(shares.mean()))
    return f"{share:.1%}" + (f"\n{share * style.volume:,.0f} applicants" if style.volume else "")


def _bad_loan_sentence(review: Review) -> str:
    assert review.swaps is not None
    table, levels = review.posterior.spec.table, review.swaps.bad_levels
    if levels or (review.choice and review.choice.curve.bad is not None):
        return bad_loan_sentence(table, levels)
    return "A bad loan is one that loses money."


def _payoff_sentence(review: Review, style: Style) -> str:
    assert review.overall is not None and review.swaps is not None
    table, question = review.posterior.spec.table, review.overall.question
    rows = table.funnel.booked | question.all_have_payoff
    terms = question.ledger.amounts[PAYOFF][:, rows]

    def describe_amounts(amounts: Floats, money: bool = True) -> str:
        mean = float(np.average(amounts, weights=table.weight[rows]))
        written = style.per_applicant.money(mean, 0) if money else amount(mean)
        return written + " on average" * bool(np.ptp(amounts) > 1e-9 * abs(mean))

    if table.levels:
        earned = zip(table.levels, [terms[0], *(terms[0] + terms[1:])], strict=True)
        fates = {level: f"is {recorded_as(table, level)}" for level in table.levels}
        if review.swaps.bad is not None:
            fates = dict.fromkeys(fates, "is good") | {review.swaps.bad: "goes bad"}
        words = ", and ".join(f"{describe_amounts(x)} if it {fates[level]}" for level, x in earned)
    else:
        words = (
            f"{describe_amounts(terms[1], False)} times {quoted(table.roles.outcome)}, "
            f"plus {describe_amounts(terms[0])}"
        )
    unbooked = " An offer that is not taken up earns 0." * (table.roles.booked is not None)
    return f"A loan earns {words}.{unbooked}"
