"""A policy described in words, from its decisions or from its own description."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from textwrap import shorten
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, evenly_spaced
from bayes_onesided._util.display import Displayed, format_figure
from bayes_onesided.data.table import Table
from bayes_onesided.questions.policies import BASELINE, STATUS_QUO
from bayes_onesided.questions.referrals import APPROVE, COST, REFER
from bayes_onesided.questions.rounding import format_exactly, roundest_between

_MAX_CHARACTERS = 600
_MAX_CONDITIONS, _MAX_LABELS, _SAMPLE_ROWS = 4, 20, 10_000


class _Condition(NamedTuple):
    """A condition on the column `name` that holds for every row inside a set.

    `fails` marks the rows outside the set that break it. `words` returns the condition and its
    negation as text, given the rows that no other condition excludes.
    """

    name: Hashable
    fails: Bools
    words: Callable[[Bools], tuple[str, str]]


def stated_description(policy: Any) -> str:
    """Return a policy's own description: a rule's text, a docstring, or a column's name."""
    text = ""
    if isinstance(policy, str):
        text = f"Approve as the column “{policy}” says."
    elif isinstance(policy, Displayed):
        text = policy._policy_description()
    elif isinstance(policy, FunctionType):
        text = (inspect.getdoc(policy) or "").partition("\n\n")[0]
    return shorten(text, _MAX_CHARACTERS, placeholder=" …")


def describe_policy(
    table: Table, actions: Floats, description: str, money: Callable[[float], str] = format_figure
) -> str:
    """Describe actions of shape (action, side, row). `description` is the policy's own, if any."""
    approve, everybody = actions[APPROVE], np.ones(len(table), dtype=bool)
    refers = actions[REFER:].any()
    if np.ptp(approve) == 0 and not refers:
        constant_policies = {0.0: "Reject everyone.", 1.0: "Approve everyone."}
        return constant_policies.get(
            approve[0, 0], f"Approve {approve[0, 0]:.0%} of applicants, at random."
        )
    sentence = f"Approve {_whom_words(table, approve, everybody)}"
    if not refers:
        return (
            description
            if description and not _exact_rule(table, approve, everybody)
            else f"{sentence}."
        )
    others = np.where(table.approved, *approve) < 1
    refer = np.divide(actions[REFER], 1 - approve, out=actions[REFER].copy(), where=approve < 1)
    cost = actions[COST].sum() / actions[REFER].sum()
    return (
        f"{sentence}. Of the others, refer to an underwriter {_whom_words(table, refer, others)}."
        + f" A referral costs {money(cost)}." * bool(cost)
    )


def describe_eligibility(table: Table, decisions: Floats) -> str:
    """Say whom the user's `eligible=` lets in."""
    share = np.average(np.where(table.approved, *decisions), weights=table.weight)
    if rule := _exact_rule(table, decisions, np.ones(len(table), dtype=bool)):
        return f"An applicant is eligible if {rule}, as {share:.0%} are."
    return f"Eligible are the {share:.0%} of applicants who pass the analyst's knock-out rules."


def _whom_words(table: Table, decisions: Floats, among: Bools) -> str:
    share = np.average(np.where(table.approved, *decisions), weights=table.weight * among)
    if share in (0, 1):
        return "everyone" if share else "nobody"
    rule = _exact_rule(table, decisions, among)
    return f"if {rule}" if rule else f"{share:.0%} of applicants, whom the analyst has picked"


def _exact_rule(table: Table, decisions: Floats, among: Bools) -> str:
    """Return a few conditions that make exactly these decisions, if there are any."""
    actual = np.where(table.approved, decisions[0], decisions[1])
    if not np.isin(actual[among], (0, 1)).all():
        return ""
    if rule := _separating_conditions(table, among & (actual > 0), among & (actual == 0)):
        return rule
    clauses = []
    for side, past in ((table.approved, "approved"), (~table.approved, "turned down")):
        yes, no = among & side & (actual > 0), among & side & (actual == 0)
        if yes.any() and no.any() and not (rule := _separating_conditions(table, yes, no)):
            return ""
        if yes.any():
            clauses.append(f"they were {past} in the past" + f" and {rule}" * bool(no.any()))
    return ", or if ".join(clauses)


