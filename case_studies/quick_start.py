"""From a lender's book to a decision and a report, on real loans.

The 4,454 loans are Lluís Belanche's, from the R package modeldata. All were granted, so the lender
who rejects some of them is simulated, and each interval can be set beside the truth.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo

TEST_CHANCE = 0.05


def lend(loans: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Decide the loans as a lender might, and hide the outcomes that it would never see."""
    points = 2 * loans["Seniority"].clip(upper=10) + 50 * (1 - loans["Amount"] / loans["Price"])
    declined, accepted = points < points.quantile(0.1), points > points.quantile(0.6)
    # The underwriter takes the cases between, and from interviews senses who would repay.
    chance = expit(-1 + 0.3 * (points - points.mean()) / points.std() + 1.5 * loans["repaid"])
    approved = accepted | (~declined & (rng.random(len(loans)) < chance))
    tested = ~approved & (rng.random(len(loans)) < TEST_CHANCE)
    return loans.assign(
        points=points,
        automatic=declined | accepted,
        approved=approved,
        test_cell=tested,
        repaid=loans["repaid"].where(approved | tested),
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["laplace", "nuts"], default="laplace")
    parser.add_argument("--plot", type=Path, default=Path("output/quick_start.png"))
    parser.add_argument("--seed", type=int, help="repeat a run; the default is a new book")
    options = parser.parse_args(arguments)

    loans = bo.datasets.load("credit_data")
    loans["repaid"] = (loans.pop("Status") == "good").astype(int)
    book = lend(loans, np.random.default_rng(options.seed))
    print(
        "The loans are real, and the lender is simulated. Its scorecard decides half of the\n"
        "cases, an underwriter judges the rest, and a lottery approves 5% of the rejects.\n"
    )
    model = bo.OneSidedModel(
        book,
        outcome="repaid",
        approved="approved",
        covariates=["points", "Income", "Amount", "Job", "Records"],
        automatic="automatic",
        test_cell="test_cell",
        test_chance=TEST_CHANCE,
    )
    print(model, end="\n\n")
    fit = model.fit(method=options.method, random_seed=options.seed)

    policies = {
        "everyone": lambda d: d["Amount"] > 0,
        "no arrears on record": lambda d: d["Records"] == "no",
        "today's, less arrears": lambda d: d["approved"] & (d["Records"] == "no"),
    }
    values = fit.evaluate(policies, payoff={1: 0.3 * book["Amount"], 0: -0.7 * book["Amount"]})

    table = values.summary()[["mean", "lower", "upper", "missing_at_random"]]
    profit = (loans["repaid"] - 0.7) * loans["Amount"]
    decisions = [book["approved"], *(policy(book) for policy in policies.values())]
    table.insert(3, "truth", [(profit * approve).mean() for approve in decisions])
    print("Profit per applicant, with 90% intervals. A good loan earns 30%; a bad one loses 70%.")
    print(table.round(1).to_string())
    print("Each run has a new book. An interval should miss the truth in at most one in ten.")
    best = values.summary().iloc[1:].nlargest(1, "gain").iloc[0]
    print(f"\nThe best is “{best.name}”, with a {best['p_better']:.0%} chance of beating the past.")

    ax, rows = values.plot(), range(len(table))
    ax.plot(table["truth"], rows, "k|", markersize=16, markeredgewidth=2, label="truth")
    ax.plot(table["missing_at_random"], rows, "x", color="#D55E00", label="missing at random")
    ax.figure.legend(loc="outside upper right", ncols=2, frameon=False)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    ax.figure.savefig(options.plot, dpi=130)
    report = fit.report(options.plot.with_suffix(".html"), values=values, volume=10_000)
    print(f"Saved {options.plot}. The recommendation is in {report}.")


if __name__ == "__main__":
    main()
