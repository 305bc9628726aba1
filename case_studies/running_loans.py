# %% [markdown]
# # A book that is still running
#
# It is the end of 2010 at LendingClub. The book has more than doubled in a year, and hardly any of
# its 36-month loans has reached its term. Which loans should it stop making, and how will it know
# next year whether it was right?
#
# The loans are real. We hide all that happened after the date, and check the answers at the end.
# Loans outside the credit policy play the rejects. They are LendingClub's loans of 2007 to 2011.
# Name the table's folder in `BO_DATA`.
#
# ## The book, as it stood
#
# A warehouse holds the month in which each loan opened, the month in which it closed, and a status.
# `bo.follow_up` turns those into a duration and an outcome, and hides whatever came after `as_of`.

# %%
import os
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_onesided as bo

QUICK = os.environ.get("BO_QUICK") == "1"
COLUMNS = ["int_rate", "log_income", "inq_last_6mths", "revol_util"]

loans = pd.read_csv(Path(os.environ.get("BO_DATA", ".")) / "lendingclub_timing.csv.gz")
loans = loans[loans["term"] == 36].assign(
    issued=lambda d: pd.PeriodIndex(d["issue_month"], freq="M"),
    closed=lambda d: d["issued"] + d["months"].clip(upper=36),
    status=lambda d: d["charged_off"].map({1: "Charged Off", 0: "Fully Paid"}),
    log_income=lambda d: np.log(d["annual_inc"]),
    approved=lambda d: d["credit_policy"] == 1,
)
loans = loans.dropna(subset=COLUMNS)


def known_by(month, table):
    table = table[table["issued"] <= month]
    history = bo.follow_up(
        table,
        opened="issued",
        closed="closed",
        status="status",
        bad="Charged Off",
        good="Fully Paid",
        as_of=month,
    )
    applications = table[[*COLUMNS, "issued", "approved", "funded_amnt", "grade"]]
    return applications.join(history[table["approved"]])


def fitted(book):
    model = bo.OneSidedModel(
        book,
        outcome="outcome",
        approved="approved",
        covariates=COLUMNS,
        duration="duration",
        horizon=36,
        period="issued",
        boost=False,
    )
    draws = 100 if QUICK else 500
    return model.fit(method="laplace", draws=draws, random_seed=0, progressbar=False)


book = known_by("2010-12", loans)
fit = fitted(book)
fit

# %% [markdown]
# ## When do loans go bad?
#
# Each vintage's curve is solid as far as most of its loans have been seen. The warning matters:
# only the loans of the recession have grown old, and the late months are learned from them.

# %%
curves = fit.default_curve(by=book["issued"].dt.year.rename("vintage"))
curves.plot()
curves

# %% [markdown]
# ## A decision
#
# A loan that defaults in its thirtieth month has paid most of its way, and one that is repaid in
# its third has earned little. `bo.LoanPayoff` counts both. We take funds to cost 3% a year, and
# ask what two tighter rules would have gained.

# %%
payoff = bo.LoanPayoff("funded_amnt", "int_rate", 36, loss_given_default=0.9, discount=0.03)
policies = {
    "few inquiries": lambda d: d["approved"] & (d["inq_last_6mths"] <= 2),
    "under 13%": lambda d: d["approved"] & (d["int_rate"] < 0.13),
}
values = fit.evaluate(policies, payoff=payoff)
values.summary()[["approval_rate", "gain", "gain_lower", "gain_upper", "p_better"]]

# %% [markdown]
# The dear loans default more, but they pay for it: to drop them would very likely lose money. A cap
# on inquiries is nearer to a toss-up. So the lender should keep its policy, and watch.
#
# ## A year later
#
# The loans of 2011 are now up to a year old. `monitor` sets their defaults so far against
# what the fit expects of such loans at such ages, grade by grade.

# %%
watch = fit.monitor(known_by("2011-12", loans[loans["issued"] >= "2011-01"]), by="grade")
watch.plot()
watch

# %% [markdown]
# In all, the new loans are defaulting about as the fit expected. That total hides a segment: the
# loans of grade A, the cheapest, have had nearly four times the defaults that were expected.
#
# ## What really happened
#
# The economy recovered, so the young vintages did better than their elders foretold. The intervals
# allowed for that, since `period=` let the fit see how far the economy had swung before.

# %%
made = loans[loans["approved"] & (loans["issued"] < "2011-01")]
truth = made.groupby(made["issued"].dt.year)["charged_off"].mean()
curves.summary().xs(36, level="age")[["mean", "lower", "upper"]].assign(truth=truth)

# %% [markdown]
# ## A back-test
#
# A validator who has the finished book asks the same of it in one call. `backtest` fits again on
# what was known at the end of 2010, and sets that fit's forecasts against every default since.

# %%
backtest = fitted(known_by("2014-12", loans)).backtest("2010-12")
backtest.plot()
backtest

# %% [markdown]
# The fit of 2010 expected about a third more defaults of the running loans than came, and a
# seventh more of the later ones. Both counts lie within their ranges, which are wide because the
# book was young. A back-test says nothing of the rejected applicants.
