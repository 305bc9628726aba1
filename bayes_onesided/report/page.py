"""A review, written through the template."""

from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

from bayes_onesided import __version__
from bayes_onesided.report import sections, verdict
from bayes_onesided.report.blocks import Style, amount
from bayes_onesided.sensitivity.review import Review
from bayes_onesided.specification.description import describe

# The page's sections in order, as functions of this folder that yield any number of them.
SECTIONS = (
    "sections:values",
    "sections:mean",
    "sections:learned",
    "sections:cutoffs",
    "sections:warnings",
)


def render(review: Review, title: str | None, style: Style) -> str:
    """Return the page."""
    prob = style.prob
    posterior, values, table = review.posterior, review.overall, review.posterior.spec.table
    names = values.question.names if values else None
    tipping = [
        sentence
        for study in review.studies
        if study.label and list(study.idata["posterior"].indexes.get("policy", [])) == names
        for sentence in sections.tipping_sentences(study)
    ]
    makers = (resolve_name(f"{__package__}.{name}") for name in SECTIONS)
    return _render(
        title=f"Approval policy report: {table.roles.outcome}" if title is None else title,
        subtitle=f"{len(table):,} applicants, of whom {table.approved.sum():,} were approved",
        verdict=verdict.of(review, prob),
        tipping=tipping,
        results=[section for make in makers for section in make(review, prob)],
        studies=[sections.of_study(study, prob) for study in review.studies],
        checks=review.checks,
        pictures=sections.check_pictures(review.checks),
        assumptions=sections.assumptions(posterior.spec),
        model=describe(posterior.spec)
        | {
            "draws": f"{len(posterior.draws):,}, by {posterior.method}, seed {posterior.seed}",
            "estimator": values.estimator if values else "debiased",
        },
    )


def _render(**parts: Any) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(**parts, amount=amount, version=__version__)
