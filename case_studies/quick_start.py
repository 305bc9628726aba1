"""Three approval policies on real loans, behind a simulated officer.

The 4,454 loans are Lluís Belanche's, from the R package modeldata. Every outcome is known, so
each interval can be set beside the truth.
"""

import argparse
from pathlib import Path

import bayes_onesided as bo


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["laplace", "nuts"], default="laplace")
    parser.add_argument("--plot", type=Path, default=Path("output/quick_start.png"))
    parser.add_argument("--seed", type=int, help="repeat a run; the default is a new officer")
    options = parser.parse_args(arguments)

    world = bo.datasets.hide_outcomes(
        bo.datasets.load("credit_data"),
        outcome="Status",
        event="good",
        intercept=-0.5,
        selection=1.5,
        effects={"Seniority": 0.5},
        random_seed=options.seed,
    )
    print(
        "The loans are real. The officer is simulated: it senses who would repay, ignores\n"
        "Records, and hides the outcomes of those whom it rejects.\n"
    )
    model = bo.OneSidedModel(
        world.data,
        **world.roles,
        covariates=["Seniority", "Income", "Amount", "Job"],
        shadow=["Records"],
    )
    print(model, end="\n\n")
    fit = model.fit(method=options.method, random_seed=options.seed)

    policies = {
        "everyone": 1,
        "no arrears on record": lambda d: d["Records"] == "no",
        "no arrears, steady job": lambda d: (d["Records"] == "no") & (d["Seniority"] >= 2),
    }
    payoff = {"good": 0.3 * world.data["Amount"], "bad": -0.7 * world.data["Amount"]}
    values = fit.evaluate(policies, payoff=payoff)

    table = values.summary()[["mean", "lower", "upper", "missing_at_random"]]
    truths = [world.true_value(p, payoff=payoff) for p in ("approved", *policies.values())]
    table.insert(3, "truth", truths)
    print("Profit per applicant, with 90% intervals. A good loan earns 30%; a bad one loses 70%.")
    print(table.round(1).to_string())
    print("Each run has a new officer. For about one in ten, the intervals should miss the truth.")

    ax, rows = values.plot(), range(len(table))
    ax.plot(table["truth"], rows, "k|", markersize=16, markeredgewidth=2, label="truth")
    ax.plot(table["missing_at_random"], rows, "x", color="#D55E00", label="missing at random")
    ax.figure.legend(loc="outside upper right", ncols=2, frameon=False)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    ax.figure.savefig(options.plot, dpi=130)
    print(f"\nSaved {options.plot}")


if __name__ == "__main__":
    main()
