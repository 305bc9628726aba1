"""Where the evidence on the rejected comes from, and how strong selection was, without symbols."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.checks import percent
from bayes_onesided.evaluation.selection import POSTERIOR, PRIOR
from bayes_onesided.report.blocks import Grid, Section, Style, amount, format_chance, quoted
from bayes_onesided.report.plausible import misleading_checks
from bayes_onesided.report.review import Review

_FAULTS = {
    "shadow assumption": "the shadow seems to have swayed past decisions",
    "sources agree": "its sources contradict each other",
    "direction": "it points the other way from everything on record",
    "one root": "the shadow does not point to one answer",
    "plausibility": "it implies outcomes that are hard to believe",
    "undeclared rule": "a rule that was not declared seems to have decided some applications",
    "instrument balance": "cases do not seem to have been shared out at random",
}


def section(review: Review, style: Style) -> Iterator[Section]:
    """Yield the section that describes each source of evidence and the odds ratio that it gives."""
    spec, by = review.posterior.spec, review.readings.by
    sources = (source for evidence in review.posterior.evidence for source in evidence.sources)
    stories = {source.name: source.description(spec) for source in sources}
    titles = {PRIOR: "Belief before the data", POSTERIOR: "All together"}
    titles |= {name: title for name, (title, _) in stories.items()}
    source_sentences = [
        ": ".join(story) + _soundness_sentence(review, name) for name, story in stories.items()
    ]
    source_sentences *= not spec.selection_priors.fixed
    blocks: list = [[*source_sentences, *_belief_sentences(review, bool(stories))]]
    if spec.likelihood.judged:
        tails = [(1 - style.prob) / 2, 0.5, (1 + style.prob) / 2]
        rows = []
        for group, reading in review.readings.groups.items():
            for name, density in reading.densities.items():
                low, middle, high = _format_odds_ratios(review, density.quantile(tails))
                title = titles[name] + f", for {by} {quoted(group)}" * (by is not None)
                rows.append([title, middle, " to ".join(sorted((low, high), key=_parse_number))])
        if len(rows) > 2:
            opening = (
                "Those who decided may have known things that the table does not hold. Among "
                f"applicants who look alike, {_favoured_words(review)} had these odds of approval, "
                "against 1 for the other. The usual reject inference takes the figure to be 1."
            )
            blocks += [opening, Grid(["According to", "Odds ratio", style.interval], rows)]
    yield Section("Where the evidence on the rejected comes from", blocks)


def range_words(review: Review) -> str:
    """Describe the range that is plausible for the outcomes of the rejected."""
    assert review.stress is not None
    measure, means = _rejected_measure(review, review.stress.rejected_range)
    low, high = (_format_rejected_measure(review, x) for x in (means.min(), means.max()))
    return f"{measure} could be anywhere from {low} to {high}"


def tipping_words(review: Review, selection: float) -> str:
    """Describe a tipping value of γ by what it implies for the rejected, beside the estimate."""
    curve = review.stress
    assert curve is not None
    measure, (at_tipping, estimated) = _rejected_measure(
        review, np.interp([selection, curve.centre], curve.grid, curve.rejected_means)
    )
    side = "above" if at_tipping > estimated else "below"
    return (
        f"{measure} is {side} {_format_rejected_measure(review, at_tipping)}, "
        f"against {_format_rejected_measure(review, estimated)} estimated"
    )


def misleading_words(review: Review) -> str:
    """Say which failed checks put the evidence on the rejected in doubt."""
    faults = "; ".join(_FAULTS[name] for name in misleading_checks(review.checks))
    return f"The evidence on the rejected is in doubt: {faults}. The checks say what to do."


def _soundness_sentence(review: Review, source: str) -> str:
    """Give the chance that a source's assumption holds, where another source can test it."""
    by, groups = review.readings.by, review.readings.groups.items()
    chances = [
        format_chance(reading.sound[source]) + f" for {by} {quoted(group)}" * (by is not None)
        for group, reading in groups
        if source in reading.sound
    ]
    opening = " Going by the other evidence, the chance that this assumption holds is"
    return f"{opening} {', '.join(chances)}." if chances else ""


def _belief_sentences(review: Review, has_sources: bool) -> Iterator[str]:
    """Yield a sentence on any assumption or prior that takes the place of evidence."""
    spec = review.posterior.spec
    if not spec.likelihood.judged:
        yield (
            "A rule on recorded columns decided every application, so nobody used knowledge that "
            "the table lacks. Outcomes beyond the rule's cut-off are extrapolated."
        )
    elif spec.strata:
        yield (
            f"Each {quoted(spec.strata.column)} is allowed its own strength of selection. Where "
            "the table says little of one, the belief before the data decides."
        )
    elif spec.selection_prior.fixed:
        odds = _format_odds_ratios(review, spec.selection_prior.table[:1])[0]
        yield (
            "The analyst's assumption: among applicants who look alike, "
            f"{_favoured_words(review)} had {odds} times the odds of approval."
        )
    elif not has_sources:
        low, high = sorted(
            _format_odds_ratios(
                review, review.readings.groups[None].densities[PRIOR].quantile([0.05, 0.95])
            ),
            key=_parse_number,
        )
        whose = "A wide default" if spec.priors.selection is None else "The analyst's stated"
        yield (
            f"{whose} belief alone: among applicants who look alike, {_favoured_words(review)} "
            f"had from {low} to {high} times the odds of approval. The table can neither confirm "
            "nor refute it. A test cell would."
        )


def _favoured_sign(review: Review) -> int:
    """Return 1 if the page speaks of the higher outcome as the favoured one, else -1."""
    table, bad = review.posterior.spec.table, review.swaps and review.swaps.bad
    if bad is None:
        return 1
    return -1 if table.level_values[table.levels.index(bad)] == max(table.level_values) else 1


def _favoured_words(review: Review) -> str:
    table = review.posterior.spec.table
    if review.swaps and review.swaps.bad is not None:
        return "one who would turn out good"
    more = "the higher value" if len(table.levels) == 2 else "a standard deviation more"
    return f"one with {more} of {quoted(table.outcome_name)}"


def _format_odds_ratios(review: Review, selection: np.ndarray) -> list[str]:
    """Write the odds ratio of approval that each γ gives the favoured outcome."""
    log_odds = _favoured_sign(review) * review.posterior.spec.outcome_step * selection
    return [amount(x, x / 1.01) for x in np.exp(log_odds.clip(-20, 20))]


def _parse_number(written: str) -> float:
    return float(written.replace(",", ""))


def _rejected_measure(review: Review, means: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the name and values of the rejects' bad rate or else of their mean outcome."""
    table = review.posterior.spec.table
    if review.swaps is None or review.swaps.bad is None:
        return f"the mean of {quoted(table.outcome_name)} among the rejected", means
    higher_level_share = (means - min(table.level_values)) / np.ptp(table.level_values)
    return "the bad rate among the rejected", 1 - higher_level_share if _favoured_sign(
        review
    ) > 0 else higher_level_share


def _format_rejected_measure(review: Review, mean: float) -> str:
    return amount(mean) if review.swaps is None or review.swaps.bad is None else percent(mean)
