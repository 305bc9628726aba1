"""A policy in words: what it says of itself or, failing that, the share that it approves."""

import inspect
from collections.abc import Callable
from textwrap import shorten
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.display import Displayed, format_figure
from bayes_onesided.data.table import Table
from bayes_onesided.questions.policies import BASELINE, STATUS_QUO, Strategy, unpacked
from bayes_onesided.questions.referrals import APPROVE, COST, REFER
from bayes_onesided.questions.rule import Rule
from bayes_onesided.questions.scores import ScoreRange

_MAX_CHARACTERS = 600  # of a docstring, or of a tree's sentences


class StatedWords(NamedTuple):
    """What a policy says of whom it approves, in sentences, and of whom it refers, in a clause.

    Either is empty if the policy does not say.
    """

    approve: str = ""
    refer: str = ""


def stated_words(policy: Any) -> StatedWords:
    """Return a policy's own description: a rule's text, a docstring, or a column's name."""
    if isinstance(policy := unpacked(policy), Strategy):
        docstring = _docstring(policy.refer).rstrip(".")
        refer = _clause(policy.refer) or (docstring and f"as follows: “{docstring}”")
        return StatedWords(stated_words(policy.approve).approve, refer)
    if isinstance(policy, ScoreRange):
        return StatedWords(f"Approve {_clause(policy)}. {policy.score.eligibility}".strip())
    if clause := _clause(policy):
        return StatedWords(f"Approve {clause}.")
    if isinstance(policy, Displayed):
        return StatedWords(_shortened(policy._policy_description()))
    return StatedWords(_docstring(policy))


def describe_policy(
    table: Table, actions: Floats, words: StatedWords, money: Callable[[float], str] = format_figure
) -> str:
    """Describe a policy whose actions are (action, side, row)."""
    approve = actions[APPROVE]
    sentence = words.approve or f"Approve {_whom(table, approve, np.ones(len(table), bool))}."
    if not actions[REFER:].any():
        return sentence if words.approve or approve.any() else "Reject everyone."
    others = np.where(table.approved, *approve) < 1
    refer = np.divide(actions[REFER], 1 - approve, out=actions[REFER].copy(), where=approve < 1)
    cost = actions[COST].sum() / actions[REFER].sum()
    whom = words.refer or _whom(table, refer, others)
    return (
        f"{sentence} Of the others, refer to an underwriter {whom}."
        + f" A referral costs {money(cost)}." * bool(cost)
    )


def describe_eligibility(eligible: Any, table: Table, decisions: Floats) -> str:
    """Say whom the user's `eligible=` lets in."""
    share = np.average(np.where(table.approved, *decisions), weights=table.weight)
    if clause := _clause(eligible):
        return f"An applicant is eligible {clause}, as {share:.0%} are."
    sentence = f"Eligible are the {share:.0%} of applicants who pass the analyst's knock-out rules."
    return f"{sentence} {_docstring(eligible)}".strip()


def baseline_phrase(baseline: str) -> str:
    """Return what a sentence calls the policy that gains are measured against."""
    return f"the {baseline}" if baseline in (STATUS_QUO, BASELINE) else f"“{baseline}”"


def _clause(policy: Any) -> str:
    """Return the condition under which a policy says yes, if it can be told in a clause."""
    if isinstance(policy, Rule):
        return f"if “{policy.text.strip()}”"
    if isinstance(policy, ScoreRange):
        return f"if {policy.condition}"
    return f"if the column “{policy}” says so" if isinstance(policy, str) else ""


def _docstring(policy: Any) -> str:
    docstring = inspect.getdoc(policy) if isinstance(policy, FunctionType) else None
    return _shortened((docstring or "").partition("\n\n")[0])


def _shortened(text: str) -> str:
    return shorten(text, _MAX_CHARACTERS, placeholder=" …")


def _whom(table: Table, decisions: Floats, among: Bools) -> str:
    share = np.average(np.where(table.approved, *decisions), weights=table.weight * among)
    if share in (0, 1):
        return "everyone" if share else "nobody"
    how = "at random" if np.ptp(decisions) == 0 else "whom the analyst has picked"
    return f"{share:.0%} of applicants, {how}"
