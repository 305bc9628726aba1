"""The contract suite crosses three lists: books, calls and laws. This file has the calls.

Every call here is made on every book in `case_studies/studies/unkind_books.py`, and is held to the
laws in `test_every_call.py`. Laws about particular calls are in the other files of this folder.

To add a call, or an option of one, write a function here with `@call`. It takes a `Case` and
returns the figures, and `needs` names the options of the model without which it is refused. To add
an option of the model, add it to the books. `test_lists.py` fails until that is done.
"""

import re
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import bayes_onesided as bo
from case_studies.studies.unkind_books import BOOKS, Book

ROWS, DRAWS = 1600, 30
CALLS = {}
SCORE = {"score": "new_score", "higher_is_better": True}


def policy(table):
    return table["new_score"] >= -0.5


def baseline(table):
    return table["score"] >= 0


def strategy(refer_cost=0):
    return bo.Strategy(approve=baseline, refer=lambda d: d["score"] >= -1, refer_cost=refer_cost)


@dataclass(eq=False)
class Case:
    """A book, one table of it, and the fit. Each call's figures are kept."""

    book: Book
    table: pd.DataFrame
    fit: bo.Fit
    others: pd.DataFrame
    figures: dict = field(default_factory=dict)

    def __getitem__(self, name):
        if name not in self.figures:
            self.figures[name] = CALLS[name][0](self)
        return self.figures[name]

    def can(self, name):
        return all(
            need(self.book) if callable(need) else self.book.has(need) for need in CALLS[name][1]
        )

    def evaluate(self, policies, **options):
        return self.fit.evaluate(policies, **{"payoff": self.book.payoff} | options)

    @cached_property
    def values(self):
        return self.fit.evaluate({"new": policy}, payoff=self.book.payoff)

    @cached_property
    def grouped(self):
        policies = {"new": policy, "band": strategy(20)}
        return self.fit.evaluate(policies, payoff=self.book.payoff, baseline=baseline, by="channel")

    @cached_property
    def ahead(self):
        policies = {"new": policy, "band": strategy(20)}
        return self.fit.evaluate(policies, payoff=self.book.payoff, population=self.others)

    @cached_property
    def curve(self):
        return self.fit.cutoffs(
            **SCORE, payoff=self.book.payoff, bad=self.book.bad, at=[-9, -0.5, 1]
        )

    @cached_property
    def bands(self):
        return self.fit.cutoffs(
            **SCORE,
            payoff=self.book.payoff,
            bad=self.book.bad,
            at=[-1.5, -0.5, 1],
            eligible=bo.Rule("accounts <> 3"),
            refer_cost=20,
            baseline=strategy(20),
        )

    @cached_property
    def band(self):
        return self.bands.best(min_approval_rate=0.35, max_referral_rate=0.4, max_bad_rate=0.9)

    @cached_property
    def metrics(self):
        scores, bad = ["new_score", "score"], self.book.bad
        return self.fit.score_metrics(
            scores, higher_is_better=True, bad=bad, bands=4, estimator="debiased"
        )

    @cached_property
    def learned(self):
        return self.fit.learn(
            payoff=self.book.payoff,
            baseline=baseline,
            eligible=lambda d: d["accounts"] != 3,
            depth=1,
            features=["score", "tenure"],
            min_leaf=20,
            draws=4,
            folds=2,
            estimator="debiased",
        )

    @cached_property
    def plan(self):
        return self.fit.plan_test(
            policy,
            payoff=self.book.payoff,
            bands="channel",
            volume=5000,
            budget=20_000,
            horizon=20_000,
            eligible=lambda d: d["accounts"] != 3,
            baseline=baseline,
        )


@cache
def case(name):
    book, rng = BOOKS[name], np.random.default_rng(0)
    table, others = (book.draw(n * (1 + book.has("weights")), rng) for n in (ROWS, 500))
    return Case(book, table, book.fit(table, DRAWS), others[others["score"] < 1.5])


def call(*needs):
    def register(function):
        CALLS[function.__name__] = function, needs
        return function

    return register


def has_levels(book):
    return book.truth != "margin"


def page_text(path):
    page = re.sub(r"<(svg|style).*?</\1>", " ", path.read_text(), flags=re.DOTALL)
    return re.sub(r"\s+", " ", re.sub("<[^>]+>", " ", page))


@call()
def summary(c):
    return c.fit.summary(prob=0.8)


@call()
def selection(c):
    return c.fit.selection().summary().drop(columns=["conflict", "sound"])


@call()
def mean(c):
    return c.fit.mean().summary()


@call()
def mean_of_groups(c):
    means = c.fit.mean(by="channel", population=c.others, estimator="missing_at_random")
    return means.summary(), means.compare("shop", "web")


@call()
def evaluate(c):
    return c.values.summary(), c.values.compare("new", "status quo")


@call()
def evaluate_groups(c):
    return c.grouped.summary()


@call()
def evaluate_population(c):
    return c.ahead.summary(), c.ahead.drift()["psi"]


@call()
def evaluate_by_the_paper(c):
    bounds = (-1, 1) if c.book.truth == "margin" else None
    return c.fit.evaluate(
        policy, payoff=c.book.payoff, estimator="eif", outcome_range=bounds
    ).summary()


@call()
def swap_set(c):
    return c.values.swap_set("new").drop(columns="count"), c.ahead.swap_set("new")["mean"]


