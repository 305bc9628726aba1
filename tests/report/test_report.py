"""The page: what it recommends, that it stands alone, and that users' words stay text."""

import re
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.report import verdict
from bayes_onesided.report.blocks import Style, amount
from bayes_onesided.report.review import review
from bayes_onesided.report.sections import assumptions

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: 1000, 0: -300}
ODD = '<script>alert("x")</script> $a^$ {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.parts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.parts.append(data)


@pytest.fixture(scope="module")
def fit(loans, loan_roles, quick_fit):
    data = loans.rename(columns={"tenure": ODD}).replace({"home": {"own": "<b>own"}})
    return quick_fit(data, 30, **loan_roles | {"shadow": [ODD]})


@pytest.fixture(scope="module")
def values(fit):
    return fit.evaluate({f"all {ODD}": 1, "nobody": 0}, payoff=PAYOFF)


@pytest.fixture(scope="module")
def page(fit, values, tmp_path_factory):
    before = plt.get_fignums()
    path = fit.report(
        tmp_path_factory.mktemp("report") / "page.html",
        values=values,
        policy=fit.learn(payoff=PAYOFF, draws=5, features=[ODD, "home"]),
        cutoffs=fit.cutoffs(ODD, higher_is_better=True, payoff=PAYOFF),
        title=ODD,
    )
    assert plt.get_fignums() == before
    return Page(path)


def test_the_page_has_the_recommendation_and_every_part(page, values, fit):
    assert f"Adopt “all {ODD}”." in page.text
    row = values.summary().iloc[1]
    assert f"{amount(row['lower'], row['sd'])} to {amount(row['upper'], row['sd'])}" in page.text
    for heading in ("The learned rule", "Cut-offs", "stronger or weaker", "swayed", "swapped in"):
        assert heading in page.text
    assert all(advice in page.text for advice in fit.diagnose()["advice"].drop("estimator gap"))


def test_the_assumptions_allow_a_weighed_shadow_to_leak(fit):
    sentence = {
        identify: assumptions(replace(fit._posterior.spec, identify=identify))[0]
        for identify in ("auto", "shadow", "bound")
    }
    assert "played no part" in sentence["shadow"]
    assert "leak" not in sentence["shadow"]
    assert sentence["shadow"] in sentence["auto"]
    assert sentence["bound"] in sentence["auto"]


def test_the_page_stands_alone_and_names_stay_text(page):
    assert not {tag for tag, _ in page.tags} & {"script", "b", "link", "a", "iframe", "svg"}
    sources = [attrs["src"] for _, attrs in page.tags if "src" in attrs]
    assert len(sources) == 12
    for source in sources:
        kind, content = source.split(",")
        assert kind == "data:image/svg+xml;base64"
        drawing = ElementTree.fromstring(b64decode(content))
        assert not any(element.tag.endswith("script") for element in drawing.iter())


def test_a_page_without_values_describes_the_mean(loans, loan_roles, quick_fit, tmp_path):
    fit = quick_fit(loans, 20, **loan_roles | {"shadow": []})
    text = Page(fit.report(tmp_path / "page.html", sensitivity=[])).text
    assert "A wide default belief alone" in text
    assert "The model has no shadow, so the answer rests on the prior" in text
    assert "Over all applicants, the mean of repaid is about" in text
    assert "stronger or weaker" not in text


def test_groups_and_given_studies_are_laid_out(fit, tmp_path):
    question = {"policies": {"all": 1}, "payoff": PAYOFF}
    studies = [
        bo.sensitivity.priors(fit, {"<b>wary": bo.Priors(selection=3)}, **question),
        bo.sensitivity.power_scale(fit, powers=[1.25]),
    ]
    values = fit.evaluate(**question, by="home")
    text = Page(fit.report(tmp_path / "page.html", values=values, sensitivity=studies)).text
    for words in ("Values by home", "all: <b>own", "<b>wary: all", "likelihood^1.25: rejected"):
        assert words in text


