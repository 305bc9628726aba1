"""How a policy treats groups, against the hidden outcomes."""

import numpy as np
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: 0.5, 0: -1.0}


def test_ratios_and_good_applicants_declined_match_the_truth(lender, known):
    values = lender.evaluate({"rule": known.both > 0}, payoff=PAYOFF, by="side")
    for name, approves in {"rule": known.both > 0, "status quo": known.approved}.items():
        disparity = values.disparity(name, reference="North")
        table, rates = disparity.summary(prob=0.99), approves.groupby(known.side).mean()
        np.testing.assert_allclose(table["approval_ratio"], rates / rates["north"], atol=0.01)
        truth = 1 - approves[known.y == 1].groupby(known.side).mean()
        assert truth.between(table["good_declined_lower"], table["good_declined_upper"]).all()
    assert disparity.plot().get_ylabel() == "side" and "against 'north'" in repr(disparity)
    with pytest.raises(bo.DataError, match="not a group of 'side'"):
        values.disparity("rule", reference="east")


def test_a_group_that_swayed_approval_is_doubted(lender, known):
    favoured = np.random.default_rng(0).random(len(known)) < 0.4 + 0.12 * known.approved.to_numpy()
    with pytest.warns(bo.ReliabilityWarning) as heard:
        lender.evaluate(1, payoff=PAYOFF, by=favoured).disparity("policy", reference=True)
    assert "tell about past approval beyond the covariates" in str(heard[-1].message)


def test_small_groups_are_named_and_no_groups_refused(lender, known):
    with pytest.warns(bo.ReliabilityWarning, match=r"too small for their intervals.*: 'few'\."):
        lender.mean(by=np.where(known.index < 25, "few", "many"))
    with pytest.raises(bo.DataError, match="Name them with"):
        lender.evaluate(1, payoff=PAYOFF).disparity("policy", reference="north")


def test_a_reference_group_with_no_approvals_is_explained(loan_fit):
    values = loan_fit.evaluate(lambda d: d["home"] != "own", payoff={1: 1, 0: -1}, by="home")
    with pytest.warns(bo.ReliabilityWarning, match="nobody in the reference group 'own'"):
        table = values.disparity("policy", reference="own").summary()
    assert table["approval_ratio"].isna().all() and table["good_declined"]["own"] == 1
