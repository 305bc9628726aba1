"""A page for a chosen band: one recommendation, within the limits, and the notebook's ranges."""

import re

import pytest

import bayes_onesided as bo
from bayes_onesided.estimation.idata import every_term
from bayes_onesided.report import verdict
from bayes_onesided.report.blocks import Style
from bayes_onesided.report.review import review
from tests.report.test_report import Page

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

KNOCK_OUT = "debt_to_income < 0.5"
TODAY = bo.Strategy(
    approve=bo.Rule("bureau_score >= 690"), refer=bo.Rule("bureau_score >= 590"), refer_cost=25
)
ASKED = {"payoff": {1: "profit_if_repaid", 0: "profit_if_default"}, "baseline": TODAY}


@pytest.fixture(scope="module")
def fit(quick_fit):
    book = bo.datasets.simulate_book("zones", 3000, test_chance=0.1, horizon=24, random_seed=0)
    return quick_fit(book.data, 30, **book.roles, boost=False)


@pytest.fixture(scope="module")
def curve(fit):
    options = {"eligible": bo.Rule(KNOCK_OUT), "refer_cost": 25, "at": range(600, 741, 20)}
    return fit.cutoffs("new_score", higher_is_better=True, **options, **ASKED)


@pytest.fixture(scope="module")
def best(curve):
    return curve.best(max_bad_rate=0.08, max_referral_rate=0.25)


@pytest.fixture(scope="module")
def page(fit, best, tmp_path_factory):
    values = fit.evaluate({"looser": bo.Rule("new_score >= 630")}, **ASKED)
    path = tmp_path_factory.mktemp("proposal") / "page.html"
    return Page(fit.report(path, values=values, cutoffs=best, sensitivity=[])).text


def test_the_choice_is_the_one_recommendation_and_the_limits_are_stated(page, best):
    assert best.binding and len(re.findall(r"Adopt \S+ proposal|Adopt “", page)) == 1
    assert re.search(f"Adopt the proposal[^.]*approve if new_score ≥ {best.cutoff:g}", page)
    assert "a referral rate of at most 25% and a bad rate of at most 8%" in page
    assert re.search("looser .* Fails the cap on the bad rate", page)
    assert f"eligible if “{KNOCK_OUT}”" in page and "Approve if “bureau_score >= 690”" in page
    assert "A bad loan is one that defaults within 24 months." in page
    assert "at the prices and terms on record" in page and "in periods" not in page


def test_every_range_is_the_notebook_s(page, fit, best):
    values = fit.evaluate({"proposal": best}, **ASKED)
    swapped_in, stressed = (
        values.swap_set("proposal").loc["swapped in"],
        values.forecast(1000, stress=1.5),
    )
    assert "{lower:.1%} to {upper:.1%}".format(**best.summary().loc["bad_rate"]) in page
    assert "{bad_rate_lower:z.1%} to {bad_rate_upper:.1%}".format(**swapped_in) in page
    batch = "{loans_lower:,.0f} to {loans_upper:,.0f} {bad_loans:,.0f} {bad_loans_lower:,.0f} to "
    assert (
        batch.format(**stressed.summary().loc["proposal"]) in page.partition("A stressed case")[2]
    )


def test_the_appendix_is_enough_for_a_validator(page, fit):
    appendix = page.partition("Appendix")[2]
    terms = every_term(fit._posterior, 0.9).index
    assert set(fit.summary().index) < set(terms) and all(term in appendix for term in terms)
    day = re.search(r"A back-test from (\S+)", appendix).group(1)
    assert (
        "{lower:,.0f} to {upper:,.0f}".format(**fit.backtest(day).summary().loc["all"]) in appendix
    )
    assert re.search(r"Stability index new_score [\d.]+ [\d.]+ 0\.0\d", appendix)
    assert f"bayes-onesided {bo.__version__}" in appendix


def headline(fit, choice):
    reviewed = review(fit._examiner, None, None, choice._record, [], [], None, 1)
    return verdict.policy_verdicts(reviewed, Style(0.9))["proposal"].headline


def test_a_baseline_is_kept_only_if_it_meets_the_limits(lender):
    def curve(**options):
        options |= {"payoff": {1: 1, 0: -1}, "baseline": bo.Rule("z >= -0.5")}
        return lender.cutoffs("z", higher_is_better=True, **options)

    strict = curve(at=[1, 1.5])
    assert strict.best().summary()["upper"]["gain"] < 0
    assert headline(lender, strict.best(max_bad_rate=0.5)) == "Keep today's strategy."
    assert headline(lender, strict.best(max_approval_rate=0.3)) == (
        "Adopt the proposal, to meet the limits: approve if z ≥ 1."
    )


def test_of_two_good_policies_only_one_is_to_be_adopted(lender):
    policies = {name: bo.Rule(f"z >= {name}") for name in ("-0.5", "0")}
    values = lender.evaluate(policies, payoff={1: 1, 0: -1}, baseline=0)
    reviewed = review(lender._examiner, values._record, None, None, [], [], None, 1)
    labels = [v.label for v in verdict.policy_verdicts(reviewed, Style(0.9)).values()]
    assert labels == ["Adopt", "Better than today"]
