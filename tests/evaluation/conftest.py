import numpy as np
import pytest
from scipy.special import expit

import bayes_onesided as bo
from tests.families.cases import CASES


@pytest.fixture(scope="session")
def applicants():
    """Return a maker of applicants with every outcome `y`, whose `a` is centred on `shift`."""

    def make(rows, shift=0.0, seed=0):
        rng = np.random.default_rng(seed)
        table = CASES["bernoulli"].population(rows, seed)[["a", "z"]]
        table["a"] += shift
        table["y"] = 1 * (rng.random(rows) < expit(0.8 + 0.8 * table.a + 1.2 * table.z))
        table["approved"] = rng.random(rows) < expit(-0.3 + 0.7 * table.a + 1.2 * table.y)
        return table.assign(
            side=np.where(rng.random(rows) < expit(table.a), "north", "south"),
            band=np.digitize(table.a, [-1, 0, 1]),
            both=table.a + 1.5 * table.z,
        )

    return make


@pytest.fixture(scope="session")
def known(applicants):
    return applicants(4000)


@pytest.fixture(scope="session")
def lender(known):
    """The fit of `known`. Its shadow is sound, and an even earlier test cell backs it up."""
    cell = ~known.approved & (np.random.default_rng(1).random(len(known)) < 0.05)
    data = known.assign(y=known.y.where(known.approved | cell), cell=cell)
    model = bo.OneSidedModel(
        data,
        outcome="y",
        approved="approved",
        covariates=["a"],
        shadow=["z"],
        test_cell="cell",
        test_chance=0.05,
        boost=False,
    )
    return model.fit(method="laplace", draws=40, random_seed=1, progressbar=False)
