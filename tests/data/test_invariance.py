"""The answer does not depend on how a table is ordered, named, typed or spelled."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

NAMES = ["a b", "é/€", "class", "<i>", 0, 7, ("x", 1), 2.5, "(missing)", "row"]
FLAGS = ["bool", "boolean", "int8", "float16", "Float32", "Sparse[int]", "category", "object"]
NUMBERS = ["float32", "Float64", "double[pyarrow]", "object", "Sparse[float]"]
TEXT = ["object", "string", "category", "large_string[pyarrow]"]


def disguised(loans, rng):
    """Return the same applicants, their roles, and the new name of `tenure`."""

    def pick(options):
        return options[rng.integers(len(options))]

    def respelled(cells):
        ways = [str.upper, str.title, " {} ".format, lambda s: unicodedata.normalize("NFD", s)]
        return cells.map(lambda cell: pick(ways)(cell), na_action="ignore").astype(pick(TEXT))

    no, yes = pick([("no", "yes"), ("decline", "accept"), ("f", "t")])
    words = respelled(loans.approved.map({0: no, 1: yes}))
    table = loans.assign(
        income=loans.income.astype(pick(NUMBERS)),
        tenure=loans.tenure.astype(pick(NUMBERS)),
        home=respelled(loans.home.replace({"own": "propriété"})),
        approved=pick([words, loans.approved.astype(pick(FLAGS))]),
        repaid=respelled(loans.repaid.map({0: "défaut", 1: "payé"})),
    ).sample(frac=1, random_state=rng)
    table.index = pick([table.index, table.index // 2, table.index.map("id {}".format)])
    new = dict(zip(loans, (NAMES[i] for i in rng.permutation(len(NAMES))), strict=False))
    table.columns = pd.Index(list(new.values()), tupleize_cols=False)
    roles = {"outcome": new["repaid"], "approved": new["approved"], "event": "Payé"}
    roles |= {"covariates": [new["income"], new["home"]], "shadow": [new["tenure"]]}
    return table.iloc[:, rng.permutation(table.shape[1])], roles, new["tenure"]


def answer(fit, tenure):
    policies = {"everyone": 1, "rule": lambda d: d[tenure].astype(float) > 5.5}
    return fit.evaluate(policies, payoff={1: 0.5, 0: -1.0}).summary()


@pytest.fixture(scope="module")
def clean(loans, loan_roles, quick_fit):
    return answer(quick_fit(loans, 200, **loan_roles), "tenure")


@pytest.mark.parametrize("seed", range(12))
def test_the_same_applicants_give_the_same_answer(seed, loans, clean, quick_fit, tmp_path):
    table, roles, tenure = disguised(loans, np.random.default_rng(seed))
    fit = quick_fit(table, 200, **roles)
    actual = answer(fit, tenure)
    # With 200 draws, two means differ by about a tenth of the standard deviation.
    assert (abs(actual["mean"] - clean["mean"]) < 0.4 * clean["sd"]).all()
    np.testing.assert_allclose(actual["sd"], clean["sd"], rtol=0.3)
    fit.save(tmp_path / "fit.nc")
    loaded = bo.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(answer(loaded, tenure), actual)