def test_greek_stays_in_the_appendix(page):
    body = page.text.partition("Appendix, for the analyst")[0]
    assert "Bad rate" in body
    assert not set("γδ") & set(body)


@pytest.mark.parametrize(
    ("gain", "p_better", "faults", "caveats", "headline"),
    [
        (5.0, 0.97, [], [], "Adopt new."),
        (5.0, 0.7, [], [], "New looks best, but the evidence is not firm."),
        (5.0, 0.97, [], ["It tips."], "New looks best, but that rests on an assumption."),
        (5.0, 0.97, ["It is biased."], [], "Do not rely on the figures for new."),
        (-5.0, 0.2, [], [], "Keep the status quo."),
    ],
)
def test_the_headline_follows_the_evidence(gain, p_better, faults, caveats, headline):
    row = pd.Series({"gain": gain, "p_better": p_better, "gain_lower": -9, "gain_upper": 9})
    judgement = verdict.judge(
        verdict.Case("new", row, faults, caveats, [], "past decisions"), Style(0.9)
    )
    assert judgement.headline == headline


@pytest.fixture(scope="module")
def leaky_fit(quick_fit):
    """The leak makes the rejected look better than the approved, and they are truly worse."""
    world = bo.datasets.simulate("binary", 3000, leak=-0.6, random_seed=0)
    return quick_fit(world.data, 50, **world.roles), world.data


@pytest.fixture(scope="module")
def leaky(leaky_fit, tmp_path_factory):
    fit, data = leaky_fit
    policies = {"everyone": 1, "tighter": bo.Rule("approved AND z > -1")}
    values = fit.evaluate(policies, payoff={1: 400, 0: -600})
    path = tmp_path_factory.mktemp("leaky") / "page.html"
    options = {"sensitivity": [], "volume": 20_000, "currency": "<i>€"}
    return data, values, Page(fit.report(path, values=values, **options))


def test_a_doubt_about_selection_clouds_only_the_policy_that_depends_on_it(leaky):
    _, values, page = leaky
    assert values.summary()["gain"].idxmax() == "everyone"
    assert "Adopt “tighter”." in page.text
    assert "Not reliable" in page.text
    assert "The choice tips if the bad rate among the rejected is above" in page.text
    assert "“tighter”: Approve if “approved AND z > -1”." in page.text


def test_after_a_failed_check_a_policy_that_barely_survives_is_not_adopted(leaky_fit):
    fit, _ = leaky_fit

    def reviewed(break_even):
        values = fit.evaluate({"everyone": 1}, payoff={1: 1 - break_even, 0: -break_even})
        return review(fit._examiner, values._record, None, None, [], [], None, 1)

    worst = reviewed(0.5).stress.rejected_means.min()
    for margin, label in ((0.01, "Not reliable"), (0.3, "Adopt")):
        assert (
            verdict.policy_verdicts(reviewed(worst - margin), Style(0.9))["everyone"].label == label
        )


def test_swaps_and_totals_agree_with_counting(leaky):
    data, _, page = leaky
    out = data[data["approved"] & (data["z"] <= -1)]
    row = page.text.partition("Who is swapped")[2]
    share, count, bad = re.search(
        r"tighter 0.0% 0 applicants – ([\d.]+)% ([\d,]+) applicants ([\d.]+)%", row
    ).groups()
    assert float(share) == pytest.approx(100 * len(out) / len(data), abs=0.3)
    assert int(count.replace(",", "")) == pytest.approx(200 * float(share), abs=11)
    assert float(bad) == pytest.approx(100 * (1 - out["y"].mean()), abs=1.5)
    total = re.search(r"earn <i>€([\d,]+) more than past decisions, on 20,000", page.text).group(1)
    exact = -(1000 * out["y"] - 600).sum() / len(data) * 20_000
    assert int(total.replace(",", "")) == pytest.approx(exact, rel=0.3)
    assert "i" not in {tag for tag, _ in page.tags}


