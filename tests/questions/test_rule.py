"""A rule decides as the same condition in pandas does, and a wrong one is shown where it fails."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

TABLE = pd.DataFrame(
    {
        "score": [700, 650, 649, 800],
        "debt": [1, 2, 3, 0],
        "income": [4, 0, 4, 5],
        "late": [0, None, 2, 1],
        "bankrupt": [" N", "no", "Y", "yes "],
        "home type": ["Own", " own ", "with  PARENTS", ""],
        "opened": pd.to_datetime(["2024-01-01"] * 4),
    },
    index=list("abcd"),
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("score >= 650 AND NOT bankrupt", "ab"),
        ("SCORE between 649 and 650 or bankrupt = 1", "bcd"),
        ("debt / 2 > 0.4 and -debt > -3", "ab"),
        ("income > 0 AND debt / income < 0.5", "ad"),
        ("COALESCE(debt / income < 0.5, TRUE)", "abd"),
        ("COALESCE(late, 0) NOT IN (1, 2)", "ab"),
        ('late IS NULL OR "home type" IS NULL', "bd"),
        ("""COALESCE("home type", 'none') IN ('OWN', 'With parents')""", "abc"),
        ("score = '700' OR bankrupt = TRUE", "acd"),
        ("1 / 2 > 0", "abcd"),
    ],
)
def test_a_rule_decides_as_it_reads(text, expected):
    assert "".join(TABLE.index[bo.Rule(text)(TABLE)]) == expected


def pointed_at(error):
    """Return the rule's text from the caret on."""
    lines = str(error.value).splitlines()
    caret = next(i for i, line in enumerate(lines) if line.strip() == "^")
    return lines[caret - 1][lines[caret].index("^") :]


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        ("score >= 650 AND", "cannot be read", "AND"),
        ("score >= 650 debt < 2", "cannot be read", "debt"),
        ("score > 1 AND\n  (debt < 2 ≥ 3)", "as >=", "≥"),
        ("score > 1 AND home = 'own", "not closed", "'own"),
        ("score > 1 AND upper(home) = 'X'", "cannot use UPPER", "upper("),
        ("score > 1 AND __import__('os')", "cannot use __IMPORT__", "__import__"),
        ("score > 1 AND home LIKE 'o%'", "cannot use LIKE", "LIKE"),
        ("score % 2 = 1", "cannot use %", "% 2"),
        ("debt > 1 OR CAST(score AS INT) > 1", "cannot use CAST", "CAST"),
        ("debt > 1 OR CASE WHEN late THEN 1 END = 1", "cannot use CASE", "CASE"),
        ("late IS TRUE", "cannot use IS TRUE", "IS TRUE"),
        ("score > 1; DROP TABLE loans", "cannot hold ;", "; DROP"),
        ("score IN (SELECT 1)", "cannot hold SELECT", "SELECT"),
        ("debt > 1 OR late = NULL", "IS NULL", "late"),
        ("debt > 1 OR t.score > 1", "without its table", "t.score"),
        ("debt > 1 OR grade <= 'C'", "Only numbers have an order", "grade"),
        ("600 < score < 700", "Only numbers have an order", "600"),
        ("debt > 1 AND score + 1", "a number where it needs a condition", "score"),
        ("score + 'a' > 1", "text where it needs a number", "'a'"),
        ("score > 1e999", "not a finite number", "1e999"),
        ("home = ' '", "IS NULL", "' '"),
        ("(" * 9 + "late" + ")" * 9, "more than 8 deep", "(late"),
        ("debt > 1 OR scor > 1", "Did you mean 'score'", "scor >"),
        ("score > 1 AND late < 2", "1 row, first at row 'b', where column 'late' is empty", "late"),
        ("score > 1 AND debt / income < 1", "(?s)divides by zero.*COALESCE", "debt /"),
        ("debt > 1 OR score", "neither yes nor no", "score"),
        ("bankrupt + debt > 2", "yes and no in words", "bankrupt"),
        ("debt > 1 OR opened = '2024-01-01'", "holds no text", "opened"),
        ("debt > 1 OR score = 'high'", "holds no text", "score"),
    ],
)
def test_an_error_points_at_its_place(text, message, place):
    with pytest.raises(bo.DataError, match=message) as error:
        bo.Rule(text)(TABLE)
    assert pointed_at(error).startswith(place)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("late > 0" + " " * 10_000, "limit is 10,000"),
        ("NOT " * 2000 + "late", "more than 100 operations"),
        ("late" + "+1" * 4000 + ">1", "more than 100 operations"),
    ],
    ids=["empty", "long", "negated", "summed"],
)
def test_a_rule_past_a_limit_is_refused(text, message):
    with pytest.raises(bo.DataError, match=message):
        bo.Rule(text)


def test_its_text_is_its_saved_form():
    rule = bo.Rule("score >= 650  -- the <b>committee's</b>")
    assert bo.Rule(rule.text) == rule == pickle.loads(pickle.dumps(rule))
    assert "<b>committee" not in rule._repr_html_()
    assert "committee" not in rule.to_sql()


def test_a_rule_is_valued_as_its_function_is(loan_fit):
    policies = {
        "rule": bo.Rule("approved OR (tenure > 6.5 AND home <> 'RENT')"),
        "function": lambda d: (d["approved"] == 1) | ((d["tenure"] > 6.5) & (d["home"] != "rent")),
    }
    value = loan_fit.evaluate(policies, payoff={1: 1, 0: -1}).idata["posterior"]["value"]
    np.testing.assert_allclose(value.sel(policy="rule"), value.sel(policy="function"))
    with pytest.raises(bo.DataError, match="'repaid' is the outcome"):
        loan_fit.evaluate(bo.Rule("repaid = 1"), payoff={1: 1, 0: -1})
    with pytest.raises(bo.DataError, match=r"write bo\.Rule\('tenure > 6'\)"):
        loan_fit.evaluate("tenure > 6", payoff={1: 1, 0: -1})