def _separating_conditions(table: Table, yes: Bools, no: Bools) -> str:
    """Return conditions that tell two sets of rows apart, all joined by "and" or all by "or"."""
    roles = table.roles
    names = (n for n in (*roles.modelled, *table.frame) if n not in roles.after_the_decision)
    # A few rows of each set pick the columns, and all the rows then settle the conditions.
    sample_rows = np.concatenate(
        [rows[evenly_spaced(len(rows), _SAMPLE_ROWS)] for rows in map(np.flatnonzero, (yes, no))]
    )
    sample = table.frame.iloc[sample_rows][list(dict.fromkeys(names))]
    for negated, (inside, outside) in enumerate(
        [(yes, no), (no, yes)] if yes.any() and no.any() else []
    ):
        picked = dict.fromkeys(
            c.name for c in _greedy_cover(sample, inside[sample_rows], outside[sample_rows])
        )
        if not (chosen := _greedy_cover(table.frame[list(picked)], inside, outside)):
            continue
        # An early choice may be a column that only goes with those that the rule reads.
        count, phrases = np.sum([condition.fails for condition in chosen], axis=0), []
        for condition in chosen:
            if (alone := condition.fails & (count == 1)).any():
                phrases.append(condition.words(alone)[negated])
            else:
                count -= condition.fails
        return (" or " if negated else " and ").join(phrases)
    return ""


def _greedy_cover(frame: pd.DataFrame, inside: Bools, outside: Bools) -> list[_Condition]:
    """Pick conditions greedily until every row `outside` fails one, or return none."""
    options, uncovered = (
        list(_candidate_conditions(frame, inside, outside)),
        np.ones(outside.sum(), dtype=bool),
    )
    chosen: list[_Condition] = []
    while options and uncovered.any() and len(chosen) < _MAX_CONDITIONS:
        chosen.append(options[np.argmax([(option.fails & uncovered).sum() for option in options])])
        uncovered &= ~chosen[-1].fails
    return [] if uncovered.any() else chosen


def _candidate_conditions(
    frame: pd.DataFrame, inside: Bools, outside: Bools
) -> Iterator[_Condition]:
    """Yield the tightest conditions, on each column, that all the rows `inside` meet."""
    for name, series in frame.items():
        if series[inside].isna().any():
            continue
        if series.dtype.kind in "iuf":
            values = series.to_numpy(dtype=float, na_value=np.nan)
            for sign in (1, -1) if not np.isinf(values).any() else ():
                last, others = (sign * values[inside]).max(), sign * values[outside]
                yield _Condition(
                    name, ~(others <= last), partial(_bound_words, name, sign, last, others)
                )
        # A column with many labels may name the applicants themselves, so it is never quoted.
        elif (text := series.astype(str)).nunique() <= min(_MAX_LABELS, len(frame) / 10):
            labels = sorted(text[inside].unique())
            fails = ~text[outside].isin(labels).to_numpy()
            yield _Condition(name, fails, partial(_label_words, name, labels))


def _bound_words(
    name: Any, sign: int, last: float, others: Floats, alone: Bools
) -> tuple[str, str]:
    """Word a bound on a number by its roundest edge. Times `sign`, the others lie above `last`."""
    if np.isnan(first := np.fmin.reduce(others[alone])):
        return f"{name} is known", f"{name} is missing"
    within, beyond = (
        roundest_between(float(last), float(first)),
        -roundest_between(-float(first), -float(last)),
    )
    strict = len(repr(beyond).strip("-0.")) < len(repr(within).strip("-0."))
    edge = format_exactly(float(sign * (beyond if strict else within)) + 0.0)
    words = (("at most", "over"), ("under", "at least"))[strict != (sign < 0)][::sign]
    gap = " or is missing" * bool(np.isnan(others[alone]).any())
    return f"{name} is {words[0]} {edge}", f"{name} is {words[1]} {edge}{gap}"


def _label_words(name: Any, labels: list[str], alone: Bools) -> tuple[str, str]:
    listed = "one of " * (len(labels) > 1) + ", ".join(f"“{label}”" for label in labels)
    return f"{name} is {listed}", f"{name} is not {listed}"


def baseline_phrase(baseline: str) -> str:
    """Return what a sentence calls the policy that gains are measured against."""
    return f"the {baseline}" if baseline in (STATUS_QUO, BASELINE) else f"“{baseline}”"
