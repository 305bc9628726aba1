"""Random rules and trees decide untidy tables alike in Python, SQLite and DuckDB.

A row that Python refuses must be NULL in SQL.
"""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

import bayes_onesided as bo
from bayes_onesided.data.reader import READER
from bayes_onesided.learning.features import Feature
from bayes_onesided.learning.learned import Eligibility, LearnedPolicyRecord
from bayes_onesided.learning.tree.rules import Condition, Split, Tree

ROWS = 40
QUOTED, HOME = 'it\'s "x"); DROP TABLE t; --', "Home type"
NUMBERS = ("whole", "fine", "single", "as text", QUOTED)
FLAGS = ("boolean", "zero one", "words")
LABELS = [
    "own",
    "With parents",
    "O'Brien's",
    'say "hi"',
    "a\\b",
    "x'); --",
    "Straße",
    "École",
    "36",
]


def untidy(rng):
    """Return a table as a warehouse might export it."""

    def with_gaps(values, dtype, gap=None):
        cells = [gap if rng.random() < 0.1 else value for value in values]
        return pd.Series(cells, dtype=dtype)

    def respelled(label):
        label = rng.choice([label, label.upper(), label.lower(), label.title()])
        inner, start, end = (
            rng.choice([" ", "   ", "\t"]),
            *rng.choice(["", " ", "\xa0", "\r\n"], 2),
        )
        return start + label.replace(" ", inner) + end

    return pd.DataFrame(
        {
            "whole": with_gaps(rng.choice([-999, -2, 0, 1, 3, 7], ROWS), "Int64"),
            "fine": with_gaps(rng.normal(size=ROWS) * 10.0 ** rng.integers(-9, 9, ROWS), float),
            "single": with_gaps(rng.choice([0.1, 0.3, 2.7, 999999999], ROWS), "float32"),
            "as text": with_gaps(rng.choice(["1.5", " 20 ", "-3", "0", "0.1"], ROWS), object, " "),
            QUOTED: with_gaps(rng.choice([0, 0.1, 0.2, 0.1 + 0.2, 0.3], ROWS), float),
            "boolean": with_gaps(rng.random(ROWS) < 0.5, "boolean"),
            "zero one": with_gaps(rng.integers(2, size=ROWS), float),
            "words": with_gaps(
                rng.choice(["Y", " yes", "TRUE", "n ", "No", "0"], ROWS), object, ""
            ),
            HOME: with_gaps(
                map(respelled, rng.choice(LABELS, ROWS)), object, rng.choice([None, " "])
            ),
        }
    )


def in_sql(policy, table, dialect="own"):
    """Return each database's decisions, with "" for NULL."""
    table, found = table.assign(position=range(len(table))), []
    for name, connection in (("sqlite", sqlite3.connect(":memory:")), ("duckdb", duckdb.connect())):
        with closing(connection):
            if name == "sqlite":
                table.to_sql("t", connection, index=False)
            else:
                connection.register("t", table)
            sql = policy.to_sql(name if dialect == "own" else dialect)
            rows = connection.execute(f"SELECT {sql} FROM t ORDER BY position").fetchall()
            found.append([decision or "" for (decision,) in rows])
    return found


def in_python(policy, table):
    """Return the decisions, with "" for each row that is refused."""
    try:
        return np.where(policy(table), "approve", "reject").tolist()
    except bo.DataError:
        if len(table) == 1:
            return [""]
        half = len(table) // 2
        return in_python(policy, table[:half]) + in_python(policy, table[half:])


def quote(text, mark):
    return mark + text.replace(mark, 2 * mark) + mark


def a_threshold(rng, table, name):
    """Return a value of the column, or the very next number."""
    value = rng.choice(pd.to_numeric(table[name], errors="coerce").dropna().to_numpy(float))
    return float(rng.choice([value, *np.nextafter(value, [-1e300, 1e300])]) if value else 0)


