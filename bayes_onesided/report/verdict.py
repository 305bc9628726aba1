"""A verdict for each policy, from the doubts that touch it, and the page's recommendation."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bayes_onesided._util.checks import percent
from bayes_onesided.evaluation.cutoffs import PROPOSAL
from bayes_onesided.evaluation.support import NOTABLE_SHARE, WARNING_SHARE
from bayes_onesided.learning.held_out import HELD_OUT
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.report import evidence, proposal
from bayes_onesided.report.blocks import Style, amount, format_chance, format_span, quoted
from bayes_onesided.report.plausible import misleading_checks
from bayes_onesided.report.review import TODAY, Review, periods
from bayes_onesided.results.mean_outcome import MeanOutcome
from bayes_onesided.results.policy_values import RECOMMEND_PROBABILITY

_COMPUTATION = ("sampler", "debiasing steps")
# A gain must survive its extrapolated loans going this fraction of the way to their worst case.
_WORST_CASE_FRACTION = 0.25
_LEARNED, _PROPOSED, _ADOPT = "the learned rule", "the proposal", "Adopt"


class PolicyVerdict(NamedTuple):
    """`tone` is `good`, `unsure` or `bad`. `label` is the headline for a cell of a table."""

    tone: str
    label: str
    headline: str
    sentences: list[str]


class Case(NamedTuple):
    """What bears on the verdict on one policy, whose figures are in `row`, as in a summary.

    `faults` bias the gain, and `caveats` are ways in which it could plausibly vanish. `notes` do
    not change the verdict. `against` is what the page calls the baseline.
    """

    name: str
    row: pd.Series
    faults: list[str]
    caveats: list[str]
    notes: list[str]
    against: str


def judge(case: Case, style: Style) -> PolicyVerdict:
    """Return the verdict on one policy, from its gain and its faults and caveats."""
    name, row = case.name, case.row
    error = (row["gain_upper"] - row["gain_lower"]) / 4
    keep = "Keep today's strategy." if case.against == TODAY else "Keep the status quo."
    if not error and not row["gain"]:
        no_change = f"It decides every applicant as {case.against} would, so it earns the same."
        return PolicyVerdict("unsure", "No change", keep, [no_change])
    size = style.money(abs(row["gain"]), error)
    earns = f"{size} {'more' if row['gain'] > 0 else 'less'} than {case.against}"
    if size == style.money(0, error):
        earns = f"about the same as {case.against}"
    sentences = [
        f"It is expected to earn {earns}, {style.per}. The {style.interval} "
        f"for the gain is {style.between(row['gain_lower'], row['gain_upper'], error)}, and the "
        f"chance that it does better is {format_chance(row['p_better'])}.",
        *case.faults,
        *case.caveats,
        *case.notes,
    ]
    opening = name[0].upper() + name[1:]
    if case.faults:
        return PolicyVerdict(
            "bad", "Not reliable", f"Do not rely on the figures for {name}.", sentences
        )
    if row["gain"] <= 0:
        sure = row["p_better"] <= 1 - RECOMMEND_PROBABILITY and not case.caveats
        label = f"Worse than {case.against}" if sure else "No clear gain"
        return PolicyVerdict("good" if sure else "unsure", label, keep, sentences)
    if row["p_better"] < RECOMMEND_PROBABILITY:
        headline = f"{opening} looks best, but the evidence is not firm."
        return PolicyVerdict("unsure", "No clear gain", headline, sentences)
    if case.caveats:
        headline = f"{opening} looks best, but that rests on an assumption."
        return PolicyVerdict("unsure", "Rests on an assumption", headline, sentences)
    return PolicyVerdict("good", _ADOPT, f"Adopt {name}.", sentences)


def policy_verdicts(review: Review, style: Style) -> dict[str, PolicyVerdict]:
    """Return a verdict for each policy of the values, the one to recommend first.

    Only that one can be labelled for adoption.
    """
    if review.overall is None:
        return {}
    table, question = review.summary(style.prob), review.overall.question
    withheld = _withheld_verdict(review, question.baseline)
    verdicts = {
        name: withheld._replace(sentences=[])
        if withheld
        else judge(_policy_case(review, i, table), style)
        for i, name in enumerate(table.index)
        if i not in (0, question.baseline_position)
    }
    if review.choice and not withheld:
        return {PROPOSAL: _within_limits(review, verdicts[PROPOSAL], table)}
    gain, better = table["gain"], f"Better than {review.against(question.baseline)}"
    order = sorted(verdicts, key=lambda name: (verdicts[name].label != _ADOPT, -gain[name]))
    for name in (name for name in order[1:] if verdicts[name].label == _ADOPT):
        verdicts[name] = verdicts[name]._replace(label=better)
    return {name: verdicts[name] for name in order}


def _within_limits(review: Review, by_gain: PolicyVerdict, table: pd.DataFrame) -> PolicyVerdict:
    """Return the verdict on a chosen cut-off. A baseline that breaks a limit cannot be kept."""
    choice, values = review.choice, review.overall
    assert choice is not None and values is not None and review.swaps is not None
    (tone, label, headline, sentences), rule = by_gain, proposal.rule_words(choice)
    baseline, limits = values.question.baseline, [proposal.limits_sentence(choice)]
    if unmet := proposal.unmet_limits(choice, values, review.swaps, baseline):
        against = review.against(baseline)
        limits.append(
            f"{'The strategy in force' if against == TODAY else 'The status quo'} cannot be "
            f"counted on for {proposal.limit_words(unmet)}, so keeping it is not recommended."
        )
        if tone != "bad" and label != _ADOPT:
            # What matters is then whether it meets the limits, and not whether it gains.
            tone, label, headline = "good", _ADOPT, f"Adopt {_PROPOSED}, to meet the limits."
            if table["unsupported"][PROPOSAL] >= WARNING_SHARE or (
                misleading_checks(review.checks) and not review.swaps.gain_is_observed[-1]
            ):
                tone, label = "unsure", "Rests on an assumption"
                headline = "The proposal meets the limits, but that rests on an assumption."
    if label == _ADOPT:
        headline, opening = f"{headline[:-1]}: {rule}.", []
    else:
        opening = [f"The proposal is this: {rule}."]
    return PolicyVerdict(tone, label, headline, [*opening, sentences[0], *limits, *sentences[1:]])


def overall_verdict(
    review: Review, verdicts: dict[str, PolicyVerdict], style: Style
) -> PolicyVerdict:
    """Return the verdict on the values or, failing them, on the learned rule or the mean."""
    if review.overall is None:
        learned = review.policy and review.policy.assessment
        return _learned_rule_verdict(review, style) if learned else _mean_verdict(review, style)
    baseline = review.overall.question.baseline
    if not verdicts:
        return PolicyVerdict(
            "unsure", "", f"No policy was set against {review.against(baseline)}.", []
        )
    if withheld := _withheld_verdict(review, baseline):
        return withheld
    if review.choice:
        return verdicts[PROPOSAL]
    (name, best), *others = verdicts.items()
    opening = f"{quoted(name)} comes nearest. " if best.headline.startswith("Keep") else ""
    sentences = [opening + best.sentences[0], *best.sentences[1:]]
    if others:
        sentences += _runner_up_sentences(review, name, [other for other, _ in others], verdicts)
    return PolicyVerdict(best.tone, best.label, best.headline, sentences)


def _withheld_verdict(review: Review, baseline: str) -> PolicyVerdict | None:
    """Return "No verdict" if the baseline is past decisions that blend strategies, or else None."""
    if baseline != STATUS_QUO or not review.changes:
        return None
    sentences = [
        "Past decisions blend the strategies before and after that, so a policy can beat them and "
        "still lose to the strategy in force, or the reverse. The gains below are over the blend.",
        "For a verdict, the analyst should state the strategy in force, as in "
        f"fit.{'cutoffs(score' if review.choice else 'evaluate(policies'}, payoff=..., "
        "baseline=bo.Strategy(approve=..., refer=...)).",
    ]
    headline = f"No verdict: approvals changed in {periods(review, review.changes, ' and ')}."
    return PolicyVerdict("unsure", "No verdict", headline, sentences)


def _runner_up_sentences(
    review: Review, name: str, others: list[str], verdicts: dict[str, PolicyVerdict]
) -> Iterator[str]:
    assert review.overall is not None
    value, names = review.overall.idata["posterior"].dataset["value"], review.overall.question.names
    second = max(others, key=lambda other: value.sel(policy=other).mean().item())
    p_second_better = float((value.sel(policy=second) > value.sel(policy=name)).mean())
    if p_second_better > 0.5 and not verdicts[second].label.startswith("Better"):
        yield f"{quoted(second)} may earn more still, but its case is weaker; see below."
        return
    sentence = (
        f"The runner-up is {quoted(second)}; "
        f"the chance that it is better is {format_chance(p_second_better)}."
    )
    if stress := review.stress:
        lead = stress.gains[:, names.index(name)] - stress.gains[:, names.index(second)]
        if (at := stress.tipping(lead)) is not None:
            sentence += f" They change places if {evidence.tipping_words(review, at)}."
    yield sentence


def _policy_case(review: Review, i: int, table: pd.DataFrame) -> Case:
    """Gather the faults, caveats and notes of the policy in row `i` of the summary."""
    assert review.overall is not None and review.swaps is not None
    name, row, baseline = table.index[i], table.iloc[i], review.overall.question.baseline
    case = Case(
        _PROPOSED if review.choice else quoted(name), row, [], [], [], review.against(baseline)
    )
    if any({name, baseline} & {*d.policies} and not d.mild for d in review.overall.doubts):
        case.faults.append(
            "Its gain may be biased: it seems to know something about past decisions or outcomes "
            "that the model does not. The warnings in the appendix say what to do."
        )
    swapped_shares = review.swaps.share_in[:, i].mean(), review.swaps.share_out[:, i].mean()
    _add_extrapolation(case, table.loc[baseline], *swapped_shares)
    if review.swaps.gain_is_observed[i]:
        case.notes.append(
            "Its gain comes from loans that were made, to these applicants or to others like "
            "them, and needs no assumption about how the rejected would have done."
        )
        return case
    _add_fit_faults(review, case, review.overall.estimator)
    if stress := review.stress:
        margin, range_description = stress.gains[:, i], evidence.range_words(review)
        if (at := stress.tipping(margin)) is not None:
            tipping = evidence.tipping_words(review, at)
            case.caveats.append(
                f"The choice tips if {tipping}. That is plausible: {range_description}."
            )
        elif (margin[0] > 0) != (row["gain"] > 0):
            case.caveats.append(
                f"The gain has the other sign over the plausible range: {range_description}."
            )
        elif (
            misleading_checks(review.checks) and 0 < margin.min() < row["gain"] - row["gain_lower"]
        ):
            case.caveats.append(
                "At one end of the plausible range, the gain "
                f"is within its own error: {range_description}."
            )
        else:
            side = "above" if row["gain"] > 0 else "at or below"
            case.notes.append(
                f"Its expected gain stays {side} zero over the whole plausible range of selection, "
                f"though {range_description}."
            )
    if misleading_checks(review.checks):
        (case.faults if case.caveats else case.notes).append(evidence.misleading_words(review))
    return case


def _add_extrapolation(case: Case, base: pd.Series, share_in: float, share_out: float) -> None:
    """Add to the case how far its gain rests on kinds of loan that were almost never made."""
    row, gain = case.row, case.row["gain"]
    # A gain could vanish if the policy's extrapolated loans do badly; a loss, if the baseline's do.
    sides = (
        (f"{case.name}'s" if case.name == _PROPOSED else "its", row, 1, share_in),
        (f"{case.against}'s", base, -1, share_out),
    )
    for whose, side, sign, swapped_share in sides:
        if side["unsupported"] >= NOTABLE_SHARE:
            sentence = (
                f"{percent(side['unsupported'])} of {whose} approvals go to applicants of a kind "
                "that was almost never approved, or never judged, whose outcomes are extrapolated."
            )
            margin = sign * gain + _WORST_CASE_FRACTION * (side["worst_case"] - side["mean"])
            many = side["unsupported"] >= min(
                5 * NOTABLE_SHARE, swapped_share / side["approval_rate"] / 2
            )
            fragile = many and sign * gain > 0 and not margin > 0
            (case.caveats if fragile else case.notes).append(sentence)


def _add_fit_faults(review: Review, case: Case, estimator: str) -> None:
    """Add the faults of the fit, which touch every gain that depends on the rejects' outcomes."""
    spec = review.posterior.spec
    if any(review.checks[name].verdict == "fail" for name in _COMPUTATION):
        case.faults.append("The computation did not settle. The checks say how to refit.")
    if spec.likelihood.judged and (
        estimator == "missing_at_random" or not spec.selection_priors.table.any()
    ):
        case.faults.append(
            "The figures take the rejected to be like the approved who look the same, as if those "
            "who decided knew nothing beyond the table."
        )


