from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from tests.families.cases import CASES

matplotlib.use("Agg")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public tables are absent")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def quick_fit():
    def fit(data, draws=100, seed=1, **roles):
        model = bo.OneSidedModel(data, **roles)
        return model.fit(method="laplace", draws=draws, random_seed=seed, progressbar=False)

    return fit


@pytest.fixture(scope="session")
def loans():
    """A small clean table of applications."""
    rng, n = np.random.default_rng(0), 800
    income, tenure = rng.normal(size=(2, n))
    home = rng.choice(["own", "rent", "other"], n, p=[0.5, 0.3, 0.2])
    repaid = rng.random(n) < expit(0.8 + 0.6 * income + 1.2 * tenure + 0.5 * (home == "own"))
    approved = rng.random(n) < expit(-0.2 + 0.5 * income + 1.2 * repaid)
    return pd.DataFrame(
        {
            "income": 40_000 + 9_000 * income,
            "home": home,
            "tenure": 6 + tenure,
            "amount": rng.integers(1, 20, n) * 500,
            "approved": approved.astype(int),
            "repaid": np.where(approved, repaid, np.nan),
        }
    )


@pytest.fixture(scope="session")
def loan_roles():
    return {
        "outcome": "repaid",
        "approved": "approved",
        "covariates": ["income", "home"],
        "shadow": ["tenure"],
    }


@pytest.fixture(scope="session")
def loan_fit(loans, loan_roles, quick_fit):
    return quick_fit(loans, **loan_roles)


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