def test_a_rule_learned_at_random_is_never_adopted(fit, tmp_path):
    rule = fit.learn(payoff=PAYOFF, draws=0, estimator="missing_at_random")
    assert rule.value.summary()["p_better"].max() > 0.9
    assert "Adopt" not in Page(fit.report(tmp_path / "page.html", policy=rule, sensitivity=[])).text


def test_every_warning_of_the_calls_is_on_the_page(loans, loan_roles, quick_fit, tmp_path):
    data = loans.assign(
        repaid=loans["repaid"].map({1: "yes", 0: "no"}), branch=["AAA", "Aaa", "B", "C"] * 200
    )
    with pytest.warns(bo.ReliabilityWarning) as caught:
        fit = quick_fit(data, 20, **loan_roles | {"shadow": []}, event="no")
        values = fit.evaluate({"all": 1}, payoff=PAYOFF, by="branch")
    text = Page(fit.report(tmp_path / "page.html", values=values, sensitivity=[])).text
    lines = [line for w in caught for line in str(w.message).splitlines() if line[:8] != "See fit."]
    assert len(lines) >= 3
    assert [line for line in lines if " ".join(line.split()) not in text] == []


def test_a_moved_cut_off_gets_no_verdict_without_a_baseline(quick_fit, tmp_path):
    """Nothing is approved by rule here, and a test cell reaches under the cut-off."""
    book = bo.datasets.simulate_book(
        "zones", 3000, cutoffs=(560, 630), test_chance=0.1, take_up=0.8, random_seed=0
    )
    data = book.data.query("bureau_score < 690")
    fit, payoff = quick_fit(data, 20, **book.roles, boost=False), {1: 0.2, 0: -1}
    policies = {"new": lambda d: d["new_score"] >= 650}

    def text(**options):
        values = fit.evaluate(policies | {"same": policies["new"]}, payoff=payoff, **options)
        return Page(fit.report(tmp_path / "page.html", values=values, sensitivity=[])).text

    with pytest.warns(bo.ReliabilityWarning, match="Pass the one in force as baseline="):
        blend = text()
    assert "No verdict: approvals changed in 2024-07" in blend and "baseline=bo.Strategy" in blend
    assert "today" not in blend.lower() and "Adopt" not in blend
    assert "decided from 2023-01 to 2025-12" in blend
    offers, loans = data["test_cell"].sum(), (data["test_cell"] & data["booked"]).sum()
    assert f"offers to {offers} rejected applicants, and the outcomes of {loans} of" in blend
    assert "are test loans to applicants whom a rule declined" in blend
    assert not re.search("were approved by rule|jump at automatic|shadow (relevance|assum)", blend)
    assert "identify γ is learned from the test cell" in blend
    assert "It decides every applicant as today would" in text(baseline="new")


def test_a_gain_that_rounds_to_nothing_is_not_called_a_loss():
    row = pd.Series({"gain": -0.04, "p_better": 0.5, "gain_lower": -90, "gain_upper": 90})
    judgement = verdict.judge(verdict.Case("new", row, [], [], [], "today"), Style(0.9, None, "$"))
    assert "earn about the same as today" in judgement.sentences[0]


def test_amounts_are_rounded_to_their_errors():
    written = [amount(-1234.567, 40), amount(0.012345, 0.002), amount(-1e-5, 0.3)]
    assert written == ["−1,235", "0.0123", "0.00"]


def test_bad_arguments_are_refused_before_any_work(fit, values, loan_fit, tmp_path):
    path = tmp_path / "page.html"
    study = bo.sensitivity.selection(loan_fit, grid=[0, 1])
    with pytest.raises(bo.DataError, match="another fit"):
        fit.report(path, sensitivity=[study])
    with pytest.raises(bo.DataError, match="another fit"):
        loan_fit.report(path, values=values)
    with pytest.raises(TypeError, match=r"fit\.evaluate"):
        fit.report(path, values=values.summary())
    with pytest.raises(FileNotFoundError, match="folder"):
        fit.report(tmp_path / "absent" / "page.html")
    with pytest.raises(ValueError, match="volume"):
        fit.report(path, volume=-5)
    assert not path.exists()
