"""Files that the second release wrote must open whole, and mean what they meant to it."""

import json
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.data.roles import Roles
from bayes_onesided.specification import boosting
from bayes_onesided.storage import format2
from tests.storage.format2.write import DRAWS, answers

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

FILES = Path(__file__).parent / "format2"
RECORDED = json.loads((FILES / "said.json").read_text())

# Four standard errors of a difference between two runs of two chains, in posterior SDs.
MEANS_DIFFER, LOG_SDS_DIFFER = 4 * np.sqrt(2 / (2 * DRAWS)), 4 * np.sqrt(1 / (2 * DRAWS))


@pytest.fixture(params=[False, True], ids=["as written", "saved again"])
def opened(request, name, tmp_path):
    fit = bo.load(FILES / f"{name}.nc")
    if request.param:
        fit.save(tmp_path / "again.nc")
        fit = bo.load(tmp_path / "again.nc")
    return fit


@pytest.mark.parametrize("name", RECORDED)
def test_a_fit_has_its_draws_its_options_and_its_columns(name, opened):
    recorded, spec = RECORDED[name], opened._posterior.spec
    means = {key: draws.mean().item() for key, draws in opened.idata["stored_posterior"].items()}
    assert means == pytest.approx(recorded["posterior"], rel=1e-12)
    roles = {role: getattr(spec.table.roles, role) for role in recorded["options"]["roles"]}
    assert recorded["options"] == {
        "roles": json.loads(json.dumps(roles)),
        "identify": spec.identify,
        "wording": spec.wording,
        "family": spec.family.name,
        "boost": spec.learned.boost.setting,
        "method": opened._posterior.run.method,
    }
    assert repr(opened.priors).startswith(recorded["priors"].removesuffix(")"))
    assert len(spec.table) == recorded["applicants"]
    assert list(spec.learned.names) == recorded["learned"]
    features = spec.features(pd.DataFrame(recorded["rows"]))
    for matrix, then in recorded["columns"].items():
        np.testing.assert_allclose(getattr(features, matrix).ravel(), np.ravel(then), atol=1e-6)


@pytest.mark.parametrize("name", RECORDED)
def test_a_fit_answers_as_it_did_within_monte_carlo_error(name):
    recorded = RECORDED[name]
    for question, now in answers(
        bo.load(FILES / f"{name}.nc"), pd.DataFrame(recorded["rows"])
    ).items():
        then = pd.DataFrame(recorded["answers"][question])
        now = now.loc[then.index, then.columns]
        assert ((now["mean"] - then["mean"]).abs() <= MEANS_DIFFER * then["sd"]).all(), question
        if question != "predictions":  # Their spread now takes in the correction of the model.
            assert (np.log(now["sd"] / then["sd"]).abs() <= LOG_SDS_DIFFER).all(), question


def test_a_policy_decides_as_it_did():
    recorded = RECORDED["zones"]["policy"]
    policy = bo.LearnedPolicy.from_json((FILES / "zones-policy.json").read_text())
    for rule in (policy, bo.LearnedPolicy.from_json(policy.to_json())):
        assert rule(pd.DataFrame(recorded["rows"])).tolist() == recorded["decisions"]


def test_a_role_that_is_newer_than_the_file_keeps_its_default(monkeypatch):
    @dataclass(frozen=True)
    class LaterRoles(Roles):
        branch: Hashable | None = None

    monkeypatch.setattr(format2, "Roles", LaterRoles)
    roles = bo.load(FILES / "zones.nc")._posterior.spec.table.roles
    assert (roles.branch, roles.test_cell) == (None, "test_cell")


@pytest.mark.parametrize("name", ["learned", "step"])
def test_trees_that_grow_differently_are_warned_of(name, monkeypatch):
    def tree_warnings():
        with warnings.catch_warnings(record=True, action="always") as caught:
            bo.load(FILES / f"{name}.nc").predict(pd.DataFrame(RECORDED[name]["rows"]))
        return [warning for warning in caught if "scikit-learn" in str(warning.message)]

    assert not tree_warnings()
    monkeypatch.setitem(
        boosting._TREE_SETTINGS, "max_bins", 200
    )  # Releases differ in how they bin.
    assert len(tree_warnings()) == 1
