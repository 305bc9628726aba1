# %% [markdown]
# # When the naive value misleads
#
# A doctor sees whether a patient has cancer, and errs now and then. A learner sees nothing but
# the doctor's choices and their results. Chemotherapy is worth 1 with cancer and 0 without;
# withholding it is worth 0 with cancer and 0.5 without.
#
# This redraws Figure 2 of Swamy, Choudhury, Bagnell and Wu, *Policy Improvement Over an
# Alternate Observation Space*, and checks it against a closed form.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayes_onesided as bo

QUICK = os.environ.get("BO_QUICK") == "1"

# %% [markdown]
# ## One doctor
#
# One patient in five has cancer, and the doctor errs one time in ten. Those who get chemotherapy
# mostly need it, so it looks good. The log holds the probability of each choice, which is enough
# to correct that.

# %%
world = bo.datasets.pomdp("cancer")
fit = bo.improve.ImprovementModel(
    world.sample(20_000, random_seed=1),
    action="action",
    reward="reward",
    observed=[],
    setting=bo.improve.GreyBox("propensity"),
).fit(random_seed=1)
fit.as_printed()[["naive", "printed", "corrected"]].assign(truth=world.truth["q"].values.ravel())

# %% [markdown]
# The naive value ranks chemotherapy (action 1) first, and so does the paper's equation 13, whose
# weights are not normalised. The corrected value ranks it last. Even the better action is worse
# than leaving the choice to the doctor, so nothing is recommended.

# %%
fit.improve()

# %% [markdown]
# ## Every doctor
#
# For each prevalence α and error rate e, compare the action with the best naive value to the
# truly best one. In closed form, with e\* = α(1 − α) / ((1 − 2α)(1 + α)), they differ in two lobes:
#
# - α < 1/3 and e < e\*, where the naive rule treats everyone;
# - 1/3 < α < √2 − 1 and e > e\*, where it treats nobody.

# %%
size = 12 if QUICK else 60
middles = (np.arange(size) + 0.5) / size
rows = []
for prevalence in middles / 2:
    for error in middles:
        world = bo.datasets.pomdp("cancer", prevalence=prevalence, error=error)
        naive, best = (world.truth[name].values.argmax() for name in ("naive", "q"))
        rows.append((prevalence, error, naive, naive != best, world.gain([[naive]])))
grid = pd.DataFrame(rows, columns=["prevalence", "error", "naive", "wrong", "gain"])


def edge(alpha):
    return alpha * (1 - alpha) / ((1 - 2 * alpha) * (1 + alpha))


alpha, e = grid["prevalence"], grid["error"]
treats_all = (alpha < 1 / 3) & (e < edge(alpha))
treats_none = (alpha > 1 / 3) & (alpha < np.sqrt(2) - 1) & (e > edge(alpha))
assert (grid["wrong"] == (treats_all | treats_none)).all()
assert (grid["wrong"] & (grid["gain"] < 0) == treats_all).all()
print(f"The closed form holds at all {len(grid):,} points.")
print(f"Areas: {treats_all.mean() / 2:.4f} and {treats_none.mean() / 2:.4f}")

# %%
_, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
for where, colour, marker, label in [
    (~grid["wrong"], "#BBBBBB", ".", "ranks the actions rightly"),
    (treats_all, "#D55E00", "s", "wrongly treats everyone: harms"),
    (treats_none, "#0072B2", "^", "wrongly treats nobody, yet\nbeats so poor a doctor"),
]:
    ax.scatter(alpha[where], e[where], s=9, color=colour, marker=marker, label=label)
along = np.linspace(0, np.sqrt(2) - 1, 100)
ax.plot(along, edge(along), color="black", label="closed form")
ax.axvline(1 / 3, color="black")
ax.set(xlabel="prevalence of cancer", ylabel="doctor's error rate", xlim=(0, 0.5), ylim=(0, 1))
ax.legend(title="The naive rule", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# The harm lies at the bottom left, where the doctor is good and cancer is rare. The paper's
# caption says that chemotherapy is undervalued there. It is overvalued: the better the doctor,
# the more surely the treated are those who gain from it.
