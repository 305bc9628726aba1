"""A policy is described by what it says of itself, and nothing is guessed from its decisions."""

import pytest

import bayes_onesided as bo
from bayes_onesided.questions.arguments import Arguments
from bayes_onesided.questions.policy_words import describe_policy, stated_words


@pytest.fixture(scope="module")
def table(loans, loan_roles):
    data = loans.assign(large=loans["amount"] >= 5000)
    return bo.OneSidedModel(data, **loan_roles, boost=False)._spec.table


def described(d):
    """Approve the larger loans."""
    return d["amount"] >= 5000


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (0, "Reject everyone."),
        (1, "Approve everyone."),
        (0.25, "Approve 25% of applicants, at random."),
        (bo.Rule("amount>=5000 and home<>'x'"), "Approve if “amount>=5000 and home<>'x'”."),
        ("large", "Approve if the column “large” says so."),
        (described, "Approve the larger loans."),
        (lambda d: d.index % 4 == 0, "Approve 25% of applicants, whom the analyst has picked."),
        (
            bo.Strategy(approve=described, refer=bo.Rule("tenure > 6"), refer_cost=25),
            "Approve the larger loans. Of the others, refer to an underwriter if “tenure > 6”. "
            "A referral costs 25.",
        ),
    ],
)
def test_a_policy_speaks_for_itself(table, policy, words):
    actions = Arguments(table).actions(policy, "p")[0]
    assert describe_policy(table, actions, stated_words(policy)) == words


def test_a_function_is_never_worded_by_a_column_that_goes_with_it(table):
    actions = Arguments(table).actions(policy := lambda d: d["amount"] >= 5000, "p")[0]
    words = describe_policy(table, actions, stated_words(policy))
    assert "large" not in words and "amount" not in words
