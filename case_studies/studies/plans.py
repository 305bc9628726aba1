"""Carry out a planned test cell and refit: is the forecast right, and is the plan worth having?

Each run fits a book with no test cell, plans one, and draws as many applicants again. It then runs
the plan's lottery on them, and an even one of the same expected cost, and refits both with the
book. Set `BO_DATA` first.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayes_onesided as bo
from bayes_onesided.evaluation.totals import draw_totals, per_applicant
from bayes_onesided.questions.question import Question
from case_studies.studies import harness
from case_studies.studies.books import Book, Drawn

ROWS, BANDS = 3000, 8


@dataclass(frozen=True)
class Trial:
    """A `process` of deciding the real loans of a `source`."""

    process: str
    budget: float
    source: str

    def draw(self, rng: np.random.Generator) -> tuple[Drawn, Any]:
        """Return two periods' applicants with their `policy` and `band`, and the payoff."""
        book = Book(self.source, self.process, automatic=True)
        data, roles, outcomes = book.draw(rng, 2 * ROWS)
        band = pd.qcut(data["old"], BANDS, labels=False)
        return Drawn(data.assign(band=band), roles, outcomes), book.payoff

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        (data, roles, outcomes), payoff = self.draw(rng)
        plan = _fit(data[:ROWS], roles, rng).plan_test(
            "policy", payoff=payoff, bands="band", volume=ROWS, budget=self.budget
        )
        forecast, later = plan.forecast(), np.arange(len(data)) >= ROWS
        even = forecast["loans"]["even"] / plan.summary()["rejects"].sum()
        record, lot = {"width now": forecast["width"]["now"]}, rng.random(len(data))
        for design, chance in {"plan": plan.test_chance(data), "even": even}.items():
            tested = data.assign(lottery=chance * later)
            tested["tested"] = ~data["approved"] & (lot < tested["lottery"])
            tested[roles["outcome"]] = outcomes.where(data["approved"] | tested["tested"])
            refit = _fit(tested, roles | {"test_cell": "tested", "test_chance": "lottery"}, rng)
            refit = refit._influence
            ledger = Question.ask(refit.spec.table, "policy", payoff).ledger
            gain = np.diff(per_applicant(draw_totals(refit, ledger, "debiased").clipped()))
            earned = ledger.amounts[-1, 0] + ledger.amounts[-1, 1] * outcomes
            record |= {
                f"{design} forecast": forecast["width"][design],
                f"{design} width": np.ptp(np.quantile(gain, [0.05, 0.95])),
                f"{design} loans": tested["tested"].sum(),
                f"{design} loss": -earned[tested["tested"]].sum(),
            }
        return record


def _fit(data: pd.DataFrame, roles: dict[str, Any], rng: np.random.Generator) -> bo.Fit:
    model = bo.OneSidedModel(data, **roles, boost=False)
    return model.fit(method="laplace", draws=250, random_seed=rng, progressbar=False)


TRIALS = {"underwriter, taiwan": Trial("underwriter", 15, "taiwan")}


def summarise(runs: pd.DataFrame) -> dict[str, Any]:
    ratio = runs["plan width"] / runs["plan forecast"]
    medians = runs.median().map("{:.4g}".format).to_dict()
    return {
        "runs": len(runs),
        "width over forecast": harness.mean(ratio, 2),
        "within 25%": harness.mean((ratio - 1).abs() <= 0.25, 2),
        "even's width over its forecast": harness.mean(
            runs["even width"] / runs["even forecast"], 2
        ),
        "width over even's": harness.mean(runs["plan width"] / runs["even width"], 2),
        "narrower than even": harness.mean(runs["plan width"] < runs["even width"], 2),
    } | {f"median {name}": value for name, value in medians.items()}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("plans", __doc__, arguments) as study:
        found = {n: summarise(study.run(n, t, 50)) for n, t in TRIALS.items() if study.wants(n)}
        return study.publish(pd.DataFrame(found))


if __name__ == "__main__":
    main()
