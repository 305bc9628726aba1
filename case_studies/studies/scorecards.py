"""The analyst's tasks on real loans: other applicants, scores, scorecards, hindsight and fairness.

Each run draws and decides 6,000 loans as `books` does, and one fit serves every measurement. The
truth is the whole table's. Set `BO_DATA` first, and install `rejectkit` to compare with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import bayes_onesided as bo
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.disparity import disparity
from bayes_onesided.evaluation.hindsight import hindsight_doubts
from bayes_onesided.evaluation.values import evaluate
from bayes_onesided.questions.arguments import Arguments
from bayes_onesided.questions.question import Question
from bayes_onesided.scorecards.inferred import inferred_sample
from bayes_onesided.scorecards.metrics import read_scores, score_metrics
from case_studies.studies import harness, real_tables
from case_studies.studies.books import Book, Drawn, scorecard

NEW_ROWS, TILT = 3000, -0.5
SCORES = ("old", "challenger", "rival")
METHODS = (
    *("simple", "fuzzy", "parcelling", "reweighting"),
    *("reclassification", "extrapolation", "selflearning"),
)

type Figures = Iterator[tuple[str, Any]]


@dataclass(frozen=True)
class Tasks(Book):
    """A book, and what an analyst does with it. The calls skip the checks of the fit."""

    trapped: bool = False  # whether to train boosted scores as well

    @property
    def whole(self) -> pd.DataFrame:
        return _whole(Book(self.source, self.process))

    @property
    def features(self) -> list[str]:
        return _visible(Book(self.source, self.process))

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        drawn = self.draw(rng)
        influence = self.fit(drawn, rng, draws=75)._influence
        return dict(
            [
                *self.shifted(influence, rng),
                *self.ranked(influence),
                *self.fairness(influence),
                *self.trained(influence, drawn),
                *(self.trap(influence, drawn, rng) if self.trapped else ()),
            ]
        )

    def shifted(self, influence: InfluenceFunctions, rng: np.random.Generator) -> Figures:
        """Value the policy on riskier applicants, who come with no shadow."""
        whole, roles = self.whole, influence.spec.table.roles
        weight = np.exp(TILT * whole["old"])
        new = whole.sample(NEW_ROWS, weights=weight, replace=True, random_state=rng)
        arguments = Arguments.of(influence, new[[*roles.covariates, "policy"]])
        question = Question.read(arguments, "policy", self.payoff)
        draws = evaluate(influence, question).idata["posterior"].sel(policy="policy")
        for name, decided in (("value", whole.policy), ("gain", whole.policy - whole.chance)):
            truth = np.average(decided * self.worth(whole), weights=weight)
            yield from _against(f"shifted {name}", draws[name], truth)

    def ranked(self, influence: InfluenceFunctions) -> Figures:
        scores = read_scores(list(SCORES), True, influence.spec.table)
        draws = score_metrics(influence, scores, None, 10, "debiased").idata["posterior"]
        truth = _true_aucs(self)
        for who, key in (("AUC", "auc"), ("approved-only AUC", "approved_auc")):
            auc = {name: draws[key].sel(score=name) for name in SCORES}
            for name in SCORES:
                yield from _against(f"{who}, {name}", auc[name], truth[name])
            for a, b in combinations(SCORES, 2):
                right = (float((auc[a] - auc[b]).mean()) > 0) == (truth[a] > truth[b])
                yield f"{who} picks, {a} or {b}", right

    def fairness(self, influence: InfluenceFunctions) -> Figures:
        question = Question.ask(influence.spec.table, "policy", self.payoff, "group")
        found = disparity(evaluate(influence, question), 1, question.groups[0], None)
        good = self.whole[self.whole["y"] == 1]
        for group, truth in (1 - good.groupby("group")["policy"].mean()).items():
            draws = found.idata["posterior"]["good_declined"].sel(group=group)
            yield from _against(f"good declined, {group}", draws, truth)

    def trained(self, influence: InfluenceFunctions, drawn: Drawn) -> Figures:
        """Train one logistic scorecard in each way, and judge it on the whole table."""
        x, y, names = drawn.data[self.features].to_numpy(), drawn.data["y"], self.features
        seen, bad = y.notna().to_numpy(), 1 - y.dropna().to_numpy().astype(int)
        sample = inferred_sample(influence, "weight", "debiased").sample
        cards = {
            "every outcome": LogisticRegression().fit(x, 1 - drawn.outcomes),
            "inferred_sample": LogisticRegression().fit(
                sample[names].to_numpy(), 1 - sample["y"], sample["weight"]
            ),
            "approved alone": LogisticRegression().fit(x[seen], bad),
        }
        if find_spec("rejectkit"):
            import rejectkit

            rivals = {m: rejectkit.RejectInferenceClassifier(method=m) for m in METHODS}
            for method, rival in (rivals | {"heckman": rejectkit.HeckmanClassifier()}).items():
                cards[f"rejectkit {method}"] = rival.fit(x[seen], bad, x[~seen])
        everyone, truth = self.whole[names].to_numpy(), 1 - self.whole["y"].to_numpy()
        for name, card in cards.items():
            claim = card.predict_proba(everyone)[:, 1]
            order = np.argsort(claim)
            tenths = np.array_split((claim - truth)[order], 10)
            yield f"card AUC: {name}", _auc(truth[order])
            yield f"card error by decile: {name}", np.mean([abs(t.mean()) for t in tenths])
            yield f"card bias: {name}", np.mean(claim - truth)

    def trap(
        self, influence: InfluenceFunctions, drawn: Drawn, rng: np.random.Generator
    ) -> Figures:
        """See whether boosted scores, and the policies that cut them, draw the warning."""
        data, names = drawn.data, self.features
        trees, seen = (
            HistGradientBoostingClassifier(learning_rate=0.3, max_iter=25),
            data["y"].notna(),
        )
        # A loan that was drawn twice is one loan, so its copies share a fold.
        options = {"features": names, "outcome": "y", "cluster": "loan", "random_seed": rng}
        scores = {"out of fold": bo.out_of_fold(trees, data, folds=3, **options).to_numpy()}
        trees.fit(data.loc[seen, names], data["y"][seen])
        scores["in sample"] = trees.predict_proba(data[names])[:, 1]
        cut = 1 - self.whole["policy"].mean()
        named = {f"{name} score": score for name, score in scores.items()}
        named |= {f"{name} policy": 1.0 * (s > np.quantile(s, cut)) for name, s in scores.items()}
        doubts = hindsight_doubts(influence, list(named), list(named.values()), "policy")
        flagged = [name for doubt in doubts for name in doubt.policies]
        yield from ((f"warned: {name}", name in flagged) for name in named)


def _visible(book: Book) -> list[str]:
    return list(book.whole)[: 6 if book.process == "underwriter" else 7]


@cache
def _whole(book: Book) -> pd.DataFrame:
    """Add the policy's own score, a rival on three columns, and a group that is no covariate."""
    whole, raw = book.whole, real_tables.read(book.source)
    if book.source == "taiwan":
        group = raw["SEX"].map({1: "men", 2: "women"})
    else:
        raw = raw.dropna(subset=["annual_inc", "revol_util", "inq_last_6mths"], ignore_index=True)
        group = (raw["home_ownership"] == "RENT").map({True: "renters", False: "others"})
    return whole.assign(
        challenger=whole["trees" if book.process == "underwriter" else "new"],
        rival=scorecard(whole, _visible(book)[-3:]),
        group=group,
        loan=whole.index,
    )


