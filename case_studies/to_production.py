# %% [markdown]
# # From a warehouse's table to SQL in production
#
# The credit committee wants a new scorecard, and sets two limits: a bad rate of at most 10%, and at
# most a fifth of applications referred to the underwriters. This notebook tests a card honestly,
# finds the best cut-off and referral band within the limits, writes the committee's page, and runs
# the decision as SQL.
#
# The loans are LendingClub's real 36-month loans of 2007 to 2011. The lender around them is
# simulated, and we hide what it could not have known at the end of 2012. Name the table's folder
# in `BO_DATA`.
#
# ## The lender
#
# It knocks out bankrupts, approves the best bureau scores, declines the worst, and refers the rest.
# Its underwriters see LendingClub's own grade, which the table lacks. A lottery approves a tenth of
# the rejects who were not knocked out.

# %%
import os
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_onesided as bo

QUICK = os.environ.get("BO_QUICK") == "1"
rng = np.random.default_rng(0)

real = pd.read_csv(Path(os.environ.get("BO_DATA", ".")) / "lendingclub_timing.csv.gz")
real = real.query("term == 36").dropna(subset=["annual_inc", "inq_last_6mths"])
real = real.sample(15_000 if QUICK else len(real), random_state=rng, ignore_index=True)

bureau = (
    720 - 25 * real["inq_last_6mths"].clip(0, 8) - 60 * real["revol_util"].fillna(0.5)
).round()
bankrupt = real["pub_rec_bankruptcies"] > 0
referred = ~bankrupt & bureau.between(600, 689)
verdict = expit(1.2 - 60 * (real["int_rate"] - real["int_rate"].mean()))
approved = (~bankrupt & (bureau >= 690)) | (referred & (rng.random(len(real)) < verdict))
lottery = ~approved & ~bankrupt & (rng.random(len(real)) < 0.1)
opened, lent = pd.to_datetime(real["issue_month"]), approved | lottery
closed = (opened.dt.to_period("M") + real["months"].astype(int)).dt.to_timestamp()
ended = lent & (closed <= "2012-12-31")
status = np.where(ended, np.where(real["charged_off"], "CHARGED OFF", "Paid "), "Current")

warehouse = sqlite3.connect(":memory:")
pd.DataFrame(
    {
        "applied": opened.dt.strftime("%Y-%m-%d"),
        "bureau_score": bureau,
        "bankrupt": np.where(bankrupt, "Y", rng.choice(["N", "n "], len(real))),
        "log_income": np.log(real["annual_inc"]),
        "inquiries": real["inq_last_6mths"].clip(0, 8),
        "utilisation": real["revol_util"],
        "business": 1 * (real["purpose"] == "small_business"),
        "amount": real["loan_amnt"],
        "referred": np.where(referred, "Y", "N"),
        "decision": np.where(approved, "Accept", "Decline"),
        "lottery": 1 * lottery,
        "status": pd.Series(status).where(lent),
        "closed": closed.dt.strftime("%Y-%m-%d").where(ended),
    }
).to_sql("applications", warehouse, index=False)

# %% [markdown]
# ## The table, as the warehouse has it
#
# The analyst starts here. Dates are text, flags are letters, and most loans are still running. The
# strategy in force is written down once, as rules.

# %%
book = pd.read_sql("SELECT * FROM applications", warehouse)
book.head()

# %%
knock_outs = bo.Rule("NOT bankrupt")
today = bo.Strategy(
    approve=bo.Rule("bureau_score >= 690 AND NOT bankrupt"),
    refer=bo.Rule("bureau_score >= 600 AND NOT bankrupt"),
    refer_cost=20,
)
loans = bo.follow_up(
    book,
    opened="applied",
    closed="closed",
    status="status",
    bad="charged off",
    good="paid",
    running="current",
    as_of="2012-12-31",
)
features = ["bureau_score", "log_income", "inquiries", "utilisation", "business"]
model = bo.OneSidedModel(
    book.join(loans),
    outcome="outcome",
    event="good",
    approved="decision",
    covariates=[*features, "bankrupt", "amount"],
    automatic=book["referred"] == "N",
    test_cell="lottery",
    test_chance=0.1 * knock_outs(book).rename("chance"),
    duration="duration",
    horizon=36,
    period="applied",
    boost=False,
)
fit = model.fit(method="laplace", draws=60 if QUICK else 500, random_seed=0, progressbar=False)

# %% [markdown]
# ## An honest test of the card
#
# The card is trained on all applicants, with inferred outcomes for the rejects and for the loans
# that still run. To test it, the model itself is fitted again without each fold.

# %%
card = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
risk = fit.out_of_fold(card, features=features, folds=2 if QUICK else 5).rename("risk")
metrics = fit.score_metrics(
    {"bureau": "bureau_score", "new card": risk},
    higher_is_better={"bureau": True, "new card": False},
)
metrics.compare("new card", "bureau")

# %% [markdown]
# ## The best band within the limits
#
# We take a good loan to earn 15% of its amount, a bad one to lose 55%, and a referral to cost $20.

# %%
payoff = {"good": 0.15 * book["amount"], "bad": -0.55 * book["amount"]}
curve = fit.cutoffs(
    risk,
    higher_is_better=False,
    payoff=payoff,
    eligible=knock_outs,
    refer_cost=20,
    baseline=today,
)
best = curve.best(max_bad_rate=0.10, max_referral_rate=0.2)
best.plot()
best

# %% [markdown]
# ## The committee's page
#
# It makes one recommendation, and states the limits. Its appendix has a back-test, the scores'
# drift and every term of the model.

# %%
fit.report(
    "committee.html",
    cutoffs=best,
    include=[metrics],
    sensitivity=[] if QUICK else None,
    volume=10_000,
    currency="$",
    title="A new scorecard, with a referral band",
).name

# %% [markdown]
# ## Production
#
# The card is now trained on every row, and its scores go to the warehouse under the name `risk`.
# The database then decides each application, exactly as Python does.

# %%
sample = fit.inferred_sample()
is_bad, weight = sample["outcome"] == "bad", sample["weight"]
card.fit(sample[features], is_bad, logisticregression__sample_weight=weight)
scored = book.assign(risk=card.predict_proba(book[features])[:, 1])
scored.to_sql("scored", warehouse, index=False)

sql = best.to_sql("sqlite")
print(sql)

# %%
decision = pd.read_sql(f"SELECT {sql} AS decision FROM scored ORDER BY rowid", warehouse)[
    "decision"
]
warehouse.close()
assert decision.tolist() == best.decide(scored).tolist()
decision.value_counts()

# %% [markdown]
# ## What really happened
#
# We know how every loan ended, and how likely the underwriters were to approve it.

# %%
made = (decision == "approve") + (decision == "refer") * verdict
earned = real["loan_amnt"] * np.where(real["charged_off"], -0.55, 0.15)
value = (made * earned - 20 * (decision == "refer")).mean()
value_today = ((approved & ~referred) * earned + referred * (verdict * earned - 20)).mean()
truth = {
    "value": value,
    "gain": value - value_today,
    "approval_rate": made.mean(),
    "referral_rate": (decision == "refer").mean(),
    "bad_rate": np.average(real["charged_off"], weights=made),
}
best.summary()[["mean", "lower", "upper"]].assign(truth=pd.Series(truth))

# %% [markdown]
# What is said of past rejects rests on the lottery's few hundred loans, and their
# luck is the estimate's luck. A lender never sees the second of these bad rates.

# %%
rejects = real["charged_off"][~approved & ~bankrupt]
pd.Series({"in the lottery": rejects[lottery].mean(), "all who could enter it": rejects.mean()})
