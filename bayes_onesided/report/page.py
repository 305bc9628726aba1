"""Writing a review as HTML, through the template `page.html`."""

from importlib.resources import files
from typing import Any

from bayes_onesided import __version__
from bayes_onesided._util.wording import Wording
from bayes_onesided.report import (
    analyses,
    appendix,
    committee,
    evidence,
    proposal,
    sections,
    verdict,
)
from bayes_onesided.report.blocks import Style, amount
from bayes_onesided.report.review import Review, periods
from bayes_onesided.specification.description import describe


def render(review: Review, title: str | None, style: Style) -> str:
    """Return the page."""
    posterior, values, table = review.posterior, review.overall, review.posterior.spec.table
    verdicts = verdict.policy_verdicts(review, style)
    names = [name for asked in (values, review.values) if asked for name in asked.question.names]
    comparisons = list(committee.sections(review, verdicts, style))
    makers = (
        evidence.section,
        sections.by_group,
        sections.mean,
        sections.learned,
        sections.cutoffs,
        analyses.analysis_sections,
    )
    return _fill_template(
        title=f"Approval policy report: {table.roles.outcome}" if title is None else title,
        subtitle=_subtitle(review),
        verdict=verdict.overall_verdict(review, verdicts, style),
        results=[
            *comparisons[:1],
            *proposal.sections(review, style),
            *comparisons[1:],
            *(section for make in makers for section in make(review, style)),
        ],
        warnings=list(dict.fromkeys(doubt.message for doubt in review.doubts)),
        appendix=[
            *sections.values(review, style),
            *(sections.study_section(study, style.prob) for study in review.studies),
        ],
        words=posterior.spec.words.protecting([*names, *filter(None, [title])]),
        checks=sections.shown_checks(review),
        pictures=sections.check_pictures(review.checks),
        assumptions=sections.assumptions(posterior.spec),
        validation=list(appendix.sections(review, style)),
        model=describe(posterior.spec)
        | {
            "draws": f"{posterior.origin}, seed {posterior.run.seed}",
            "estimator": values.estimator if values else "debiased",
            "package": f"bayes-onesided {__version__}",
        },
    )


def _subtitle(review: Review) -> str:
    """Say which applications the page rests on, and how many loans."""
    table = review.posterior.spec.table
    course, dates = table.funnel, ""
    if table.period is not None:
        first, last = table.period.labels[0], table.period.labels[-1]
        dates = f", decided from {periods(review, [first, last], ' to ')}"
    loans, test_loans = course.booked.sum(), (course.booked & course.cell).sum()
    lottery = f", {test_loans:,} of them by lottery" if test_loans else ""
    known = "each" if course.seen.sum() == loans else f"{course.seen.sum():,}"
    return (
        f"Based on {len(table):,} applications{dates}. {table.approved.sum():,} were approved, and "
        f"{loans:,} loans were made{lottery}. The outcome of {known} is known, and those of "
        "the other applicants are estimated."
    )


def _fill_template(words: Wording, **context: Any) -> str:
    """Fill the template, escaping every string and putting it in the fit's wording."""
    from jinja2 import Environment, StrictUndefined

    def reword(value: Any) -> Any:
        is_prose = type(value) is str and not value.startswith("data:")
        return words.reword(value) if is_prose else value

    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=reword,
    )
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        **context, words=words, amount=amount, version=__version__
    )
