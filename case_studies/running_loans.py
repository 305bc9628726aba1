# %% [markdown]
# # A book that is still running
#
# It is the end of 2010 at LendingClub. The book has more than doubled in a year, and hardly any of
# its 36-month loans has reached its term. Which loans should it stop making, and how will it know
# next year whether it was right?
#
# The loans are real. We hide all that happened after the date, and check the answers at the end.
# Loans outside the credit policy play the rejects. They are LendingClub's loans of 2007 to 2011,
# with `months` as the age at which each ended. Name the table's folder in `BO_DATA`.
#
# ## The book, as it stood
#
# `duration` is the number of months for which a loan was watched. `repaid` is filled in only where
# the loan has ended.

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
    issued=lambda d: pd.to_datetime(d["issue_month"]),
    log_income=lambda d: np.log(d["annual_inc"]),
    approved=lambda d: d["credit_policy"] == 1,
)
loans = loans.dropna(subset=COLUMNS)


def known_in(year, table):
    age = 12 * (year - table["issued"].dt.year) + 13 - table["issued"].dt.month
    end, made = table["months"].clip(upper=36), table["approved"]
    return table[[*COLUMNS, "issued", "approved", "funded_amnt"]].assign(
        duration=np.minimum(end, age).where(made),
        repaid=(1 - table["charged_off"]).where(made & (end <= age)),
    )


book = known_in(2010, loans[loans["issued"] < "2011"])
model = bo.OneSidedModel(
    book,
    outcome="repaid",
    approved="approved",
    covariates=COLUMNS,
    duration="duration",
    horizon=36,
    period="issued",
    boost=False,
)
fit = model.fit(method="laplace", draws=100 if QUICK else 500, random_seed=0, progressbar=False)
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
# The loans of 2011 are now up to twelve months old. `monitor` sets their defaults so far against
# what the fit expects of such loans at such ages.

# %%
watch = fit.monitor(known_in(2011, loans[loans["issued"] >= "2011"]))
watch.plot()
watch

# %% [markdown]
# There is no alarm: the new loans are defaulting about as the fit expected.
#
# ## What really happened
#
# The economy recovered, so the young vintages did better than their elders foretold. The intervals
# allowed for that, since `period=` let the fit see how far the economy had swung before.

# %%
made = loans[loans["approved"] & (loans["issued"] < "2011")]
truth = made.groupby(made["issued"].dt.year)["charged_off"].mean()
curves.summary().xs(36, level="age")[["mean", "lower", "upper"]].assign(truth=truth)