def _learned_rule_verdict(review: Review, style: Style) -> PolicyVerdict:
    learned = review.policy and review.policy.assessment
    assert learned
    row = learned.value.summary(prob=style.prob).loc[HELD_OUT]
    baseline = learned.value.idata["posterior"].attrs["baseline"]
    if withheld := _withheld_verdict(review, baseline):
        return withheld
    case = Case(_LEARNED, row, [], [], [], review.against(baseline))
    if any(doubt.policies and not doubt.mild for doubt in learned.doubts):
        case.faults.append("Its gain may be biased. The warnings in the appendix say why.")
    if any(doubt.policies and doubt.mild for doubt in learned.doubts):
        case.caveats.append("It approves applicants of a kind that was almost never approved.")
    if learned.estimator == "missing_at_random" and not review.posterior.spec.likelihood.judged:
        case.caveats.append("It was learned by taking the rejected to be like the approved.")
    _add_fit_faults(review, case, learned.estimator)
    if misleading_checks(review.checks):
        case.faults.append(evidence.misleading_words(review))
    return judge(case, style)


def _mean_verdict(review: Review, style: Style) -> PolicyVerdict:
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
        f"Its {style.interval} is {format_span(everyone['lower'], everyone['upper'], error)}. The "
        f"mean is {amount(approved['mean'], error)} among the approved, whose outcomes were seen, "
        f"and an estimated {amount(rejected['mean'], rejected['sd'])} among the rejected."
    ]
    if misleading_checks(review.checks):
        sentences = [evidence.misleading_words(review), headline, *sentences]
        return PolicyVerdict("bad", "", "Do not rely on these figures alone.", sentences)
    unsettled = any(review.checks[name].verdict == "fail" for name in ("prior", *_COMPUTATION))
    return PolicyVerdict("unsure" if unsettled else "good", "", headline, sentences)
