"""What a committee asks first: each policy beside today, who is swapped, and what it all means."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import tails
from bayes_onesided.data import columns
from bayes_onesided.evaluation.question import PAYOFF
from bayes_onesided.evaluation.results import PolicyValues
from bayes_onesided.report.blocks import Grid, Section, Style, amount, quoted
from bayes_onesided.report.review import Review
from bayes_onesided.report.verdict import Verdict

_TODAY = "Today"
_MOST_EXPLAINED = 12


def sections(review: Review, verdicts: dict[str, Verdict], style: Style) -> Iterator[Section]:
    if review.overall is None or (swaps := review.swaps) is None:
        return
    table, rows, swapped = PolicyValues(review.overall).summary(prob=style.prob), [], []
    error = table["sd"].max()
    for i, (name, row) in enumerate(table.iterrows()):
        gain_error = (row["gain_upper"] - row["gain_lower"]) / 4
        gain = (
            f"{style.money(row['gain'], gain_error)}\n"
            f"{style.between(row['gain_lower'], row['gain_upper'], gain_error)}"
        )
        figures = [
            f"{row['approval_rate']:.1%}",
            _rate(swaps.bad_rate[:, i], style),
            f"{style.money(row['mean'], error)}\n"
            f"{style.between(row['lower'], row['upper'], error)}",
        ]
        rows.append(
            [name, *figures, gain, verdicts[name].label] if i else [_TODAY, *figures, "", ""]
        )
        swapped.append(
            [
                name,
                _count(swaps.share_in[:, i], style),
                _rate(swaps.bad_rate_in[:, i], style),
                _count(swaps.share_out[:, i], style),
                _rate(swaps.bad_rate_out[:, i], style),
            ]
        )
    header = ["Policy", "Approval rate", "Bad rate", "Profit", "Gain over today", "Verdict"]
    note = f"Profit and gain are {style.per}. Under each estimate is its {style.interval}."
    yield Section("Today, and under each policy", [Grid(header, rows), f"{note} {_bad(review)}"])
    if not verdicts:
        return
    header = ["Policy", "Swapped in", "Their bad rate", "Swapped out", "Their bad rate"]
    note = (
        "Those swapped in are rejected today and would be approved, so their bad rate is an "
        "estimate. Those swapped out are approved today and would be rejected."
    )
    yield Section("Who is swapped in and out", [Grid(header, swapped[1:]), note])
    blocks: list = [
        f"The payoff is what an approval earns; a rejection earns 0. {_payoff(review, style)}"
    ]
    for position, (name, verdict) in enumerate(verdicts.items()):
        blocks.append(f"{quoted(name)}: {review.policies[name]}")
        blocks += [verdict.sentences] if 0 < position < _MOST_EXPLAINED else []
    yield Section("What the payoff and each policy are", blocks)


def _rate(draws: Floats, style: Style) -> str:
    if not np.isfinite(draws).all():
        return "–"
    low, high = np.quantile(draws, tails(style.prob))
    return f"{draws.mean():.1%}\n{low:.1%} to {high:.1%}"


def _count(shares: Floats, style: Style) -> str:
    share = max(0.0, float(shares.mean()))
    return f"{share:.1%}" + (f"\n{share * style.volume:,.0f} applicants" if style.volume else "")


def _level(review: Review, level: str) -> str:
    """Write a level of the outcome as the user's table spells it."""
    table = review.posterior.spec.table
    there = table.outcome == table.levels.index(level)
    label = columns.plain(table.frame[table.roles.outcome].iloc[there.argmax()])
    label = (f"{label:g}" if isinstance(label, float) else str(label)) if there.any() else level
    return f"{quoted(table.roles.outcome)} is {label.strip()}"


def _bad(review: Review) -> str:
    assert review.swaps is not None
    bad = review.swaps.bad
    losing = "its outcome loses money" + " on average" * bool(review.posterior.spec.table.levels)
    return f"A loan is bad if {losing if bad is None else _level(review, bad)}."


def _payoff(review: Review, style: Style) -> str:
    assert review.overall is not None
    table, question = review.posterior.spec.table, review.overall.question
    rows = table.course.booked | question.priced
    terms = question.ledger.amounts[PAYOFF][:, rows]

    def each(amounts: Floats, money: bool = True) -> str:
        mean = float(np.average(amounts, weights=table.weight[rows]))
        written = style.each.money(mean, 0) if money else amount(mean)
        return written + " on average" * bool(np.ptp(amounts) > 1e-9 * abs(mean))

    if table.levels:
        earned = zip(table.levels, [terms[0], *(terms[0] + terms[1:])], strict=True)
        words = "; ".join(f"{each(x)} if {_level(review, level)}" for level, x in earned)
    else:
        words = (
            f"{each(terms[1], False)} times {quoted(table.roles.outcome)}, plus {each(terms[0])}"
        )
    unbooked = " An offer that is not taken up earns 0." * (table.roles.booked is not None)
    return f"A loan earns {words}.{unbooked}"
