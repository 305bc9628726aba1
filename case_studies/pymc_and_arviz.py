# %% [markdown]
# # Working with PyMC and ArviZ directly
#
# We give γ a prior of our own, sample the PyMC model ourselves, write an outcome family, and
# compare families by cross-validation.
#
# The table is from the RAND Health Insurance Experiment (by way of the R package
# sampleSelection): visits to a doctor, in the study's first year. Every count is known, so
# **a simulated officer** hides some, more often the high ones. It ignores `disea`, an index of
# chronic disease, which is then a valid shadow.

# %%
import os
from dataclasses import dataclass
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import softmax

import bayes_onesided as bo
from bayes_onesided.families import Calibration, Family, Law, Predictor, math

DRAWS = 200 if os.environ.get("BO_QUICK") == "1" else 1000

people = bo.datasets.load("rand_hie").query("year == 1").sample(2000, random_state=0)
people["visits"] = people["mdvis"].clip(upper=12)
world = bo.datasets.hide_outcomes(
    people, outcome="visits", intercept=1.5, selection=-0.2, effects={"xage": 0.3}, random_seed=0
)
roles = {**world.roles, "covariates": ["xage", "female"], "shadow": ["disea"]}

# %% [markdown]
# ## A prior of our own
#
# Any continuous PyMC or PreliZ distribution will do. This one, in log odds for each visit, has
# bounds.

# %%
priors = bo.Priors(selection=pm.TruncatedNormal.dist(0, 0.2, lower=-0.5, upper=0.5))

# %% [markdown]
# ## A family of our own
#
# Visits vary far more than a Poisson law allows. A family needs a log density and the cumulant
# function K(t) = log E[exp(tY)]. Ours is a geometric law cut off at 12, with a separate weight on
# the top value, which stands for "12 or more". Tilting it by t just adds t to its slope.

# %%
COUNTS = range(13)


@dataclass(frozen=True)
class Geometric(Family):
    def calibrate(self, y):
        slope = Predictor("slope", centre=-np.log1p(1 / y.mean()), unit=0.1)
        return Calibration([slope, Predictor("top", varies=False)])

    def encode(self, y, constants):
        return np.stack([y, y == COUNTS[-1]])

    def law(self, inputs, constants):
        return Decay(*inputs)


@dataclass(frozen=True)
class Decay(Law):
    slope: Any
    top: Any

    def logp(self, y):
        return y[0] * self.slope + y[1] * self.top - math.logsumexp(self.log_weights(0.0))

    def log_mgf(self, tilt):
        return math.logsumexp(self.log_weights(tilt)) - math.logsumexp(self.log_weights(0.0))

    def tilted_mean(self, tilt):
        return np.tensordot(COUNTS, softmax(self.log_weights(tilt), axis=0), 1)

    def sample(self, rng):
        weights = np.array(self.log_weights(0.0))
        return (weights + rng.gumbel(size=weights.shape)).argmax(axis=0).astype(float)

    def log_weights(self, tilt):
        weights = [k * (self.slope + tilt) for k in COUNTS]
        return [*weights[:-1], weights[-1] + self.top]


# %% [markdown]
# ## Comparing families
#
# The log likelihood has one term a row, for approval and outcome together, so `az.compare` works
# as it does for any model.

# %%
models = {
    family.name: bo.OneSidedModel(world.data, **roles, family=family, priors=priors)
    for family in (bo.families.Poisson(), Geometric())
}
fits = {name: m.fit(method="laplace", draws=DRAWS, random_seed=0) for name, m in models.items()}
az.compare({name: fit.idata for name, fit in fits.items()})

# %%
for name, fit in fits.items():
    plots = az.plot_ppc_dist(fit.posterior_predictive(), var_names=["outcome"], kind="ecdf")
    plots.viz["plot"]["outcome"].item().set(
        title=name, xlabel="Visits, where seen", ylabel="Share with at most that many"
    )

# %% [markdown]
# ## Sampling it ourselves
#
# `pymc_model` is a plain `pm.Model`. Sample it as you like, and hand the draws back.

# %%
model = models["Geometric"]
with model.pymc_model:
    trace = pm.sample(DRAWS, tune=400, chains=2, nuts_sampler="nutpie", random_seed=0, quiet=True)
fit = bo.Fit.from_idata(model, trace)
az.summary(fit.idata, var_names=["selection", "top", "smooth_scale"], ci_prob=0.9)

# %% [markdown]
# The true γ is −0.2. Whoever sampled them, the draws pass through the influence function in the
# same way.

# %%
print(f"True mean: {world.true_value():.2f}")
fit.mean()
