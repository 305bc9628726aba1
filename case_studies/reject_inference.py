# %% [markdown]
# # Reject inference, from end to end
#
# A lender has raised its cut-off twice. Should it go back, and send that band to its underwriters
# again? Would a new scorecard do better? It knows how its loans ended, and nothing of the
# applicants whom it turned down. We go from its table to a report for the credit committee.
#
# The 4,454 loans are real (from Lluís Belanche, by way of the R package modeldata). All were
# granted, so **the lender is simulated**. That lets us check the answers at the end.
#
# ## The book
#
# An old scorecard approves from 26 points. It declined under 5 points in the first year, under 10
# in the second, and under 15 since. An underwriter judges the rest, and from interviews senses who
# would repay. A lottery approves 5% of the rejects.

# %%
import os

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_onesided as bo

QUICK = os.environ.get("BO_QUICK") == "1"

loans = bo.datasets.load("credit_data").assign(
    points=lambda d: 2 * d["Seniority"].clip(upper=10) + 50 * (1 - d["Amount"] / d["Price"]),
    arrears=lambda d: d["Records"] == "yes",
    part_time=lambda d: d["Job"] == "partime",
    age_band=lambda d: np.where(d["Age"] < 30, "under 30", "30 and over"),
)
rank, good = loans["points"].rank(pct=True), loans["Status"] == "good"
judgement, lottery, time = np.random.default_rng(0).random((3, len(loans)))
year, verdict = 1 + (3 * time).astype(int), judgement < expit(-1.3 + rank + 1.5 * good)
automatic = ~loans["points"].between(5 * year, 26, inclusive="left")
approved = verdict.where(~automatic, loans["points"] >= 26)
tested = ~approved & (lottery < 0.05)
book = loans.assign(
    year=year,
    automatic=automatic,
    approved=approved,
    test_cell=tested,
    Status=loans["Status"].where(approved | tested),
)
book[["year", "points", "arrears", "Income", "automatic", "approved", "test_cell", "Status"]].head()

# %% [markdown]
# ## The fit
#
# The covariates are what swayed the old decisions, and whatever the new scorecard will read.

# %%
features = ["points", "arrears", "part_time", "Income", "Amount"]
model = bo.OneSidedModel(
    book,
    outcome="Status",
    event="good",
    approved="approved",
    covariates=features,
    automatic="automatic",
    period="year",
    test_cell="test_cell",
    test_chance=0.05,
)
fit = model.fit(method="laplace", draws=100 if QUICK else 500, random_seed=0)
fit

# %% [markdown]
# ## The evidence on γ
#
# γ is how much higher the underwriter's log odds of approval were for an applicant who would
# repay. The simulation's is 1.5. The test cell measures it, and so does the jump in repayment
# where hand-picked loans meet automatic ones.

# %%
ax = fit.selection().plot()

# %%
fit.mean()

# %% [markdown]
# The last column is the usual answer, which takes the rejected to be like approved applicants with
# the same columns. It is far too kind to them.
#
# ## Back to the old cut-off?
#
# Say a good loan earns 30% of its amount, a bad one loses 70%, and a referral costs 10. Past
# decisions blend three cut-offs, so the baseline is the strategy now in force.


# %%
def referring_from(points):
    return bo.Strategy(
        approve=lambda d: d["points"] >= 26, refer=lambda d: d["points"] >= points, refer_cost=10
    )


payoff = {"good": 0.3 * book["Amount"], "bad": -0.7 * book["Amount"]}
question = {"payoff": payoff, "baseline": referring_from(15)}
back = fit.evaluate({"refer from 5": referring_from(5)}, **question)
back

# %% [markdown]
# Underwriters judged that band in the first years, so this gain needs no assumption about the
# rejected. Its interval is for the long run. A quarter of 1,000 applications has its own luck.

# %%
ax = back.forecast(1000).plot()

# %% [markdown]
# And if the odds of default were half as high again:

# %%
back.forecast(1000, stress=1.5)

# %% [markdown]
# ## A new scorecard
#
# The inferred sample holds each reject twice, once good and once bad, weighted by their chances.
# It warns of a column that the model lacks, which our scorecard does not read.

# %%
card = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
sample = fit.inferred_sample()
card.fit(
    sample[features], sample["Status"] == "good", logisticregression__sample_weight=sample["weight"]
)
score = pd.Series(card.predict_proba(book[features])[:, 1], book.index, name="new score")

metrics = fit.score_metrics({"old": "points", "new": score}, higher_is_better=True)
metrics

# %% [markdown]
# A scorecard of six coefficients can hardly remember single loans. Score with `bo.out_of_fold`
# before you judge anything more flexible.
#
# ## The cut-off
#
# Each value is per applicant, the rejected included.

# %%
curve = fit.cutoffs(score, higher_is_better=True, **question)
ax = curve.plot()

# %% [markdown]
# A loan breaks even at a 70% chance of repayment. That cut-off could replace the old
# scorecard and the underwriter, or be a hurdle before them.

# %%
policies = {
    "refer from 5": referring_from(5),
    "score alone": score >= 0.7,
    "score, then as today": bo.Strategy(
        approve=(score >= 0.7) & (book["points"] >= 26),
        refer=(score >= 0.7) & (book["points"] >= 15),
        refer_cost=10,
    ),
}
values = fit.evaluate(policies, **question)
values

# %% [markdown]
# Who would move? Few outcomes were seen among those swapped in, so their interval is wide.

# %%
values.swap_set("score alone").round(2)

# %% [markdown]
# ## Fairness
#
# No score reads age, but the young have less time in their jobs. Among applicants who would repay,
# how many does each group see declined?

# %%
by_age = fit.evaluate(policies, **question, by="age_band")
fairness = by_age.disparity("score alone", reference="30 and over")
fairness

# %% [markdown]
# ## The next test
#
# Whether the score can stand alone turns on the rejects whom it would approve. The plan spends a
# budget where it will settle that soonest, and says whether the better decision is worth its cost.

# %%
plan = fit.plan_test(
    policies["score alone"],
    **question,
    bands=pd.cut(score, [0, 0.5, 0.7, 0.8, 1]).astype(str),
    volume=5000,
    budget=10_000,
    horizon=50_000,
)
plan

# %%
ax = plan.plot()

# %% [markdown]
# ## The report
#
# One HTML file holds the recommendation, all of the above, and how far the answer moves if the
# assumptions are wrong.

# %%
extras = [metrics, fairness, plan]
fit.report("report.html", values=values, cutoffs=curve, include=extras, volume=1000).name

# %% [markdown]
# ## Against the truth
#
# The simulation knows every outcome, and the verdict that each applicant would have had. The
# intervals are 90% ones, so one in ten should miss.

# %%
profit, points = (good - 0.7) * loans["Amount"], loans["points"]


def earned(lowest):
    referred = points.between(lowest, 26, inclusive="left")
    return (points >= 26) * profit + referred * (verdict * profit - 10)


truth = {
    "refer from 5": earned(5),
    "score alone": (score >= 0.7) * profit,
    "score, then as today": (score >= 0.7) * earned(15),
}
gains = {name: (amounts - earned(15)).mean() for name, amounts in truth.items()}
values.summary().loc[list(gains), ["gain_lower", "gain_upper"]].assign(truth=gains).round(1)
