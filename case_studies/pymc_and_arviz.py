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
from scipy.special import gammaln

import bayes_onesided as bo
from bayes_onesided.families import Calibration, Family, Law, Predictor, math

DRAWS = 200 if os.environ.get("BO_QUICK") == "1" else 1000

people = bo.datasets.load("rand_hie").query("year == 1").sample(2000, random_state=0)
people["visits"] = people["mdvis"].clip(upper=8)  # 8 stands for 8 or more.
world = bo.datasets.hide_outcomes(
    people, outcome="visits", intercept=1.5, selection=-0.2, effects={"xage": 0.3}, random_seed=0
)
roles = {**world.roles, "covariates": ["xage", "female"], "shadow": ["disea"], "identify": "shadow"}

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
# Far more people make no visit than a Poisson allows, so we add a share who never go. A family
# needs a log density, the cumulant function K(t) = log E[exp(tY)], its slope, and a way to sample.


# %%
@dataclass(frozen=True)
class ZeroInflated(Family):
    def calibrate(self, y):
        rate = Predictor("rate", centre=np.log(y.mean()), unit=0.5, link="log")
        return Calibration([rate, Predictor("never", centre=-1, varies=False)])

    def encode(self, y, constants):
        return np.stack([y, y == 0, gammaln(y + 1)])

    def law(self, inputs, constants):
        return Visits(*inputs)


@dataclass(frozen=True)
class Visits(Law):
    rate: Any
    never: Any  # the log odds of never going

    def logp(self, y):
        poisson = y[0] * math.log(self.rate) - self.rate - y[2]
        return poisson + y[1] * math.softplus(self.never + self.rate) - math.softplus(self.never)

    def log_mgf(self, tilt):
        poisson = self.rate * math.expm1(tilt)
        return poisson + math.softplus(self.never - poisson) - math.softplus(self.never)

    def tilted_mean(self, tilt):
        return self.rate * np.exp(tilt) * math.expit(self.rate * np.expm1(tilt) - self.never)

    def sample(self, rng):
        return rng.poisson(self.rate) * (rng.random(self.rate.shape) > math.expit(self.never))


# %% [markdown]
# ## Comparing families
#
# The log likelihood has one term a row, for approval and outcome together, so `az.compare` works
# as it does for any model. ArviZ may warn of a row that is too surprising to leave out cheaply.

# %%
models = {
    family.name: bo.OneSidedModel(world.data, **roles, family=family, priors=priors)
    for family in (bo.families.Poisson(), ZeroInflated())
}
fits = {name: m.fit(method="laplace", draws=DRAWS, random_seed=0) for name, m in models.items()}
az.compare({name: fit.idata for name, fit in fits.items()})

# %% [markdown]
# The black line is the data, and the blue ones are simulations.

# %%
for name, fit in fits.items():
    plots = az.plot_ppc_dist(fit.posterior_predictive(), var_names=["outcome"], kind="ecdf")
    plots.viz["plot"]["outcome"].item().set(
        title=name,
        xlabel="Visits, where seen",
        ylabel="Share with at most that many",
        yticks=[0, 0.5, 1],
    )

# %% [markdown]
# ## Sampling it ourselves
#
# `pymc_model` is a plain `pm.Model`. Sample it as you like, and hand the draws back.

# %%
model = models["ZeroInflated"]
with model.pymc_model:
    trace = pm.sample(DRAWS, tune=400, chains=2, target_accept=0.95, random_seed=0, quiet=True)
fit = bo.Fit.from_idata(model, trace)
az.summary(fit.idata, var_names=["selection", "never", "smooth_scale"], ci_prob=0.9)

# %% [markdown]
# The true γ is −0.2. Whoever sampled them, the draws pass through the influence function in the
# same way.

# %%
print(f"True mean: {world.true_value():.2f}")
fit.mean()
