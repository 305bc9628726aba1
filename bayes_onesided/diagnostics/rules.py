"""Did a rule that was not declared decide some of the rows?"""

import numpy as np

from bayes_onesided._util.checks import Check
from bayes_onesided.estimation.estimators import InfluenceFunctions

_MAX_SHOWN = 4


def undeclared_rule(influence: InfluenceFunctions) -> Check:
    """Check for cut-offs that seem to have decided rows which the model takes as judged."""
    table, rules = influence.spec.table, influence.rules[:_MAX_SHOWN]
    measure = "share of applicants whom an undeclared rule decided"
    if not rules and table.rules:
        return Check(measure, 0.0, "ok", f"These rules are modelled: {'; '.join(table.rules)}.")
    if not rules:
        return Check(measure, 0.0, "ok", "No column shows a cut-off that was not declared.")
    rule_list = "; ".join(map(str, rules))
    declared = [] if table.roles.automatic is None else [f"(data[{table.roles.automatic!r}] == 1)"]
    code = " | ".join([*declared, *(rule.expression for rule in rules)])
    advice = (
        f"A rule seems to have decided some applications: {rule_list}. The model takes them for "
        "judgements, which misleads it about γ and widens the intervals. If a rule did decide "
        f"them, name its columns among the covariates, or pass automatic={code}."
    )
    share = np.average(
        np.any([rule.rows for rule in influence.rules], axis=0), weights=table.weight
    )
    return Check(measure, float(share), "fail", advice)
