# %% [markdown]
# # The Connecticut children's study
#
# Parents and teachers were asked whether each of 2,501 children showed externalising behaviour.
# Every parent answered, but 1,073 teachers' reports are missing. What share would teachers have
# reported? There is no policy here, only a mean.
#
# The data are from Zahner, Jacobs, Freeman and Trainor (1993), *J. Am. Acad. Child Adolesc.
# Psychiatry* 32, 378–387, and come with Fitzmaurice, Laird and Ware's *Applied Longitudinal
# Analysis*. Put them in `mental_health_ccs.csv` with the 0/1 columns named below, and name its
# folder in the environment variable `BO_DATA`.
#
# **The shadow is the parent's report, and it is fairly believable.** It predicts the teacher's
# report well, and teachers did not see it. It fails if worried parents were more, or less, willing
# to let the school be asked.

# %%
import os
from pathlib import Path

import pandas as pd

import bayes_onesided as bo

DRAWS = 100 if os.environ.get("BO_QUICK") == "1" else 1000

children = pd.read_csv(Path(os.environ.get("BO_DATA", ".")) / "mental_health_ccs.csv")
fit = bo.OneSidedModel(
    children,
    outcome="teacher_report",
    approved="teacher_observed",
    covariates=["single_parent", "poor_health"],
    shadow=["parent_report"],
    identify="shadow",
    wording="missing",
).fit(method="laplace", draws=DRAWS, random_seed=0)
fit.mean()

# %% [markdown]
# Teachers seem to have answered more often for the children whom they would report, so the usual
# estimate is likely too high.
#
# The data rule out much selection the other way. They say less of how strong it is this way: once
# nearly every such child is reported on, a larger γ changes little. So the posterior has a long
# right tail.

# %%
ax = fit.plot_check("prior")

# %% [markdown]
# The mean levels off too, so that tail matters less than it seems.

# %%
ax = bo.sensitivity.selection(fit, grid=[-0.5, 0, 0.5, 1, 1.5, 2, 3, 4]).plot()

# %%
fit.diagnose()
