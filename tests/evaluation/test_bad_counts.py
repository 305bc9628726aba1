"""Every call means the same by a bad loan."""

import pytest

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def test_a_repaid_loan_that_loses_money_is_not_bad(loans, loan_fit):
    payoff = {1: 0.2 * loans.amount - 600, 0: -loans.amount}
    values = loan_fit.evaluate(lambda d: d.tenure >= 6, payoff=payoff).summary()
    curve = loan_fit.cutoffs("tenure", higher_is_better=True, payoff=payoff, at=[6]).summary()
    assert curve["bad_rate"].item() == pytest.approx(1 - values["approved_outcome"]["policy"])


@pytest.mark.parametrize(
    ("column", "labels", "event"),
    [
        ("status", ("good", "bad"), "bad"),
        ("status", ("good", "bad"), "good"),
        ("status", ("Fully Paid", "Charged Off"), "Charged Off"),
        ("isDefault", (0, 1), None),
        ("no_default", (1, 0), None),
    ],
)
def test_score_metrics_find_the_bad_level(column, labels, event, loans, loan_roles, quick_fit):
    table = loans.assign(**{column: loans.repaid.map({1: labels[0], 0: labels[1]})})
    fit = quick_fit(table, 20, **loan_roles | {"outcome": column, "event": event})
    metrics = fit.score_metrics("tenure", higher_is_better=True)
    assert metrics.bad == f"{column} = {labels[1]}" and metrics.summary()["auc"].item() > 0.7


def test_a_bad_rate_has_one_name_and_one_value(loans, loan_fit):
    payoff = {1: 0.2, 0: -1.0}
    values = loan_fit.evaluate(lambda d: d.tenure >= 6, payoff=payoff, baseline=0)
    curve = loan_fit.cutoffs("tenure", higher_is_better=True, payoff=payoff, at=[6]).summary()
    names = ["bad_rate", "bad_rate_lower", "bad_rate_upper"]
    for row in (
        values.summary().loc["policy"],
        values.swap_set("policy").loc["swapped in"],
        values.forecast(10**9).summary().loc["policy"],
    ):
        assert list(row[names]) == pytest.approx(list(curve[names].iloc[0]), abs=0.002)
