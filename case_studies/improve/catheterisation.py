# %% [markdown]
# # Right heart catheterisation, with proxies for how ill a patient was
#
# Doctors chose which of 5,735 critically ill patients to catheterise. They saw more than the
# record holds, and no probabilities were logged: a black box with one step.
#
# The data are from the SUPPORT study: Connors et al. (1996), *JAMA* 276, 889–897, distributed by
# Vanderbilt Biostatistics. Compress their `rhc.csv` to `rhc.csv.gz`, and name its folder
# in the environment variable `BO_DATA`. This shows a method; it is not medical evidence.

# %%
import os
from pathlib import Path

import pandas as pd

import bayes_onesided as bo

DRAWS = 100 if os.environ.get("BO_QUICK") == "1" else 1000

# %% [markdown]
# ## The roles
#
# The outcome is days survived, up to 30. Four blood measurements are noisy signs of how ill the
# patient was. Two measures of gas exchange may have swayed the doctor, and serve as Z. Acidity and
# haematocrit serve as W, which must not have swayed the doctor. That split is an assumption, and a
# doubtful one: doctors could see all four.

# %%
Z, W = ["pafi1", "paco21"], ["ph1", "hema1"]
X = [
    *("age", "sex", "cat1", "ca", "dnr1", "surv2md1", "aps1", "scoma1", "das2d3pc", "meanbp1"),
    *("hrt1", "resp1", "temp1", "wblc1", "alb1", "bili1", "crea1", "sod1", "pot1"),
]
patients = pd.read_csv(Path(os.environ.get("BO_DATA", ".")) / "rhc.csv.gz")
patients = patients.rename(columns={"t3d30": "days survived"})
patients.groupby("swang1")["days survived"].agg(["size", "mean"]).round(2)

# %% [markdown]
# ## Adjusting for the record alone
#
# If the record held all that the doctors saw, this would be a white box.

# %%
record = bo.improve.ImprovementModel(
    patients,
    action="swang1",
    reward="days survived",
    observed=["age", "surv2md1"],
    setting=bo.improve.WhiteBox(X + Z + W),
    features="linear",
).fit(draws=DRAWS, random_seed=1)
days = record.idata.posterior["average_q"].sel(time=0)
effect = days.sel(action="RHC") - days.sel(action="No RHC")
print(f"Effect of catheterising: {effect.mean():.2f} days (sd {effect.std():.2f})")

# %% [markdown]
# ## With proxies
#
# `n_states=2` with linear features allows for one hidden dimension of illness. The warnings name
# about 1% of the patients, of whom hardly any were catheterised, and a diagnosis with only one.
# The average effect leans on the linear model there.

# %%
effects = {
    solver: bo.improve.proxy_effect(
        patients,
        outcome="days survived",
        action="swang1",
        z=Z,
        w=W,
        x=X,
        n_states=2,
        features="linear",
        solver=solver,
        draws=DRAWS,
        random_seed=1,
    )
    for solver in ("game", "generative", "two_stage")
}
table = {solver: found.summary().loc["effect", "RHC"] for solver, found in effects.items()}
pd.DataFrame(table).T.round(2)

# %%
ax = effects["game"].plot()

# %%
effects["game"].diagnose()

# %% [markdown]
# ## Could a simple rule improve on the doctors?
#
# The proxies move the estimate by less than its uncertainty, so take the record as a white box.
# The learner sees only age and the predicted chance of survival. A harmful average does not yet
# make a safe rule: that needs evidence from patients whom the rule was not fitted to.

# %%
record.improve()