@cache
def _true_aucs(book: Tasks) -> dict[str, float]:
    return {name: roc_auc_score(book.whole["y"], book.whole[name]) for name in SCORES}


def _auc(bad: Any) -> float:
    """Return the AUC of outcomes that are in order of rising risk."""
    return bad @ np.cumsum(1 - bad) / (bad.sum() * (1 - bad).sum())


def _against(name: str, draws: Any, truth: float) -> Figures:
    low, high = np.quantile(draws, [0.05, 0.95])
    yield f"covered: {name}", low <= truth <= high
    yield f"width: {name}", high - low
    yield f"error: {name}", float(draws.mean()) - truth
    yield f"truth: {name}", truth


BOOKS = {
    "zones, taiwan": Tasks("taiwan", "zones", automatic=True, trapped=True),
    "zones and cell, taiwan": Tasks("taiwan", "zones", automatic=True, cell=True),
    "underwriter and cell, club": Tasks("club", "underwriter", automatic=True, cell=True),
}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("scorecards", __doc__, arguments) as study:
        runs = {
            name: study.run(name, book, 60) for name, book in BOOKS.items() if study.wants(name)
        }
        table = {name: each.apply(harness.mean, digits=4) for name, each in runs.items()}
        return study.publish(pd.DataFrame(table).sort_index())


if __name__ == "__main__":
    main()
