"""Intervals hold the truth with γ free, which takes both the bootstrap and the debiasing."""

import numpy as np
import pytest

import bayes_onesided as bo
from case_studies.studies.coverage import draw

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def errors(name, rows, runs, estimator="debiased"):
    """Return the error of a policy's value in each run, in posterior standard deviations."""
    found = []
    for rng in np.random.default_rng(0).spawn(runs):
        world, policy, truth = draw(name, rows, rng)
        formulas = {"outcome_formula": "a + b + z", "approval_formula": "a + b"}
        model = bo.OneSidedModel(world.data, **world.roles, **formulas)
        fit = model.fit(method="laplace", draws=50, random_seed=rng, progressbar=False)
        row = fit.evaluate(policy, estimator=estimator).summary().loc["policy"]
        found.append((row["mean"] - truth) / row["sd"])
    return np.abs(found)


def test_intervals_cover_when_most_of_the_doubt_is_about_who_applies():
    """Without the bootstrap they cover about 60%. A sound estimator fails this once in 200."""
    found = errors("strong", 1000, 60)
    assert (found < 1.645).mean() >= 0.78
    assert 0.7 < np.sqrt(np.mean(found**2)) < 1.3


def test_intervals_cover_when_the_outcome_distribution_is_wrong():
    debiased, trusting = (errors("hetero", 15_000, 8, name) for name in ("debiased", "plugin"))
    assert np.sqrt(np.mean(debiased**2)) < 1.7 < np.sqrt(np.mean(trusting**2))
