"""The end of the appendix, for a validator: a back-test, the scores' drift and every term."""

from collections.abc import Iterator

from bayes_onesided._util.wording import Wording
from bayes_onesided.estimation.idata import every_term
from bayes_onesided.loans.monitor import Monitor
from bayes_onesided.report import loans
from bayes_onesided.report.blocks import Grid, Section, Style, amount, format_span
from bayes_onesided.report.outcomes import period_words
from bayes_onesided.report.review import Review, periods
from bayes_onesided.report.validation import Drift


def sections(review: Review, style: Style) -> Iterator[Section]:
    for backtest in review.backtests:
        if isinstance(backtest, str):
            yield Section("Back-test", [backtest])
            continue
        title, blocks = loans.new_loans(backtest, style, period_words(review.posterior.spec.table))
        notes = [doubt.message for doubt in backtest.doubts]
        overall = Monitor(backtest).summary(prob=style.prob).loc["all"]
        if overall["defaults"] < overall["lower"]:
            notes.insert(0, "Defaults fell short of their range, so that fit was too gloomy.")
        yield Section(title, [*blocks, *([notes] if notes else [])])
    yield Section("Drift in the scores and columns", [*_drift_blocks(review)])
    terms = every_term(review.posterior, style.prob)
    approval = Wording(review.posterior.spec.wording).reword("approval")
    terms.index = terms.index.astype(str).str.replace("approval_coef", f"{approval}_coef")
    rows = [
        [str(name), amount(r["mean"], r["sd"]), format_span(r["lower"], r["upper"], r["sd"])]
        for name, r in terms.iterrows()
    ]
    note = (
        "These are all the model's coefficients, as fit.idata holds them. Those of a curve s(...) "
        "and of the periods have meaning only together. The estimates above correct this model "
        "by the loans' own outcomes, so they do not follow from the coefficients alone."
    )
    yield Section(
        "Every term", [note, Grid(["Term", "Estimate", style.interval], rows, dense=True)]
    )


def _drift_blocks(review: Review) -> Iterator[str | Grid]:
    if not review.drifts:
        yield "The model was not told when each application was decided, so no drift can be shown."
        return
    yield (
        "By the usual rule of thumb, a population stability index under 0.1 is a small shift, and "
        "one over 0.25 a large one."
    )
    for drift in review.drifts:
        rows = [
            [str(name), amount(r["before"]), amount(r["after"]), f"{r['psi']:.2f}"]
            for name, r in drift.table.iterrows()
        ]
        yield Grid(["Score or column", *_compared(review, drift), "Stability index"], rows)


def _compared(review: Review, drift: Drift) -> list[str]:
    if drift.spans is None:
        return ["Mean in the book", "Mean among the other applicants"]
    ends = (list(dict.fromkeys([span[0], span[-1]])) for span in drift.spans)
    return [f"Mean, {periods(review, labels, ' to ')}" for labels in ends]
