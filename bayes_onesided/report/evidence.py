"""Where the evidence on the rejected comes from, and how strong selection was, without symbols."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.checks import percent
from bayes_onesided.evaluation.selection import POSTERIOR, PRIOR
from bayes_onesided.report.blocks import Grid, Section, Style, amount, chance, quoted
from bayes_onesided.report.plausible import misled
from bayes_onesided.report.review import Review

_FAULTS = {
    "shadow assumption": "the shadow seems to have swayed past decisions",
    "sources agree": "its sources contradict each other",
    "direction": "it points the other way from everything on record",
    "one root": "the shadow does not point to one answer",
    "plausibility": "it implies outcomes that are hard to believe",
    "undeclared rule": "a rule that was not declared seems to have decided some applications",
}


def section(review: Review, style: Style) -> Iterator[Section]:
    spec, by = review.posterior.spec, review.readings.by
    sources = (source for own in review.posterior.evidence for source in own.sources)
    stories = {source.name: source.story(spec) for source in sources}
    titles = {PRIOR: "Belief before the data", POSTERIOR: "All together"}
    titles |= {name: title for name, (title, _) in stories.items()}
    told = [": ".join(story) + _soundness(review, name) for name, story in stories.items()]
    told *= not spec.selections.fixed
    blocks: list = [[*told, *_beliefs(review, bool(stories))]]
    if spec.likelihood.judged:
        tails = [(1 - style.prob) / 2, 0.5, (1 + style.prob) / 2]
        rows = []
        for group, reading in review.readings.groups.items():
            for name, density in reading.densities.items():
                low, middle, high = _odds(review, density.quantile(tails))
                title = titles[name] + f", for {by} {quoted(group)}" * (by is not None)
                rows.append([title, middle, " to ".join(sorted((low, high), key=_number))])
        if len(rows) > 2:
            opening = (
                "Those who decided may have known things that the table does not hold. Among "
                f"applicants who look alike, {_favoured(review)} had these odds of approval, "
                "against 1 for the other. The usual reject inference takes the figure to be 1."
            )
            blocks += [opening, Grid(["According to", "Odds ratio", style.interval], rows)]
    yield Section("Where the evidence on the rejected comes from", blocks)


def range_words(review: Review) -> str:
    """Describe the plausible range of selection by what it implies for the rejected."""
    assert review.stress is not None
    what, means = _rejects(review, review.stress.rejects)
    low, high = (_written(review, x) for x in (means.min(), means.max()))
    return f"{what} could be anywhere from {low} to {high}"


def tipping_words(review: Review, selection: float) -> str:
    stress = review.stress
    assert stress is not None
    what, (there, here) = _rejects(
        review, np.interp([selection, stress.centre], stress.grid, stress.rejects)
    )
    side = "above" if there > here else "below"
    return f"{what} is {side} {_written(review, there)}, against {_written(review, here)} estimated"


def misleading_words(review: Review) -> str:
    faults = "; ".join(_FAULTS[name] for name in misled(review.checks))
    return f"The evidence on the rejected is in doubt: {faults}. The checks say what to do."


def _soundness(review: Review, source: str) -> str:
    """Give the chance that a source's assumption holds, where another source can test it."""
    by, groups = review.readings.by, review.readings.groups.items()
    chances = [
        chance(reading.sound[source]) + f" for {by} {quoted(group)}" * (by is not None)
        for group, reading in groups
        if source in reading.sound
    ]
    opening = " Going by the other evidence, the chance that it is sound is"
    return f"{opening} {', '.join(chances)}." if chances else ""


def _beliefs(review: Review, informed: bool) -> Iterator[str]:
    """Say what stands in for evidence. A fit is `informed` if it has any source."""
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
    elif spec.selection.fixed:
        odds = _odds(review, spec.selection.table[:1])[0]
        yield (
            f"The analyst's assumption: among applicants who look alike, {_favoured(review)} had "
            f"{odds} times the odds of approval."
        )
    elif not informed:
        low, high = sorted(
            _odds(review, review.readings.groups[None].densities[PRIOR].quantile([0.05, 0.95])),
            key=_number,
        )
        whose = "A wide default" if spec.priors.selection is None else "The analyst's stated"
        yield (
            f"{whose} belief alone: among applicants who look alike, {_favoured(review)} had from "
            f"{low} to {high} times the odds of approval. The table can neither confirm nor "
            "refute it. A test cell would."
        )


def _sign(review: Review) -> int:
    """Return 1 if the page speaks of the higher outcome as the favoured one, else -1."""
    table, bad = review.posterior.spec.table, review.swaps and review.swaps.bad
    if bad is None:
        return 1
    return -1 if table.scores[table.levels.index(bad)] == max(table.scores) else 1


def _favoured(review: Review) -> str:
    table = review.posterior.spec.table
    if review.swaps and review.swaps.bad is not None:
        return "one who would turn out good"
    more = "the higher value" if len(table.levels) == 2 else "a standard deviation more"
    return f"one with {more} of {quoted(table.outcome_name)}"


def _odds(review: Review, selection: np.ndarray) -> list[str]:
    log_odds = _sign(review) * review.posterior.spec.outcome_step * selection
    return [amount(x, x / 1.01) for x in np.exp(log_odds.clip(-20, 20))]


def _number(written: str) -> float:
    return float(written.replace(",", ""))


def _rejects(review: Review, means: np.ndarray) -> tuple[str, np.ndarray]:
    table = review.posterior.spec.table
    if review.swaps is None or review.swaps.bad is None:
        return f"the mean of {quoted(table.outcome_name)} among the rejected", means
    higher = (means - min(table.scores)) / np.ptp(table.scores)
    return "the bad rate among the rejected", 1 - higher if _sign(review) > 0 else higher


def _written(review: Review, mean: float) -> str:
    return amount(mean) if review.swaps is None or review.swaps.bad is None else percent(mean)
