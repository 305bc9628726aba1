"""A policy is put in words from its decisions, and never shown as code."""

import numpy as np
import pytest

import bayes_onesided as bo
from bayes_onesided.questions.policies import read_policy
from bayes_onesided.questions.policy_words import describe_policy, stated_description


@pytest.fixture(scope="module")
def table(loans, loan_roles):
    data = loans.assign(debt=(loans["tenure"] * 7 % 1).round(2).where(loans.index % 9 > 0))
    data["customer"] = [f"Person {i}" for i in range(len(data))]
    data["tags"] = [[i] for i in range(len(data))]
    return bo.OneSidedModel(data, **loan_roles, boost=False)._spec.table


def described(d):
    """Approve as a formula says."""
    return np.sin(d["income"]) > 0


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (0.25, "Approve 25% of applicants, at random."),
        (lambda d: d["amount"] >= 5000, "Approve if amount is at least 5,000."),
        (lambda d: d["debt"] < 0.5, "Approve if debt is under 0.5."),
        (lambda d: ~(d["debt"] <= 0.5), "Approve if debt is over 0.5 or is missing."),
        (
            lambda d: (d["amount"] <= 3000) & (d["home"] != "other"),
            "Approve if amount is at most 3,000 and home is one of “own”, “rent”.",
        ),
        (
            lambda d: (d["amount"] > 3000) | (d["debt"] >= 0.9) | d["debt"].isna(),
            "Approve if amount is over 3,000 or debt is at least 0.9 or is missing.",
        ),
        (
            lambda d: (d["approved"] == 1) | (d["amount"] <= 2000),
            "Approve if they were approved in the past, or if they were turned down in the past "
            "and amount is at most 2,000.",
        ),
        (described, "Approve as a formula says."),
        (lambda d: np.sin(d["income"]) > 0, "% of applicants, whom the analyst has picked."),
    ],
)
def test_the_words_follow_the_decisions(table, policy, words):
    actions = read_policy(policy, table, "p")[None]
    assert describe_policy(table, actions, stated_description(policy)).endswith(words)


def test_the_words_never_name_an_applicant(table):
    actions = read_policy(lambda d: ~d["customer"].isin(["Person 3", "Person 9"]), table, "p")[None]
    assert "Person" not in describe_policy(table, actions, "")
