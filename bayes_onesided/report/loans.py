"""Sections on loans over time: default curves, and new loans against what was expected."""

from functools import partial
from typing import Any

from bayes_onesided._util.checks import percent
from bayes_onesided.loans.curves import DefaultCurve, DefaultsByAge, brief_summary
from bayes_onesided.loans.monitor import SET_ASIDE, Monitor, MonitorDraws
from bayes_onesided.report.blocks import Grid, Picture, Section, Style, quoted


def curves(record: DefaultsByAge, style: Style, unit: str) -> Section:
    """Lay out default curves, whose ages are in the `unit`, such as "months"."""
    result = DefaultCurve(record)
    table = brief_summary(result.summary(prob=style.prob), record.by)
    first_header = (
        f"Age, in {unit}" if record.by is None else f"{record.by}, at the end of the term"
    )
    rows = [
        [str(name), f"{r['mean']:.1%}", f"{r.lower:.1%} to {r.upper:.1%}", percent(r.known)]
        for name, r in table.dropna().iterrows()
    ]
    opening = (
        f"This is the share of {record.whose} that go bad as they age. Where a loan is still "
        "running or was never made, its fate is forecast from older loans like it."
    )
    grid = Grid([first_header, "Gone bad", style.interval, "Loans whose fate is known"], rows)
    picture = Picture(partial(_by_age, result, style, unit), "Defaults by the age of the loan.")
    by = "" if record.by is None else f", by {quoted(record.by)}"
    return Section(f"When loans go bad{by}", [opening, grid, picture])


def new_loans(record: MonitorDraws, style: Style, unit: str) -> Section:
    result = Monitor(record)
    rows = [
        [
            f"{record.by}: {name}" if name in record.segments else str(name).capitalize(),
            *(f"{count:,.0f}" for count in (r.loans, r.defaults)),
            *(
                ["", "", "The model cannot read them"]
                if name == SET_ASIDE
                else [
                    f"{r.expected:,.0f}",
                    f"{r.lower:,.0f} to {r.upper:,.0f}",
                    "Too many" if r.alarm else "No alarm",
                ]
            ),
        ]
        for name, r in result.summary(prob=style.prob).iterrows()
    ]
    more = "More" if result.alarm else "No more"
    if record.as_of is None:
        title, opening = (
            "How the new loans are doing",
            f"{more} of the new loans have defaulted than chance explains. They are parted by what "
            "the old process would most likely have decided"
            + (f", and by {quoted(record.by)}." if record.segments else "."),
        )
    else:
        title, opening = (
            f"A back-test from {record.as_of}",
            f"The model was fitted again on what was known on that day. {more} loans defaulted "
            "afterwards than that fit and chance explain. This tests only loans that were made, "
            "and not what is said of rejected applicants.",
        )
    header = ["Which loans", "Number", "Defaults", "Expected", f"{style.prob:.0%} range", "Verdict"]
    picture = Picture(partial(_by_age, result, style, unit), "Defaults so far, by age.")
    return Section(title, [opening, Grid(header, rows), picture])


def _by_age(result: DefaultCurve | Monitor, style: Style, unit: str) -> Any:
    """Draw a result whose horizontal axis is the loans' age."""
    ax = result.plot(prob=style.prob)
    ax.set_xlabel(f"Age of the loan, in {unit}".replace("$", r"\$"))
    return ax
