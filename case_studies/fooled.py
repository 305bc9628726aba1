# %% [markdown]
# # When the method is fooled
#
# A shadow that leaks into approval gives a wrong answer. Here is a real case, in which we know the
# truth.
#
# Until 2010, LendingClub funded some loans that fell outside its later credit policy. We treat
# those as rejected, and hide their outcomes. The rule is real, and so are the hidden outcomes.
#
# The data are LendingClub's loan file `LoanStats3a`. Put it in `lendingclub_2007_2011.csv.gz`,
# with `credit_policy` and `charged_off` (0/1) read from the loan status, `issue_month` as YYYY-MM
# and `revol_util` as a number. Name its folder in the environment variable `BO_DATA`.

# %%
import os
from pathlib import Path

import numpy as np
import pandas as pd
import preliz as pz

import bayes_onesided as bo

DRAWS = 50 if os.environ.get("BO_QUICK") == "1" else 250

loans = pd.read_csv(Path(os.environ.get("BO_DATA", ".")) / "lendingclub_2007_2011.csv.gz")
loans = loans[loans["issue_month"] <= "2010-12"].assign(log_income=lambda d: np.log(d.annual_inc))
loans.groupby("credit_policy")["charged_off"].agg(loans="size", bad_rate="mean").round(3)

# %% [markdown]
# Income looks like a fine shadow: it predicts charge-off strongly, and hardly predicts the policy.
# Suppose that we trust it. The model never reads the outcomes of the rejected, so we need not
# blank them.

# %%
roles = {
    "outcome": "charged_off",
    "approved": "credit_policy",
    "covariates": ["inq_last_6mths", "dti", "revol_util"],
    "shadow": ["log_income"],
}
sampling = {"method": "laplace", "draws": DRAWS, "random_seed": 0}
fit = bo.OneSidedModel(loans, **roles, identify="shadow").fit(**sampling)
fit.mean()

# %% [markdown]
# The rejected had a bad rate of 28%, and we put it near 90%. The usual estimate does far
# better. But we were warned, and the checks say more.

# %%
fit.diagnose()

# %% [markdown]
# ## What the checks saw
#
# **The implied outcome is not plausible.** The policy would have had to know nearly who would
# default, which no lender does.

# %%
ax = fit.plot_check("plausibility")

# %% [markdown]
# **The shadow assumption fails where it can be tested.** If income mattered to approval only
# through the outcome, one γ would balance every function of it.

# %%
ax = fit.plot_check("shadow assumption")

# %% [markdown]
# ## Would allowing for a leak mend it?
#
# No. A leak δ is a straight line in the shadow, and the plot above says that this one bends.

# %%
bo.sensitivity.shadow_leak(fit, prior=pz.Normal(0, 0.2))

# %% [markdown]
# ## What the default does
#
# By default a shadow is weighed, not trusted: it may exaggerate the selection by any amount. The
# interval is then very wide, and starts about where the truth lies.

# %%
bo.OneSidedModel(loans, **roles).fit(**sampling).mean()

# %% [markdown]
# ## What to do instead
#
# Give up the shadow. Income becomes a covariate, and γ rests on a stated belief: that a loan which
# would be charged off had between a third of, and the same, odds of passing the policy.

# %%
humble = bo.OneSidedModel(
    loans,
    outcome="charged_off",
    approved="credit_policy",
    covariates=["inq_last_6mths", "dti", "revol_util", "log_income"],
    priors=bo.Priors.from_odds_ratio(1 / 3, 1),
).fit(**sampling)
humble.mean()

# %% [markdown]
# This answer is only as good as that belief, and the warning says so.
#
# A column that fails to predict approval is not thereby a shadow. Choose one because you know that
# the decision could not have used it. The checks caught this leak because it bends; a straight one
# can pass them all, unless there is a test cell to set against it.
