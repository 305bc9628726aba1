"""Exporting policies as SQL.

A policy that can be exported has `_sql_decision(writer)`, which returns the expression for its
decision. One that is simply a condition also has `_sql_condition(writer)`.
"""

from typing import Any

import numpy as np

APPROVED, REFERRED, REJECTED = "approve", "refer", "reject"


def export(policy: Any, dialect: str | None) -> str:
    """Return a policy's decision as a CASE expression."""
    from sqlglot import exp

    from bayes_onesided.questions.sql.writing import SqlWriter, first_met, literal

    writer = SqlWriter(dialect)
    if not isinstance(decision := policy._sql_decision(writer), exp.Case):
        decision = first_met([(literal(1).eq(1), decision)])
    return writer.text(decision)


def sql_condition(policy: Any, writer: Any, part: str) -> Any:
    """Return the condition under which a policy says yes. `part` names it in a refusal."""
    from sqlglot import exp

    if hasattr(policy, "_sql_condition"):
        return policy._sql_condition(writer)
    if hasattr(policy, "_sql_decision"):
        return policy._sql_decision(writer).eq(exp.Literal.string(APPROVED))
    if isinstance(policy, str):
        return writer.flag(policy)
    constant = not callable(policy) and np.ndim(policy) == 0
    if constant and policy in (0, 1):
        return exp.Boolean(this=bool(policy))
    held = "a chance" if constant else "a function" if callable(policy) else "an array"
    raise TypeError(
        f"This policy cannot be written as SQL, because its {part} is {held}. Give that as a "
        "bo.Rule, or as the name of a yes/no column."
    )
