"""The recommendation, in plain words."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import Check, percent
from bayes_onesided.evaluation.inputs import STATUS_QUO
from bayes_onesided.evaluation.mean_outcome import MeanOutcome
from bayes_onesided.evaluation.results import PolicyValues
from bayes_onesided.evaluation.support import NOTABLE_SHARE, outside_information
from bayes_onesided.learning.held_out import HELD_OUT, IN_SAMPLE
from bayes_onesided.report.blocks import amount, chance, quoted, span
from bayes_onesided.sensitivity.review import Review

_SURE = 0.9
# The default estimator survives a wrong outcome law, so its check does not hold a decision up.
_SURVIVED = ("outcome fit",)


class Verdict(NamedTuple):
    """`tone` is `good`, `unsure` or `bad`."""

    tone: str
    headline: str
    sentences: list[str]


def of(review: Review, prob: float) -> Verdict:
    """Return the verdict on the values or, failing them, on the learned rule or the mean."""
    doubts, learned = [], review.policy and review.policy.evidence
    if values := review.overall:
        doubts = [
            f"The value of {quoted(name)} may be biased: it seems to use something that drove past "
            "approvals and is not among the covariates."
            for name in outside_information(values.question.names, values.totals)
        ]
        if values.estimator == "missing_at_random":
            doubts = ["The values take the rejected to be like the approved who look the same."]
        table = PolicyValues(values).summary(prob=prob)
        found = on_policies(table, values.idata["posterior"].dataset["value"], prob)
    elif learned:
        table = learned.value.summary(prob=prob).drop(index=IN_SAMPLE)
        table = table.rename(index={HELD_OUT: "Learned rule"})
        found = on_policies(table, learned.value.idata["posterior"].dataset["value"], prob)
    else:
        assert review.means is not None
        found = on_mean(MeanOutcome(review.means).summary(prob=prob), review.means.outcome, prob)
    return qualified(found, review.checks, doubts)


def on_policies(values: pd.DataFrame, draws: xr.DataArray, prob: float) -> Verdict:
    """Recommend from a table like `PolicyValues.summary()`, without groups, and its draws."""
    rivals = values.drop(index=STATUS_QUO)
    if rivals.empty:
        return Verdict("unsure", "No policy was set against the status quo.", [])
    best, past = rivals.loc[rivals["gain"].idxmax()], values.loc[STATUS_QUO]
    name, error = quoted(best.name), (best["gain_upper"] - best["gain_lower"]) / 4
    subject = name if len(rivals) == 1 else f"The best of the {len(rivals)} alternatives, {name},"
    sentences = [
        f"{subject} is expected to earn {amount(abs(best['gain']), error)} "
        f"{'more' if best['gain'] > 0 else 'less'} per applicant than the status quo, which earns "
        f"{amount(past['mean'], error)}. The {prob:.0%} interval for the gain is "
        f"{span(best['gain_lower'], best['gain_upper'], error)}, and the chance that it does "
        f"better is {chance(best['p_better'])}.",
        f"It would approve {percent(best['approval_rate'])} of applicants, against "
        f"{percent(past['approval_rate'])} in the past.",
    ]
    if len(rivals) > 1:
        second = rivals["gain"].drop(index=best.name).idxmax()
        upset = float((draws.sel(policy=second) > draws.sel(policy=best.name)).mean())
        sentences.append(
            f"The runner-up is {quoted(second)}; the chance that it is better is {chance(upset)}."
        )
    thin = best.get("unsupported", 0.0) >= NOTABLE_SHARE
    if thin:
        sentences.append(
            f"{percent(best['unsupported'])} of its approvals go to applicants of a kind that was "
            "almost never approved, whose outcomes are extrapolated."
        )
    if best["gain"] <= 0:
        tone = "good" if best["p_better"] <= 1 - _SURE else "unsure"
        return Verdict(tone, "Keep the status quo.", sentences)
    if best["p_better"] < _SURE:
        return Verdict("unsure", f"{name} looks best, but the evidence is not firm.", sentences)
    if thin:
        return Verdict("unsure", f"{name} looks best, but partly by extrapolation.", sentences)
    return Verdict("good", f"Adopt {name}.", sentences)


def on_mean(means: pd.DataFrame, outcome: str, prob: float) -> Verdict:
    """Describe a table like `MeanOutcome.summary()`."""
    everyone, approved, rejected = (means.loc[name] for name in ("all", "approved", "rejected"))
    error = everyone["sd"]
    return Verdict(
        "good",
        f"Over all applicants, the mean of {outcome} is about {amount(everyone['mean'], error)}.",
        [
            f"Its {prob:.0%} interval is {span(everyone['lower'], everyone['upper'], error)}. The "
            f"mean is {amount(approved['mean'], error)} among the approved, whose outcomes were "
            f"seen, and an estimated {amount(rejected['mean'], rejected['sd'])} among the rejected."
        ],
    )


def qualified(verdict: Verdict, checks: Mapping[str, Check], doubts: list[str]) -> Verdict:
    """Hold a verdict back if a check failed, or if `doubts` about the policies were raised."""
    failed = [name for name, c in checks.items() if c.verdict == "fail" and name not in _SURVIVED]
    noted = [n for n, c in checks.items() if c.verdict in ("warn", "fail") and n not in failed]
    sentences = verdict.sentences + [f"These checks call for a look: {', '.join(noted)}."] * bool(
        noted
    )
    if failed:
        doubts = [f"These checks failed: {', '.join(failed)}. See below for what to do.", *doubts]
    if not doubts:
        return Verdict(verdict.tone, verdict.headline, sentences)
    said = f"Taken at face value, they say: {verdict.headline}"
    return Verdict("bad", "Do not rely on these figures alone.", [*doubts, said, *sentences])
