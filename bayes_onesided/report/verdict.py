"""A verdict for each policy, from the doubts that touch it, and the page's recommendation."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bayes_onesided._util.checks import percent
from bayes_onesided.evaluation.inputs import STATUS_QUO
from bayes_onesided.evaluation.mean_outcome import MeanOutcome
from bayes_onesided.evaluation.results import SURE, PolicyValues
from bayes_onesided.evaluation.support import NOTABLE_SHARE
from bayes_onesided.learning.held_out import HELD_OUT
from bayes_onesided.report import evidence
from bayes_onesided.report.blocks import Style, amount, chance, quoted, span
from bayes_onesided.report.plausible import misled
from bayes_onesided.report.review import TODAY, Review

_COMPUTATION = ("sampler", "debiasing steps")
_WORSE = 0.25  # how far towards their worst case extrapolated loans may go, and the gain survive
_LEARNED = "the learned rule"


class Verdict(NamedTuple):
    """`tone` is `good`, `unsure` or `bad`. `label` is the headline for a cell of a table."""

    tone: str
    label: str
    headline: str
    sentences: list[str]


class Case(NamedTuple):
    """What bears on one policy. `row` is like a row of a summary.

    `faults` bias the gain. `caveats` are ways in which it could plausibly vanish, and `notes`
    hold nothing back. `against` is what the page calls the baseline.
    """

    name: str
    row: pd.Series
    faults: list[str]
    caveats: list[str]
    notes: list[str]
    against: str


def judge(case: Case, style: Style) -> Verdict:
    name, row = case.name, case.row
    error = (row["gain_upper"] - row["gain_lower"]) / 4
    keep = "Keep today's strategy." if case.against == TODAY else "Keep the status quo."
    if not error and not row["gain"]:
        same = f"It decides every applicant as {case.against} would, so it earns the same."
        return Verdict("unsure", "No change", keep, [same])
    size = style.money(abs(row["gain"]), error)
    earns = f"{size} {'more' if row['gain'] > 0 else 'less'} than {case.against}"
    if size == style.money(0, error):
        earns = f"about the same as {case.against}"
    sentences = [
        f"It is expected to earn {earns}, {style.per}. The {style.interval} "
        f"for the gain is {style.between(row['gain_lower'], row['gain_upper'], error)}, and the "
        f"chance that it does better is {chance(row['p_better'])}.",
        *case.faults,
        *case.caveats,
        *case.notes,
    ]
    opening = name[0].upper() + name[1:]
    if case.faults:
        return Verdict("bad", "Not reliable", f"Do not rely on the figures for {name}.", sentences)
    if row["gain"] <= 0:
        sure = row["p_better"] <= 1 - SURE and not case.caveats
        label = f"Worse than {case.against}" if sure else "No clear gain"
        return Verdict("good" if sure else "unsure", label, keep, sentences)
    if row["p_better"] < SURE:
        headline = f"{opening} looks best, but the evidence is not firm."
        return Verdict("unsure", "No clear gain", headline, sentences)
    if case.caveats:
        headline = f"{opening} looks best, but that rests on an assumption."
        return Verdict("unsure", "Rests on an assumption", headline, sentences)
    return Verdict("good", "Adopt", f"Adopt {name}.", sentences)


def on_policies(review: Review, style: Style) -> dict[str, Verdict]:
    """Return a verdict for each policy of the values, the one to recommend first."""
    if review.overall is None:
        return {}
    table, question = PolicyValues(review.overall).summary(prob=style.prob), review.overall.question
    withheld = _withheld(review, question.baseline)
    found = {
        name: withheld._replace(sentences=[]) if withheld else judge(_case(review, i, table), style)
        for i, name in enumerate(table.index)
        if i not in (0, question.base)
    }
    gain = table["gain"]
    order = sorted(found, key=lambda name: (found[name].label != "Adopt", -gain[name]))
    return {name: found[name] for name in order}


def overall(review: Review, verdicts: dict[str, Verdict], style: Style) -> Verdict:
    """Return the verdict on the values or, failing them, on the learned rule or the mean."""
    if review.overall is None:
        learned = review.policy and review.policy.evidence
        return _on_learned(review, style) if learned else _on_mean(review, style)
    baseline = review.overall.question.baseline
    if not verdicts:
        return Verdict("unsure", "", f"No policy was set against {review.against(baseline)}.", [])
    if withheld := _withheld(review, baseline):
        return withheld
    (name, best), *others = verdicts.items()
    opening = f"{quoted(name)} comes nearest. " if best.headline.startswith("Keep") else ""
    sentences = [opening + best.sentences[0], *best.sentences[1:]]
    if others:
        sentences += _runner_up(review, name, [other for other, _ in others], verdicts)
    return Verdict(best.tone, best.label, best.headline, sentences)


def _withheld(review: Review, baseline: str) -> Verdict | None:
    """Give no verdict against past decisions that are seen to blend several strategies."""
    if baseline != STATUS_QUO or not review.changes:
        return None
    sentences = [
        "Past decisions blend the strategies before and after that, so a policy can beat them and "
        "still lose to the strategy in force, or the reverse. The gains below are over the blend.",
        "For a verdict, the analyst should state the strategy in force, as in "
        "fit.evaluate(policies, payoff=..., baseline=bo.Strategy(approve=..., refer=...)).",
    ]
    headline = f"No verdict: approvals changed in {', '.join(map(str, review.changes))}."
    return Verdict("unsure", "No verdict", headline, sentences)


def _runner_up(
    review: Review, name: str, others: list[str], verdicts: dict[str, Verdict]
) -> Iterator[str]:
    assert review.overall is not None
    value, names = review.overall.idata["posterior"].dataset["value"], review.overall.question.names
    second = max(others, key=lambda other: value.sel(policy=other).mean().item())
    upset = float((value.sel(policy=second) > value.sel(policy=name)).mean())
    if upset > 0.5 and verdicts[second].label != "Adopt":
        yield f"{quoted(second)} may earn more still, but its case is weaker; see below."
        return
    sentence = (
        f"The runner-up is {quoted(second)}; the chance that it is better is {chance(upset)}."
    )
    if stress := review.stress:
        lead = stress.gains[:, names.index(name)] - stress.gains[:, names.index(second)]
        if (at := stress.tipping(lead)) is not None:
            sentence += f" They change places if {evidence.tipping_words(review, at)}."
    yield sentence


def _case(review: Review, i: int, table: pd.DataFrame) -> Case:
    assert review.overall is not None and review.values is not None and review.swaps is not None
    name, row, baseline = table.index[i], table.iloc[i], review.overall.question.baseline
    case = Case(quoted(name), row, [], [], [], review.against(baseline))
    if any({name, baseline} & {*d.policies} and not d.mild for d in review.values.doubts):
        case.faults.append(
            "Its gain may be biased: it seems to know something about past decisions or outcomes "
            "that the model does not. The warnings in the appendix say what to do."
        )
    _extrapolated(case, table.loc[baseline])
    if review.swaps.seen[i]:
        case.notes.append(
            "Its gain comes from loans that were made, to these applicants or to others like "
            "them, and needs no assumption about how the rejected would have done."
        )
        return case
    _shared(review, case, review.overall.estimator)
    if stress := review.stress:
        margin, reach = stress.gains[:, i], evidence.range_words(review)
        if (at := stress.tipping(margin)) is not None:
            tipping = evidence.tipping_words(review, at)
            case.caveats.append(f"The choice tips if {tipping}. That is plausible: {reach}.")
        elif (margin[0] > 0) != (row["gain"] > 0):
            case.caveats.append(f"The gain has the other sign over the plausible range: {reach}.")
        elif misled(review.checks) and 0 < margin.min() < row["gain"] - row["gain_lower"]:
            case.caveats.append(
                f"At one end of the plausible range, the gain is within its own error: {reach}."
            )
        else:
            stands = "beats" if row["gain"] > 0 else "fails to beat"
            case.notes.append(
                f"It {stands} {case.against} over the whole plausible range: {reach}."
            )
    if misled(review.checks):
        (case.faults if case.caveats else case.notes).append(evidence.misleading_words(review))
    return case


def _extrapolated(case: Case, base: pd.Series) -> None:
    """Say how far the gain rests on kinds of loan that were never made, by either side."""
    row, gain = case.row, case.row["gain"]
    # A gain could vanish if the policy's such loans do badly, and a loss if the baseline's do.
    for whose, side, sign in (("its", row, 1), (f"{case.against}'s", base, -1)):
        if side["unsupported"] >= NOTABLE_SHARE:
            sentence = (
                f"{percent(side['unsupported'])} of {whose} approvals go to applicants of a kind "
                "that was almost never approved, or never judged, whose outcomes are extrapolated."
            )
            margin = sign * gain + _WORSE * (side["worst_case"] - side["mean"])
            thin = side["unsupported"] >= 5 * NOTABLE_SHARE and sign * gain > 0 and not margin > 0
            (case.caveats if thin else case.notes).append(sentence)


def _shared(review: Review, case: Case, estimator: str) -> None:
    """Add what touches every policy that approves some who were rejected."""
    spec = review.posterior.spec
    if any(review.checks[name].verdict == "fail" for name in _COMPUTATION):
        case.faults.append("The computation did not settle. The checks say how to refit.")
    if spec.likelihood.judged and (
        estimator == "missing_at_random" or not spec.selections.table.any()
    ):
        case.faults.append(
            "The figures take the rejected to be like the approved who look the same, as if those "
            "who decided knew nothing beyond the table."
        )


def _on_learned(review: Review, style: Style) -> Verdict:
    learned = review.policy and review.policy.evidence
    assert learned
    row = learned.value.summary(prob=style.prob).loc[HELD_OUT]
    baseline = learned.value.idata["posterior"].attrs["baseline"]
    if withheld := _withheld(review, baseline):
        return withheld
    case = Case(_LEARNED, row, [], [], [], review.against(baseline))
    if any(doubt.policies and not doubt.mild for doubt in learned.doubts):
        case.faults.append("Its gain may be biased. The warnings in the appendix say why.")
    if any(doubt.policies and doubt.mild for doubt in learned.doubts):
        case.caveats.append("It approves applicants of a kind that was almost never approved.")
    if learned.estimator == "missing_at_random" and not review.posterior.spec.likelihood.judged:
        case.caveats.append("It was learned by taking the rejected to be like the approved.")
    _shared(review, case, learned.estimator)
    if misled(review.checks):
        case.faults.append(evidence.misleading_words(review))
    return judge(case, style)


def _on_mean(review: Review, style: Style) -> Verdict:
    means = review.means
    assert means is not None
    table = MeanOutcome(means).summary(prob=style.prob)
    everyone, approved, rejected = (table.loc[name] for name in ("all", "approved", "rejected"))
    error = everyone["sd"]
    headline = (
        f"Over all applicants, the mean of {means.outcome} is about "
        f"{amount(everyone['mean'], error)}."
    )
    sentences = [
        f"Its {style.interval} is {span(everyone['lower'], everyone['upper'], error)}. The mean is "
        f"{amount(approved['mean'], error)} among the approved, whose outcomes were seen, and an "
        f"estimated {amount(rejected['mean'], rejected['sd'])} among the rejected."
    ]
    if misled(review.checks):
        sentences = [evidence.misleading_words(review), headline, *sentences]
        return Verdict("bad", "", "Do not rely on these figures alone.", sentences)
    thin = any(review.checks[name].verdict == "fail" for name in ("prior", *_COMPUTATION))
    return Verdict("unsure" if thin else "good", "", headline, sentences)