def a_number(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return quote(rng.choice(NUMBERS), '"') if rng.random() < 0.7 else rng.choice(["2", "0.1"])
    left, right = a_number(rng, depth - 1), a_number(rng, depth - 1)
    forms = [f"({left} {sign} {right})" for sign in "+-*/"]
    return rng.choice([*forms, f"- {left}", f"COALESCE({left}, {right})", f"{left} * 3 / 2"])


def a_condition(rng, table, depth):
    if depth and rng.random() < 0.8:
        left, right = (a_condition(rng, table, depth - 1) for _ in range(2))
        forms = [f"{left} AND {right}", f"{left} OR {right}", f"({left} OR {right})"]
        return rng.choice([*forms, f"NOT {left}", f"COALESCE({left}, {rng.random() < 0.5})"])
    name, relation = rng.choice(NUMBERS), rng.choice(["<", "<=", ">", ">=", "=", "<>"])
    number, flag, home = (quote(x, '"') for x in (name, rng.choice(FLAGS), HOME))
    low, high = sorted(a_threshold(rng, table, name) for _ in range(2))
    first, second = (quote(label.upper(), "'") for label in rng.choice(LABELS, 2))
    return rng.choice(
        [
            f"{number} {relation} {low!r}",
            f"{number} {rng.choice(['', 'NOT'])} BETWEEN {low!r} AND {high!r}",
            f"{number} {rng.choice(['', 'NOT'])} IN ({low!r}, {high!r}, whole)",
            f"{a_number(rng, 2)} {relation} {a_number(rng, 2)}",
            f"{quote(rng.choice(table.columns), '"')} IS {rng.choice(['', 'NOT'])} NULL",
            flag,
            f"{flag} = {rng.choice(['0', '1', 'TRUE', 'FALSE'])}",
            f"{home} {rng.choice(['=', '<>'])} {first}",
            f"COALESCE({home}, {second}) {rng.choice(['', 'NOT'])} IN ({first}, 'own')",
            "whole IN ('3', '-2')",
        ]
    )


def a_tree(rng, table, features, depth):
    if depth == 0:
        return bool(rng.random() < 0.5)
    feature = features[rng.integers(len(features))]
    missing = feature.has_missing and bool(rng.random() < 0.5)
    if feature.levels:
        levels = frozenset(np.flatnonzero(rng.random(len(feature.levels)) < 0.5).tolist())
        test = Condition(feature, missing, levels=levels)
    else:
        cut = 0.5 if feature.name in FLAGS else a_threshold(rng, table, feature.name)
        test = Condition(feature, missing, at_most=-np.inf if rng.random() < 0.1 else cut)
    return Split(test, *(a_tree(rng, table, features, depth - 1) for _ in range(2)))


def check_a_rule(seed):
    table = untidy(rng := np.random.default_rng([1, seed]))
    rule = bo.Rule(str(a_condition(rng, table, 3)))
    expected = in_python(rule, table)
    assert in_sql(rule, table, None if seed % 4 == 0 else "own") == [expected] * 2, rule
    return expected


def check_a_tree(seed):
    table = untidy(rng := np.random.default_rng([2, seed]))
    special = {"whole": [-999], "single": [999999999], "as text": ["No hit", -3]}
    reader = READER.with_special_codes(special, [])
    table.loc[rng.random(ROWS) < 0.1, "as text"] = "NO  HIT "
    features = [
        Feature(name, kind, bool(rng.random() < 0.8), levels, reader)
        for names, kind, levels in (
            (NUMBERS, "number", ()),
            (FLAGS, "yes/no", ()),
            ([HOME] * 3, "category", tuple(LABELS[1:])),  # The first label is new to the tree.
        )
        for name in names
    ]
    features = list({feature.name: feature for feature in features}.values())
    eligible = [None, bo.Rule("COALESCE(whole, 0) <> 7 AND words")][seed % 2]
    eligibility = eligible and Eligibility(eligible, "", reader, None)
    tree = Tree(a_tree(rng, table, features, rng.integers(4)))
    policy = bo.LearnedPolicy(LearnedPolicyRecord(tree, None, eligibility))
    expected = in_python(policy, table)
    assert in_sql(policy, table) == [expected] * 2, tree.sentences()
    return expected


@pytest.mark.parametrize(("check", "cases"), [(check_a_rule, 24), (check_a_tree, 14)])
def test_python_and_both_databases_agree(check, cases):
    shares = pd.Series(np.concatenate([check(seed) for seed in range(cases)])).value_counts(True)
    assert len(shares) == 3 and shares.min() > 0.05


def test_a_strategy_refers_those_whom_it_does_not_approve():
    table = pd.DataFrame({"score": [720, 719.99, 600, 599, None], "known": list("NNYYN")})
    strategy = bo.Strategy(approve=bo.Rule("score >= 720"), refer="known", refer_cost=np.ones(5))
    assert in_sql(strategy, table) == [["approve", "reject", "refer", "refer", ""]] * 2
    assert in_sql(bo.Strategy(refer=True), table) == [["refer"] * 5] * 2


def test_what_is_not_a_number_is_never_declined_in_silence():
    sql = bo.Rule("score >= 650").to_sql
    query = "SELECT {} FROM (SELECT {} AS score) AS t"
    with closing(sqlite3.connect(":memory:")) as lite:
        assert lite.execute(query.format(sql("sqlite"), "'n/a'")).fetchall() == [(None,)]
    assert duckdb.sql(query.format(sql("duckdb"), "'NaN'::DOUBLE")).fetchall() == [(None,)]


def test_a_rule_at_the_limits_runs_in_both_databases():
    table = untidy(np.random.default_rng(0))
    nested = "NOT COALESCE(words OR " * 7 + f"\"{HOME}\" IN ('With parents')" + ", TRUE)" * 7
    for rule in map(bo.Rule, (nested, " + ".join(["whole"] * 99) + " > 2")):
        assert in_sql(rule, table[:6]) == [in_python(rule, table[:6])] * 2


@pytest.mark.parametrize(
    "dialect", ["postgres", "mysql", "tsql", "oracle", "snowflake", "bigquery", "spark"]
)
def test_names_and_labels_stay_text_in_other_dialects(dialect):
    name, label = QUOTED + "`]", "x\\'); --"
    rule = bo.Rule(f"COALESCE({quote(name, '"')} = {quote(label, "'")}, FALSE) OR a / 2 > 1")
    (tree,) = sqlglot.parse(f"SELECT {rule.to_sql(dialect)} FROM t", read=dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {name, "a"}
    assert label in {literal.name for literal in tree.find_all(sqlglot.exp.Literal)}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"approve": lambda d: d["a"] > 0}, "approve= is a function"),
        ({"approve": bo.Rule("a"), "refer": np.ones(3)}, "refer= is an array"),
        ({"refer": 0.5}, "refer= is a chance"),
    ],
)
def test_a_part_that_cannot_be_exported_is_named(parts, message):
    with pytest.raises(TypeError, match=message):
        bo.Strategy(**parts).to_sql()
