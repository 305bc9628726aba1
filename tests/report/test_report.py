"""The page: what it recommends, that it stands alone, and that users' words stay text."""

from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import xarray as xr

import bayes_onesided as bo
from bayes_onesided.report import verdict
from bayes_onesided.report.blocks import amount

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
    for heading in ("The learned rule", "Cut-offs", "stronger or weaker", "swayed", "would change"):
        assert heading in page.text
    assert all(advice in page.text for advice in fit.diagnose()["advice"].drop("estimator gap"))


def test_the_page_stands_alone_and_names_stay_text(page):
    assert not {tag for tag, _ in page.tags} & {"script", "b", "link", "a", "iframe", "svg"}
    sources = [attrs["src"] for _, attrs in page.tags if "src" in attrs]
    assert len(sources) == 11
    for source in sources:
        kind, content = source.split(",")
        assert kind == "data:image/svg+xml;base64"
        drawing = ElementTree.fromstring(b64decode(content))
        assert not any(element.tag.endswith("script") for element in drawing.iter())


def test_failed_checks_hold_the_answer_back(loans, loan_roles, quick_fit, tmp_path):
    fit = quick_fit(loans, 20, **loan_roles | {"shadow": []})
    text = Page(fit.report(tmp_path / "page.html", sensitivity=[])).text
    assert "Do not rely on these figures alone. These checks failed: shadow relevance" in text
    assert "Over all applicants, the mean of repaid is about" in text
    assert "Sensitivity" not in text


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


@pytest.mark.parametrize(
    ("gain", "p_better", "unsupported", "headline"),
    [
        (5.0, 0.97, 0.0, "Adopt “new”."),
        (5.0, 0.7, 0.0, "“new” looks best, but the evidence is not firm."),
        (5.0, 0.97, 0.2, "“new” looks best, but partly by extrapolation."),
        (-5.0, 0.2, 0.0, "Keep the status quo."),
    ],
)
def test_the_headline_follows_the_evidence(gain, p_better, unsupported, headline):
    table = pd.DataFrame(
        {"gain": [0, gain], "p_better": [0, p_better], "unsupported": [0, unsupported]},
        index=["status quo", "new"],
    ).assign(mean=10.0, gain_lower=gain - 4, gain_upper=gain + 4, approval_rate=0.5)
    assert verdict.on_policies(table, xr.DataArray(), 0.9).headline == headline


def test_amounts_are_rounded_to_their_errors():
    written = [amount(-1234.567, 40), amount(0.012345, 0.002), amount(-1e-5, 0.3)]
    assert written == ["−1,235", "0.0123", "0.00"]


def test_bad_arguments_are_refused_before_any_work(fit, values, loan_fit, tmp_path):
    path = tmp_path / "page.html"
    with pytest.raises(bo.DataError, match="another fit"):
        loan_fit.report(path, values=values)
    with pytest.raises(TypeError, match=r"fit\.evaluate"):
        fit.report(path, values=values.summary())
    with pytest.raises(FileNotFoundError, match="folder"):
        fit.report(tmp_path / "absent" / "page.html")
    assert not path.exists()
