"""What a policy is, for a reader who reads no code: from its decisions, or in its own words."""

import inspect
from collections.abc import Iterator
from textwrap import shorten
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.display import Displayed, figure
from bayes_onesided.data.table import Table
from bayes_onesided.evaluation.referrals import APPROVE, COST, REFER
from bayes_onesided.evaluation.rounding import exactly, roundest

_LONGEST = 600
_MOST_CONDITIONS, _MOST_LABELS = 3, 12


class _Condition(NamedTuple):
    """Something that holds for every row of one kind, and `fails` for some of the other."""

    fails: Bools
    words: str
    opposite: str


def own_words(policy: Any) -> str:
    """Return a rule's own words, a function's docstring, or a column's name."""
    text = ""
    if isinstance(policy, str):
        text = f"Approve as the column “{policy}” says."
    elif isinstance(policy, Displayed):
        text = policy._as_policy()
    elif isinstance(policy, FunctionType):
        text = (inspect.getdoc(policy) or "").partition("\n\n")[0]
    return shorten(text, _LONGEST, placeholder=" …")


def policy_words(table: Table, actions: Floats, own: str) -> str:
    """Describe (action, side, row). `own` is what the policy said of itself, if anything."""
    approve, everybody = actions[APPROVE], np.ones(len(table), dtype=bool)
    refers = actions[REFER:].any()
    if np.ptp(approve) == 0 and not refers:
        alike = {0.0: "Reject everyone.", 1.0: "Approve everyone."}
        return alike.get(approve[0, 0], f"Approve {approve[0, 0]:.0%} of applicants, at random.")
    sentence = f"Approve {_whom(table, approve, everybody)}"
    if not refers:
        return own if own and not _rule(table, approve, everybody) else f"{sentence}."
    others = np.where(table.approved, *approve) < 1
    refer = np.divide(actions[REFER], 1 - approve, out=actions[REFER].copy(), where=approve < 1)
    cost = actions[COST].sum() / actions[REFER].sum()
    return (
        f"{sentence}. Of the others, refer to an underwriter {_whom(table, refer, others)}."
        + f" A referral costs {figure(cost)}." * bool(cost)
    )


def eligible_words(table: Table, decisions: Floats) -> str:
    """Say whom the user's `eligible=` lets in."""
    share = np.average(np.where(table.approved, *decisions), weights=table.weight)
    if rule := _rule(table, decisions, np.ones(len(table), dtype=bool)):
        return f"An applicant is eligible if {rule}, as {share:.0%} are."
    return f"Eligible are the {share:.0%} of applicants who pass the analyst's knock-out rules."


def _whom(table: Table, decisions: Floats, among: Bools) -> str:
    share = np.average(np.where(table.approved, *decisions), weights=table.weight * among)
    if share in (0, 1):
        return "everyone" if share else "nobody"
    rule = _rule(table, decisions, among)
    return f"if {rule}" if rule else f"{share:.0%} of applicants, whom the analyst has picked"


def _rule(table: Table, decisions: Floats, among: Bools) -> str:
    """Return a few conditions that make exactly these decisions, if there are any."""
    own = np.where(table.approved, decisions[0], decisions[1])
    if not np.isin(own[among], (0, 1)).all():
        return ""
    if rule := _conditions(table, among & (own > 0), among & (own == 0)):
        return rule
    parts = []
    for side, past in ((table.approved, "approved"), (~table.approved, "turned down")):
        yes, no = among & side & (own > 0), among & side & (own == 0)
        if yes.any() and no.any() and not (rule := _conditions(table, yes, no)):
            return ""
        if yes.any():
            parts.append(f"they were {past} in the past" + f" and {rule}" * bool(no.any()))
    return ", or if ".join(parts)


def _conditions(table: Table, yes: Bools, no: Bools) -> str:
    """Return conditions that tell two sets of rows apart, all joined by "and" or all by "or"."""
    for inside, outside in ((yes, no), (no, yes)) if yes.any() and no.any() else ():
        options, left = list(_options(table, inside, outside)), outside[outside]
        chosen: list[_Condition] = []
        while options and left.any() and len(chosen) <= _MOST_CONDITIONS:
            chosen.append(options[np.argmax([(option.fails & left).sum() for option in options])])
            left = left & ~chosen[-1].fails
        if chosen and not left.any():
            # The first choice may be a column that only goes with those that the rule reads.
            if len(chosen) > 1 and np.any([c.fails for c in chosen[1:]], axis=0).all():
                del chosen[0]
            if inside is yes:
                return " and ".join(condition.words for condition in chosen)
            return " or ".join(condition.opposite for condition in chosen)
    return ""


def _options(table: Table, inside: Bools, outside: Bools) -> Iterator[_Condition]:
    """Yield the tightest conditions, on each column, that all the rows `inside` meet."""
    roles = table.roles
    for name in dict.fromkeys([*roles.modelled, *table.frame.columns]):
        series = table.frame[name]
        if name in roles.after_the_decision or series[inside].isna().any():
            continue
        gap = " or is missing" * bool(series[outside].isna().any())
        if series.dtype.kind in "iuf":
            values = series.to_numpy(dtype=float, na_value=np.nan)
            for sign, words, opposite in ((1, "at most", "over"), (-1, "at least", "under")):
                last, others = (sign * values[inside]).max(), sign * values[outside]
                if (beyond := others[others > last]).size and np.isfinite(last - beyond.min()):
                    edge = exactly(sign * roundest(last, beyond.min()) + 0.0)
                    said = f"{name} is {words} {edge}", f"{name} is {opposite} {edge}{gap}"
                    yield _Condition(~(others <= last), *said)
        elif len(labels := pd.unique(series[inside].astype(str))) <= _MOST_LABELS:
            listed = "one of " * (len(labels) > 1) + ", ".join(f"“{x}”" for x in sorted(labels))
            fails = ~series[outside].astype(str).isin(labels).to_numpy()
            yield _Condition(fails, f"{name} is {listed}", f"{name} is not {listed}")
