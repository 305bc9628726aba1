# %% [markdown]
# # One clinic, three kinds of log
#
# Patients come three times. At each visit a doctor examines them and may treat. A device takes a
# reading that the doctor never looks at. Can a rule on that reading improve on the doctor?
#
# The clinic is simulated, so each answer can be checked against the truth.

# %%
import os

import matplotlib.pyplot as plt
import pandas as pd

import bayes_onesided as bo

QUICK = os.environ.get("BO_QUICK") == "1"

clinic = bo.datasets.pomdp("clinic")
visits = clinic.sample(20_000 if QUICK else 100_000, random_seed=1)
visits.head(6)

# %% [markdown]
# ## The obvious rule does harm
#
# The doctor treats the ill, so treatment goes with poor results. A rule fitted to the raw
# averages therefore withholds it.

# %%
print(clinic)

# %% [markdown]
# ## Three corrections
#
# Each uses a different part of the log: what the doctor saw (white box), the probability of
# each choice (grey box), or neither (black box). The black box uses this visit's reading and the
# last one as proxies for the illness, so it can say nothing about the first visit.

# %%
settings = {
    "white": bo.improve.WhiteBox("incumbent_view"),
    "grey": bo.improve.GreyBox("propensity"),
    "black": bo.improve.ObservationProxies("reading", n_states=2),
}
fits = {
    name: bo.improve.ImprovementModel(
        visits,
        action="action",
        reward="reward",
        observed="reading",
        episode="episode",
        time="time",
        setting=setting,
    ).fit(random_seed=1)
    for name, setting in settings.items()
}
black = fits["black"].as_printed()
pd.DataFrame({name: fit.summary()["q"] for name, fit in fits.items()}).assign(
    truth=clinic.truth["q"].values.ravel(), naive=black["naive"], black_as_printed=black["printed"]
).round(3)

# %% [markdown]
# The last column reads the outcome bridge as Q, as the paper does. Only its average over the
# reading is right.
#
# The advantage is what an action adds to leaving the choice with the doctor. After a low reading
# both actions lose, since the doctor knows more. After a high one, treating gains.

# %%
fits["grey"].plot()
plt.show()

# %% [markdown]
# The black box rests on assumptions that no data can test, and lists them.

# %%
fits["black"].diagnose()

# %% [markdown]
# ## How far to trust the rule
#
# Each rule is learned on half of the patients and judged on the rest.

# %%
steps = {name: fit.improve() for name, fit in fits.items()}
pd.concat({name: better.summary() for name, better in steps.items()}).assign(
    true_gain=[clinic.gain(better.recommend, step=better.step) for better in steps.values()]
)

# %%
steps["grey"].rules()

# %%
steps["grey"].plot()
plt.show()

# %% [markdown]
# White and grey boxes can value any mixture of rule and doctor, and so can hand over whole
# decisions. The black box knows only the gain's slope at zero. Its step is safe against the worst
# curvature, and is therefore tiny: read it as evidence for the rule's direction. Trying the rule
# at random on some visits yields logged probabilities, and with them a grey box.
