"""A rule is read back from its decisions, and hand-picked rows in its zone are marked."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROWS = 4000
ROLES = {"outcome": "y", "approved": "approved", "automatic": "automatic", "boost": False}


def applicants():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((ROWS, 3)), columns=["score", "debt", "soft"])
    table["home"] = rng.choice(["rent", "own", "other"], ROWS, p=[0.4, 0.35, 0.25])
    table["bureau"] = pd.Series(rng.standard_normal(ROWS)).mask(rng.random(ROWS) < 0.1)
    table["luck"] = rng.random(ROWS)
    return table.assign(truth=rng.random(ROWS) < expit(1 + 0.7 * table.score + table.soft))


def model(table, approved, automatic, **options):
    table = table.assign(
        approved=approved, automatic=automatic, y=(1.0 * table.truth).where(approved)
    )
    return bo.OneSidedModel(
        table, covariates=["score", "debt", "home", "bureau"], **ROLES | options
    )


@pytest.mark.parametrize(
    ("declined", "expected"),
    [
        (lambda d: d.score < -0.5, {"score": False}),
        (lambda d: (d.score < -0.5) | (d.debt > 1.5), {"score": False, "debt": False}),
        (lambda d: (d.debt > 1) | d.bureau.isna(), {"debt": False, "bureau": True}),
        (lambda d: d.home == "rent", {"home": True}),
    ],
    ids=["cut-off", "two cut-offs", "no file", "commonest level"],
)
def test_cut_offs_and_knock_outs_are_recovered_exactly(declined, expected):
    table = applicants()
    spec = model(table, ~declined(table), True)._spec
    assert {zone.columns[0]: zone.knock_out for zone in spec.declined_zones} == expected
    inside = np.any([zone.holds(spec.matrices[0]) for zone in spec.declined_zones], axis=0)
    np.testing.assert_array_equal(inside, declined(table))


def test_a_score_that_the_table_lacks_is_recovered_from_its_columns():
    table = applicants()
    points = table.score - 0.7 * table.debt + 0.5 * (table.home == "own")
    spec = model(table, points > -0.5, True)._spec
    (zone,) = spec.declined_zones
    assert np.corrcoef(zone.index_of(spec.matrices[0]), points)[0, 1] > 0.995
    assert zone.columns[:3] == ("score", "debt", "home")


def with_reviews(table, reviewed, overturned, **options):
    """Decline under −0.7 and approve over 0.8, but for the `reviewed`. Judge the rest."""
    judged, verdict = table.score.between(-0.7, 0.8), table.soft + 2 * table.luck > 1.3
    approved = np.where(judged, verdict, (table.score > 0.8) ^ (reviewed & overturned))
    return model(table, approved, ~judged & ~reviewed, **options), reviewed & ~judged


def test_overrides_are_no_rule_and_their_outcomes_speak_for_nobody_else(tmp_path):
    table = applicants()
    picked = (table.soft * np.sign(table.score) < -0.8) & (table.luck < 0.6)
    low, answers = table.score < -0.7, []
    for truth in (table.truth, table.truth & ~(picked & low)):
        built, overrides = with_reviews(
            table.assign(truth=truth), picked, True, priors=bo.Priors(selection=1)
        )
        assert "rules found" not in repr(built) and "by hand" in repr(built)
        fit = built.fit(method="laplace", draws=50, random_seed=0)
        answers.append(fit.mean(by=low.rename("low")).summary().loc[("rejected", True)])
    assert abs(answers[0]["mean"] - answers[1]["mean"]) < 0.5 * answers[0]["sd"]
    fit.save(tmp_path / "fit.nc")
    for spec in (built._spec, bo.load(tmp_path / "fit.nc")._posterior.spec):
        np.testing.assert_array_equal(spec.override, overrides)


def test_appeals_are_hand_picked_and_a_random_review_is_not():
    table = applicants()
    low, verdict = table.score < -0.7, table.soft + 2 * table.luck > 1.3
    built, appeals = with_reviews(table, low & (table.soft > 0.5), verdict)
    shown_inside = table.score < table.score[low & ~appeals].max() - 0.02
    np.testing.assert_array_equal(built._spec.override[shown_inside], appeals[shown_inside])
    assert not built._spec.override[~appeals].any()
    assert not with_reviews(table, low & (table.index % 4 == 0), verdict)[0]._spec.override.any()


def test_a_book_whose_only_judgements_are_overrides_leaves_selection_to_its_prior():
    table = applicants()
    picked = (table.score < 0) & (table.soft > 1.3)
    built = model(table, (table.score >= 0) | picked, ~picked)
    assert "γ rests on its prior" in repr(built)
    fit = built.fit(method="laplace", draws=100, random_seed=0)
    assert fit.idata["posterior"]["selection"].std() == pytest.approx(2, rel=0.1)
    rejects = fit.mean().summary().loc["rejected"]
    assert (
        abs(rejects["mean"] - table.truth[(table.score < 0) & ~picked].mean()) < 2 * rejects["sd"]
    )
