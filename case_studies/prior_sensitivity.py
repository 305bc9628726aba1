# %% [markdown]
# # How much is prior?
#
# γ says how strongly approval followed the outcome. With no test cell and no automatic
# decisions, the shadow is all that informs it, and a weak one leaves the answer to the prior. We
# ask the same questions of a strong shadow and a weak one, on the same loans.
#
# The loans are real (from Lluís Belanche, by way of the R package modeldata), and **the officer is
# simulated**. It ignores both candidates, so we may trust both. Past arrears, `Records`, predicts
# repayment well, and `Age` hardly at all.

# %%
import os
import warnings

import matplotlib.pyplot as plt
import preliz as pz

import bayes_onesided as bo

DRAWS = 100 if os.environ.get("BO_QUICK") == "1" else 500

world = bo.datasets.hide_outcomes(
    bo.datasets.load("credit_data"),
    outcome="Status",
    event="good",
    intercept=-0.3,
    selection=1.3,
    effects={"Seniority": 0.4},
    random_seed=0,
)
fits = {
    shadow: bo.OneSidedModel(
        world.data,
        **world.roles,
        covariates=["Seniority", "Amount", "Job"],
        shadow=[shadow],
        identify="shadow",
    ).fit(method="laplace", draws=DRAWS, random_seed=0)
    for shadow in ("Records", "Age")
}
question = {"policies": {"everyone": 1}, "payoff": {"good": 0.3, "bad": -0.7}}


def side_by_side():
    """Yield each fit with a titled panel."""
    panels = plt.subplots(1, 2, figsize=(11, 4), sharex=True, layout="constrained")[1]
    for (shadow, fit), panel in zip(fits.items(), panels, strict=True):
        panel.set_title(f"Shadow: {shadow}", loc="right")
        yield fit, panel


# %% [markdown]
# ## How far γ moved
#
# The true γ is 1.3.

# %%
for fit, panel in side_by_side():
    fit.plot_check("prior", ax=panel)

# %% [markdown]
# You need not ask. Any value from the weak fit comes with a warning.

# %%
with warnings.catch_warnings(record=True) as caught:
    fits["Age"].evaluate(**question)
for warning in caught:
    print(warning.message)

# %% [markdown]
# ## Three colleagues
#
# One thinks that the officer knew next to nothing, one that it knew a good deal, and one only that
# it did not favour bad loans. Should the lender approve everyone? Values are per unit lent.

# %%
colleagues = {
    "sceptic": bo.Priors.from_odds_ratio(0.5, 2),
    "believer": bo.Priors.from_odds_ratio(2, 20),
    "not negative": bo.Priors(selection=pz.HalfNormal(2)),
}
studies = {name: bo.sensitivity.priors(fit, colleagues, **question) for name, fit in fits.items()}
for (_, panel), study in zip(side_by_side(), studies.values(), strict=True):
    study.plot(ax=panel)

# %% [markdown]
# The strong shadow pulls the colleagues towards one answer. The weak one hands each their own
# belief back. The table says which policy is best under each prior, and whether the draws were
# reweighted or the model refitted.

# %%
studies["Age"]

# %% [markdown]
# ## Power-scaling
#
# Without naming any colleague, we can nudge the weight of the prior and of the likelihood, and see
# which the answer follows.

# %%
bo.sensitivity.power_scale(fits["Records"], **question)

# %%
bo.sensitivity.power_scale(fits["Age"], **question)

# %% [markdown]
# ## The tipping point
#
# When the data say little, report the answer for each γ, and the γ at which the decision changes.
# The committee then needs only to judge on which side of it their officers lie.

# %%
curve = bo.sensitivity.selection(fits["Age"], grid=[-1, 0, 0.5, 1, 1.5, 2, 3], **question)
ax = curve.plot()

# %%
curve

# %%
for name, policy in {"status quo": "approved", "everyone": 1}.items():
    print(f"True value of {name}: {world.true_value(policy, payoff=question['payoff']):.3f}")
