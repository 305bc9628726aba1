# %% [markdown]
# # A trial with dropouts
#
# Does the treatment help? In this made-up trial it does nothing, but treated patients who fare
# badly tend to leave before the last visit. We go from the table to a statement for the report.

# %%
import os

import numpy as np
import statsmodels.formula.api as smf

import bayes_onesided as bo

DRAWS = 100 if os.environ.get("BO_QUICK") == "1" else 500

patients = bo.datasets.simulate_trial(1600, effect=0, selection=(0.8, -0.1), random_seed=1).data
patients.groupby("arm")["improvement"].agg(patients="size", observed="count", mean="mean").round(2)

# %% [markdown]
# Among those who stayed, the treatment looks good.
#
# ## One γ is not enough
#
# γ says how much the outcome itself swayed who stayed. It is learned from a shadow: a biomarker
# that predicts improvement, and that no patient or doctor was told. A model with one γ for
# everybody warns that the arms differ.

# %%
roles = {
    "outcome": "improvement",
    "covariates": ["arm", "severity", "age"],
    "shadow": ["biomarker"],
    "identify": "shadow",
    "wording": "missing",
}
shared = bo.OneSidedModel(patients, **roles).fit(method="laplace", draws=DRAWS, random_seed=0)
shared.mean(by="arm").compare("treated", "control")

# %% [markdown]
# ## A γ for each arm
#
# The true values are 0.8 for the treated, and −0.1 for the controls.

# %%
model = bo.OneSidedModel(patients, **roles, selection_by="arm")
fit = model.fit(method="laplace", draws=DRAWS, random_seed=0)
ax = fit.selection().plot()

# %%
fit.mean(by="arm").compare("treated", "control")

# %% [markdown]
# ## For a reader who doubts the shadow
#
# The grid holds both γs fixed, so it does not rest on the biomarker. Missing at random is the
# point (0, 0), and the boundary shows which beliefs about dropout would give a clear difference.

# %%
grid = bo.sensitivity.selection(fit, contrast=("treated", "control"), grid=np.linspace(-1, 1.5, 11))
ax = grid.plot()

# %% [markdown]
# ## The planned analysis
#
# The protocol calls for a regression on the baseline columns. Run it on completed tables, and pool
# by Rubin's rules.

# %%
formula = "improvement ~ arm + severity + age"
fits = [smf.ols(formula, table).fit() for table in fit.impute(30)]
estimates = np.array([one.params["arm[T.treated]"] for one in fits])
within = np.mean([one.bse["arm[T.treated]"] ** 2 for one in fits])
error = np.sqrt(within + (1 + 1 / len(fits)) * estimates.var(ddof=1))
complete = smf.ols(formula, patients).fit()
print(f"Imputed:        {estimates.mean():.2f} ± {error:.2f}")
print(f"Complete cases: {complete.params.iloc[1]:.2f} ± {complete.bse.iloc[1]:.2f}")

# %% [markdown]
# The complete cases claim an effect of three standard errors. Once dropout is allowed to depend on
# the outcome in each arm, the trial gives no clear sign of one.
