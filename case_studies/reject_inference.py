# %% [markdown]
# # Reject inference, from end to end
#
# A lender wants a better approval rule. It knows how its approved loans ended, and nothing of the
# rest. We go from its table to a report for the credit committee.
#
# The 4,454 loans are real (from Lluís Belanche, by way of the R package modeldata). All were
# granted, so **the officer is simulated**: it rejects some, and hides their outcomes. That lets us
# check the answers at the end, which no lender can.

# %%
import os

import pandas as pd

import bayes_onesided as bo

QUICK = os.environ.get("BO_QUICK") == "1"

loans = bo.datasets.load("credit_data")
loans["Financed"] = (100 * loans["Amount"] / loans["Price"]).round()  # % of the price
world = bo.datasets.hide_outcomes(
    loans,
    outcome="Status",
    event="good",
    intercept=-0.3,
    selection=1.3,  # From interviews, the officer senses who would repay.
    effects={"Seniority": 0.4, "Financed": -0.3},
    random_seed=0,
)
applications = world.data
applications[["Status", "approved", "Seniority", "Income", "Financed", "Job", "Records"]].head()

# %% [markdown]
# ## Roles and priors
#
# Covariates are whatever may have swayed the officer. The shadow is `Records`, past arrears. It
# predicts repayment, and this officer never saw it. A real officer would have, so a real lender
# needs something else, such as bureau data bought after the decisions.
#
# We believe that an applicant who would repay had between 0.8 and 10 times the odds of approval
# of a like applicant who would not. Look at what the priors imply before fitting.

# %%
model = bo.OneSidedModel(
    applications,
    outcome="Status",
    event="good",
    approved="approved",
    covariates=["Seniority", "Income", "Financed", "Amount", "Job"],
    shadow=["Records"],
    priors=bo.Priors.from_odds_ratio(0.8, 10),
)
model

# %%
ax = model.prior_predictive(random_seed=0).plot()

# %% [markdown]
# ## Fit and check
#
# The fast path takes about a second, and warns if NUTS is needed. Read the checks before the
# values. With one yes/no shadow there is little room to test the shadow assumption, so it rests
# mainly on what we know of the officer.

# %%
fit = model.fit(method="laplace", draws=100 if QUICK else 500, random_seed=0)
fit.diagnose()

# %%
fit.mean()

# %% [markdown]
# The last column is the usual answer, which takes the rejected to be like approved applicants
# with the same columns. It is far kinder to them than the shadow allows.
#
# ## Values in money
#
# Say a good loan earns 30% of its amount, and a bad one loses 70%. Each value is per applicant,
# rejected ones included.

# %%
payoff = {"good": 0.3 * applications["Amount"], "bad": -0.7 * applications["Amount"]}
policies = {
    "everyone": 1,
    "no arrears": lambda d: d["Records"] == "no",
    "today's approvals, less arrears": lambda d: d["approved"] & (d["Records"] == "no"),
}
values = fit.evaluate(policies, payoff=payoff)
values

# %%
ax = values.plot(var="gain")

# %% [markdown]
# ## A learned rule
#
# The best tree of depth two needs no officer. Quote its *held out* value: the in-sample one is
# flattered by the search.

# %%
tree = fit.learn(payoff=payoff, min_leaf=0.05, draws=20 if QUICK else 200)
ax = tree.plot()

# %%
tree.value

# %% [markdown]
# Who would move? Nobody saw the outcomes of the last two sets, so their intervals are wider.

# %%
fit.evaluate({"tree": tree}, payoff=payoff).swap_set("tree").round(2)

# %% [markdown]
# ## The strategy curve
#
# A committee may prefer one cut-off on something familiar, such as years in the job.

# %%
curve = fit.cutoffs("Seniority", higher_is_better=True, payoff=payoff)
ax = curve.plot()

# %%
curve.best(max_bad_rate=0.2, probability=0.9)

# %% [markdown]
# ## The report
#
# One HTML file holds the recommendation, the checks, and how far the answer moves if the
# assumptions are wrong.

# %%
studies = [] if QUICK else None
fit.report("report.html", values=values, policy=tree, cutoffs=curve, sensitivity=studies).name

# %% [markdown]
# ## Against the truth
#
# The officer was simulated, so we can lift the lid. The policies share the error in γ, so their
# intervals tend to hold or miss together, and should miss for one officer in ten.

# %%
truth = {"status quo": "approved"} | policies
values.summary()[["lower", "upper", "missing_at_random"]].assign(
    truth=pd.Series({name: world.true_value(rule, payoff=payoff) for name, rule in truth.items()})
).round(1)
