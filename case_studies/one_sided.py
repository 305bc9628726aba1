# %% [markdown]
# # Data that are truly one-sided
#
# No officer is simulated here, and nobody knows the truth. Neither table has a shadow that we
# would defend, which is the usual case. They show what can honestly be said then. For a table with
# a believable shadow, see the [children's study](children.ipynb).

# %%
import os

import numpy as np

import bayes_onesided as bo

DRAWS = 100 if os.environ.get("BO_QUICK") == "1" else 500

# %% [markdown]
# ## Greene's credit-card applicants
#
# Of 1,319 applicants, 1,023 got a card (Greene, 2003, by way of the R package AER). What would
# the others have spent? Their `expenditure` is recorded as 0, so `approved=` must name the
# decision. `share` is spending over income, and would give the outcome away.
#
# **The shadow is `age`, and it is doubtful.** Younger holders spend more, and age does not predict
# approval once the covariates are known. But the issuer saw it, and it may stand in for the length
# of a credit history. Seven ages are under one year, so we blank them; their rows stay.

# %%
cards = bo.datasets.load("credit_card")
cards["age"] = cards["age"].where(cards["age"] >= 18)
cards["log_spending"] = np.log1p(cards["expenditure"])
card_fit = bo.OneSidedModel(
    cards,
    outcome="log_spending",
    approved="card",
    covariates=["reports", "income", "owner", "selfemp", "dependents", "active"],
    shadow=["age"],
    family=bo.families.Binned(bins=4),
).fit(method="laplace", draws=DRAWS, random_seed=0)
card_fit.mean()

# %%
card_fit.diagnose()

# %% [markdown]
# The warning is the result: age says too little, and the interval for the rejected is little more
# than the prior. So small a table also strains the fast path, and a final answer needs NUTS.
#
# Besides, nobody with five or more derogatory `reports` got a card. No shadow can speak for such
# people, and the model only extrapolates to them. A policy that avoids them is on firmer ground.

# %%
ax = card_fit.plot_check("overlap")

# %% [markdown]
# ## Mroz's wages
#
# Of 753 married women, 428 worked for pay in 1975 (Mroz, 1987, by way of the R package
# sampleSelection). What wage would the others have been offered?
#
# Heckman's model uses young children, who affect work but not the wage. A shadow is the opposite:
# it affects the wage but not, given the wage, the choice to work. **We try `educ`, and do not
# believe it.** It would need schooling to change a woman's choice only through her offer, and not
# through her taste for work or her household.

# %%
women = bo.datasets.load("mroz")
wage_fit = bo.OneSidedModel(
    women,
    outcome="wage",
    approved="lfp",
    covariates=["age", "exper", "kids5", "nwifeinc"],
    shadow=["educ"],
    identify="shadow",
    family=bo.families.LogNormal(),
).fit(method="laplace", draws=DRAWS, random_seed=0)
wage_fit.mean()

# %% [markdown]
# Educated women work more often, and the model must put all of that down to their wages. So it
# concludes that the others' offers were far lower than the usual estimate says. That is with the
# shadow trusted, which is not the default. If schooling has a direct effect δ on working, the
# conclusion fades.

# %%
ax = bo.sensitivity.shadow_leak(wage_fit, grid=np.linspace(0, 0.6, 7)).plot()

# %% [markdown]
# The data cannot choose a point on this curve. The honest result is the curve itself, with an
# argument about which δ is believable.