@call()
def forecast(c):
    return c.values.forecast(2000, bad=c.book.bad).summary()


@call()
def forecast_stressed(c):
    return c.ahead.forecast(2000, stress=1.5, bad=c.book.bad).summary()


@call()
def disparity(c):
    return c.grouped.disparity("band", reference="shop", bad=c.book.bad).summary()


@call()
def cutoffs(c):
    best = c.curve.best(max_approval_rate=1, max_bad_rate=0.9, probability=0.8)
    return c.curve.summary(), best.summary().drop(columns=["cap", "p_within_cap"])


@call()
def cutoffs_with_a_band(c):
    decisions = c.band.decide(c.others).value_counts().sort_index()
    return c.bands.summary(), c.band.summary()[["mean", "lower", "upper"]], decisions


@call()
def cutoffs_population(c):
    return c.fit.cutoffs(
        "new_score",
        higher_is_better=True,
        payoff=c.book.payoff,
        bad=c.book.bad,
        at=[-0.5, 1],
        eligible=lambda d: d["accounts"] != 3,
        baseline=strategy(20),
        population=c.others,
        estimator="plugin",
    ).summary()


@call()
def score_metrics(c):
    calibration = c.metrics.calibration().drop(columns="predicted")
    return c.metrics.summary(), c.metrics.compare("new_score", "score"), calibration


@call()
def predict(c):
    return c.fit.predict(c.others[:20], given="rejected").summary()


@call()
def posterior_predictive(c):
    simulated = c.fit.posterior_predictive(draws=2, random_seed=0)["posterior_predictive"]
    return simulated["approved"].mean("applicant").to_numpy()


@call()
def impute(c):
    table = c.fit.impute(1, random_seed=0)[0]
    return pd.factorize(table["y"])[0] if has_levels(c.book) else table["y"].to_numpy()


@call(has_levels)
def inferred_sample(c):
    sample = c.fit.inferred_sample(weight="share", estimator="debiased")
    return (sample["share"] / sample["share"].mean()).to_numpy()


@call(has_levels)
def out_of_fold(c):
    card, features = LogisticRegression(), ["score", "tenure"]
    return c.fit.out_of_fold(card, features=features, bad=c.book.bad, folds=2).to_numpy()


@call()
def learn(c):
    learned = c.learned
    chance = learned.approval_probability(c.others[:20]).to_numpy()
    return learned.value.summary(), learned.regret.summary(), learned.feature_use(), chance


@call()
def plan_test(c):
    return c.plan.summary(), c.plan.forecast()["sd"], c.plan.test_chance(c.others).to_numpy()


@call("duration")
def default_curve(c):
    return c.fit.default_curve(strategy(20), by="channel").summary()


@call("duration")
def monitor(c):
    table = c.fit.monitor(c.others, judged=~c.others["automatic"]).summary().dropna()
    counts = ["loans", "defaults", "expected", "lower", "upper"]  # They are in units of weight.
    return table.assign(**table[counts] / table["loans"].max())


@call("duration")
def monitor_by_segment(c):
    odd = c.others.assign(channel=c.others["channel"].mask(c.others["score"] > 1.2, "kiosk"))
    table = c.fit.monitor(odd, by="channel").summary()
    counts = table[["loans", "defaults"]] / table["loans"].max()
    return counts, table["p_value"].dropna()


@call("duration")
def backtest(c):
    table = c.fit.backtest("2024-05").summary().dropna()
    counts = ["loans", "defaults", "expected", "lower", "upper"]
    return table.assign(**table[counts] / table["loans"].max())


@call("duration")
def cash_flows(c):
    payoff = bo.LoanPayoff("amount", 1.5, "term", loss_given_default=0.8, max_rate=2)
    return c.fit.evaluate({"new": policy}, payoff=payoff, by="channel").summary()


@call()
def diagnose(c):
    return c.fit.diagnose(policies=policy, payoff=c.book.payoff)["figure"].dropna()


@call()
def sensitivity_to_priors(c):
    alternatives = {"again": c.fit.priors, "at random": bo.Priors(selection=0)}
    study = bo.sensitivity.priors(
        c.fit, alternatives, policies={"new": policy}, payoff=c.book.payoff
    )
    return study.summary()[["mean", "lower", "upper", "gain"]]


@call()
def sensitivity_to_extrapolation(c):
    doubted = {"doubted": replace(c.fit.priors, extrapolation_scale=1.0)}
    study = bo.sensitivity.priors(c.fit, doubted, policies={"new": policy}, payoff=c.book.payoff)
    return study.summary()[["mean", "lower", "upper", "gain"]]


@call()
def sensitivity_to_selection(c):
    study = bo.sensitivity.selection(
        c.fit,
        grid=[0, 1],
        policies={"new": policy},
        payoff=c.book.payoff,
        baseline=baseline,
        population=c.others,
        estimator="debiased",
    )
    return study.summary()[["mean", "lower", "upper", "gain"]]


@call()
def report(c):
    with tempfile.TemporaryDirectory() as folder:
        include = [c.metrics, *([c.fit.default_curve()] if c.book.has("duration") else [])]
        path = c.fit.report(
            Path(folder) / "page.html",
            values=c.values,
            cutoffs=c.band if c.book.has("cluster") else c.curve,
            policy=c.learned if c.book.has("selection_by") else None,
            sensitivity=[],
            include=include,
            volume=2000,
            currency="€",
            stress=1.5,
            title="Committee",
        )
        return page_text(path)
