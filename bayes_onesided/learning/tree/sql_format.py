"""A tree as SQL: one flat CASE, with a line for each leaf that approves."""

from math import isinf

from sqlglot import exp

from bayes_onesided.learning.features import Feature
from bayes_onesided.learning.tree.rules import Condition, Tree
from bayes_onesided.questions.export import APPROVED, REJECTED
from bayes_onesided.questions.sql.parsing import Node
from bayes_onesided.questions.sql.writing import SqlWriter, first_met, is_null, literal


def tree_decision(tree: Tree, writer: SqlWriter) -> Node:
    """Return the decision, which is NULL for a row that `Feature.read` would refuse."""
    if not tree.features:
        return exp.Literal.string(APPROVED if tree.root else REJECTED)
    tests = [test for path, _ in tree.leaves for test in path]
    values = {feature: _value(feature, tests, writer) for feature in tree.features}
    refused = [(_unreadable(f, value, writer), exp.null()) for f, value in values.items()]
    approved = [
        (exp.and_(*(_holds(test, values[test.feature], writer) for test in path)), APPROVED)
        for path, approve in tree.leaves
        if approve
    ]
    return first_met([*refused, *approved], REJECTED)


def _value(feature: Feature, tests: list[Condition], writer: SqlWriter) -> Node:
    if feature.levels:
        return writer.label(feature.name, feature.levels)
    # A column that is cut only between 0 and 1 may come as yes and no.
    cuts = [test.at_most for test in tests if test.feature == feature]
    is_flag = feature.kind == "yes/no" or all(0 <= cut < 1 or isinf(cut) for cut in cuts)
    return writer.number(feature.name, feature.reader, yes_and_no=is_flag)


def _unreadable(feature: Feature, value: Node, writer: SqlWriter) -> Node:
    if feature.levels:
        unknown = exp.not_(writer.among(value, feature.levels))
        return unknown if feature.has_missing else exp.or_(unknown, is_null(value))
    if not feature.has_missing:
        return is_null(value)
    gap = writer.choose(writer.is_gap(feature.name, feature.reader), literal(1), literal(0))
    return exp.and_(is_null(value), exp.Coalesce(this=gap, expressions=[literal(0)]).eq(0))


def _holds(test: Condition, value: Node, writer: SqlWriter) -> Node:
    """Return `Condition.holds`. NULL counts as false, since no test is negated."""
    levels, never = test.feature.levels, literal(0).eq(1)
    if levels:
        inside = [level for i, level in enumerate(levels) if i in test.levels]
        outside = [level for i, level in enumerate(levels) if i not in test.levels]
        met = writer.among(value, inside, outside) if inside else never
    elif test.above >= test.at_most:
        met = never
    else:
        ends = ((exp.GT, test.above), (exp.LTE, test.at_most))
        bounds = [
            relation(this=value.copy(), expression=literal(end))
            for relation, end in ends
            if not isinf(end)
        ]
        met = exp.and_(*bounds) if bounds else exp.not_(is_null(value))
    return exp.or_(met, is_null(value)) if test.missing else met
