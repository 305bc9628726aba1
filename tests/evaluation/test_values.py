import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

PAYOFF = {1: 0.3, 0: -1.0}


def rule(d):
    return d["income"] > 38_000


def draws(fit, policies, name="value", **options):
    return fit.evaluate(policies, **{"payoff": PAYOFF} | options).idata.posterior[name]


@pytest.mark.parametrize("name", ["strong", "binary"])
def test_the_estimate_is_near_the_truth_and_the_usual_one_is_not(name, quick_fit):
    world = bo.datasets.simulate(name, 5000, random_seed=0)
    payoff = {0: 0, 1: 1} if name == "binary" else None
    fit, truth = quick_fit(world.data, **world.roles), world.true_value(world.policies["rule"])
    for estimator in ("debiased", "eif", "plugin"):
        row = fit.evaluate(world.policies, payoff=payoff, estimator=estimator).summary().loc["rule"]
        assert abs(row["mean"] - truth) < min(
            3 * row["sd"], abs(row["missing_at_random"] - truth) / 2
        )
    means = fit.mean().summary()
    truths = world.outcomes.groupby(~world.data.approved).mean()
    assert (abs(means["mean"] - [world.true_value(), *truths]) < 3 * means["sd"]).all()


@pytest.mark.parametrize("estimator", ["debiased", "eif", "plugin", "missing_at_random"])
def test_values_are_linear_in_the_policy_and_the_payoff(estimator, loan_fit, loans):
    p, q = np.random.default_rng(0).random((2, len(loans)))
    value = draws(
        loan_fit, {"p": p, "q": q, "mix": 0.3 * p + 0.7 * q, "none": 0}, estimator=estimator
    )
    # The spread that is added for rare events has mean zero, and scales, but does not add up.
    over = [] if estimator in ("eif", "plugin") else ["chain", "draw"]
    mixed = 0.3 * value[..., 1] + 0.7 * value[..., 2]
    np.testing.assert_allclose(value[..., 3].mean(over), mixed.mean(over), atol=1e-12)
    assert (value[..., 4] == 0).all()
    first, second, both = (
        draws(loan_fit, p, payoff=payoff, estimator=estimator)
        for payoff in ({1: "amount", 0: 0}, {1: 0, 0: q}, {1: 2 * loans.amount, 0: -q})
    )
    np.testing.assert_allclose(both.mean(over), (2 * first - second).mean(over))
    scaled = draws(loan_fit, p / 2, payoff={1: -4 * loans.amount, 0: 0}, estimator=estimator)
    np.testing.assert_allclose(scaled[..., 1], -2 * first[..., 1])


def test_a_numeric_payoff_is_a_line_in_the_outcome(quick_fit):
    world = bo.datasets.simulate("strong", 500, random_seed=0)
    fit = quick_fit(world.data, **world.roles)
    plain = fit.evaluate(world.policies).idata.posterior
    line = draws(fit, world.policies, payoff=bo.Payoff(slope=3, intercept=-2))
    np.testing.assert_allclose(line, 3 * plain.value - 2 * plain.approval_rate)
    np.testing.assert_allclose(plain.approved_outcome * plain.approval_rate, plain.value)


def test_every_kind_of_policy_gives_the_same_value(loans, loan_roles, quick_fit):
    chosen = rule(loans)
    fit = quick_fit(loans.assign(new=chosen.map({True: "Yes", False: "no "})), **loan_roles)
    kinds = [
        rule,
        "new",
        chosen.to_numpy(),
        chosen.tolist(),
        chosen[::-1],
        chosen.astype("Float64"),
    ]
    value = draws(fit, dict(enumerate(kinds)))[..., 1:]
    np.testing.assert_allclose(value - value[..., 0], 0, atol=1e-12)


def test_policies_that_look_at_approval(loan_fit, loans):
    policies = {
        "array": loans.approved,
        "function": lambda d: d["approved"] == 1,
        "add": lambda d: (d["approved"] == 1) | rule(d),
        "cut": lambda d: (d["approved"] == 1) & rule(d),
        "rule": rule,
    }
    value = draws(loan_fit, policies)
    past, array, function, add, cut, alone = value.transpose("policy", ...).to_numpy()
    np.testing.assert_allclose([array, function, add + cut - alone], [past] * 3, atol=1e-12)
    assert past.mean() == pytest.approx(loans.repaid.map(PAYOFF).sum() / 800, abs=past.std() / 3)


def test_a_policy_with_outside_knowledge_warns(loan_fit, loans):
    noise = np.random.default_rng(1)  # Seed 0 made the incomes, which the table holds.
    old_score = loans.approved + noise.normal(0, 0.4, len(loans))
    with pytest.warns(bo.ReliabilityWarning, match="'old score' may be biased"):
        loan_fit.evaluate({"old score": old_score > 0.5, "rule": rule}, payoff=PAYOFF)


def test_groups_match_policies_confined_to_them(loan_fit):
    by_home = loan_fit.evaluate({"rule": rule}, payoff=PAYOFF, by="home")
    confined = {"rule": lambda d: rule(d) & (d.home == "rent"), "all": lambda d: d.home == "rent"}
    apart = loan_fit.evaluate(confined, payoff=PAYOFF).idata.posterior
    np.testing.assert_allclose(
        by_home.idata.posterior.value.sel(policy="rule", group="rent"),
        apart.value[..., 1] / apart.approval_rate[..., 2],
    )
    assert by_home.summary().index.names == ["policy", "home"]
    assert list(by_home.compare("rule").index) == ["other", "own", "rent"]
    assert len(loan_fit.mean(by="home").summary()) == 9
    assert by_home.plot().get_legend().get_title().get_text() == "home"


def test_summary_compare_and_swap_set_agree(loan_fit, loans):
    values = loan_fit.evaluate({"rule": rule}, payoff=PAYOFF)
    gain = values.idata.posterior.gain.sel(policy="rule").to_numpy()
    compared, row = values.compare("rule", "status quo", prob=0.5), values.summary().loc["rule"]
    assert list(compared[["lower", "upper"]]) == pytest.approx(np.quantile(gain, [0.25, 0.75]))
    assert compared["expected_loss"] == pytest.approx(-gain[gain < 0].sum() / gain.size)
    assert compared["p_better"] == row["p_better"] == (gain > 0).mean()
    sets, counts = values.swap_set("rule"), pd.crosstab(loans.approved, rule(loans))
    assert list(sets["count"]) == list(counts.to_numpy()[::-1, ::-1].ravel())
    earned = sets["share"] * sets["payoff"]
    assert earned["swapped in"] - earned["swapped out"] == pytest.approx(row["gain"], abs=0.004)
    assert "value[rule]" in az.summary(values.idata, var_names="value").index
    assert "log_prior" not in values.idata


def test_units_of_columns_do_not_matter(quick_fit):
    world = bo.datasets.simulate("strong", 600, random_seed=0)
    d = world.data
    other = d.assign(a=1e6 * d.a + 3e7, z=1e-5 * d.z, y=250 * d.y + 1e4)
    plain, scaled = (quick_fit(table, **world.roles) for table in (d, other))
    np.testing.assert_allclose(
        scaled.mean().idata.posterior["mean"], 250 * plain.mean().idata.posterior["mean"] + 1e4
    )
    np.testing.assert_allclose(
        250 * scaled.idata.posterior.selection, plain.idata.posterior.selection, atol=1e-6
    )


def test_row_order_does_not_matter(loans, loan_roles, quick_fit):
    tables = loans, loans.sort_values(["approved", "income"])
    original, resorted = (quick_fit(table, 1000, **loan_roles).mean().summary() for table in tables)
    assert (abs(original["mean"] - resorted["mean"]) < 0.12 * original["sd"]).all()
    np.testing.assert_allclose(original["sd"], resorted["sd"], rtol=0.1)


def test_weights_undo_the_sampling_of_rejects(quick_fit):
    world = bo.datasets.simulate("binary", 12_000, random_seed=0)
    d = world.data.assign(weight=np.where(world.data.approved, 1, 4))
    sample = d[d.approved | (d.index % 4 == 0)]
    weighted = quick_fit(sample, **world.roles, weights="weight").mean().summary().loc["all"]
    plain = quick_fit(sample, **world.roles).mean().summary().loc["all"]
    assert abs(weighted["mean"] - world.true_value()) < 3 * weighted["sd"]
    assert abs(plain["mean"] - world.true_value()) > 5 * plain["sd"]


def test_copies_within_a_cluster_add_no_certainty(quick_fit):
    world = bo.datasets.simulate("strong", 800, random_seed=0)
    copies = pd.concat([world.data] * 4).reset_index(names="person")
    once = quick_fit(world.data, 400, **world.roles).mean().summary()["sd"]
    clustered = quick_fit(copies, 400, **world.roles, cluster="person").mean().summary()["sd"]
    np.testing.assert_allclose(clustered, once, rtol=0.2)


def test_several_shadows_sharpen_the_answer(quick_fit):
    world = bo.datasets.simulate("weak", 3000, selection=0.6, random_seed=0)
    d = world.data.assign(band=pd.cut(world.data.b, [-9, -0.7, 0, 0.7, 9], labels=list("pqrs")))
    roles = {**world.roles, "covariates": ["a"]}
    alone, with_band = (
        quick_fit(d, **roles | {"shadow": shadow}).idata.posterior.selection
        for shadow in (["z"], ["z", "band"])
    )
    assert abs(with_band.mean() - 0.6) < 3 * with_band.std() < 1.5 * alone.std()


def test_poor_overlap_is_flagged_with_bounds(quick_fit):
    world = bo.datasets.simulate("binary", 3000, random_seed=0)
    approved = world.data.approved & (world.data.a > -1)
    fit = quick_fit(world.data.assign(approved=approved), **world.roles)
    with pytest.warns(bo.ReliabilityWarning, match="Poor overlap.*'all'"):
        table = fit.evaluate({"all": 1, "safe": lambda d: d.a > 0}, payoff={0: 0, 1: 1}).summary()
    row = table.loc["all"]
    assert list(table["flag"]) == ["", "poor overlap", ""]
    assert row["worst_case"] < world.true_value() < row["best_case"]
    assert row["best_case"] - row["worst_case"] == pytest.approx(row["unsupported"])


def test_no_array_of_draws_by_rows_is_held(quick_fit, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    world = bo.datasets.simulate("strong", 10_000, random_seed=0)
    fit = quick_fit(world.data, 1000, **world.roles)
    quick_fit(world.data[:500], 4, **world.roles).evaluate(1)  # Loads the kernels.
    tracemalloc.start()
    fit.evaluate(world.policies)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 10_000 * 8 / 2


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (1.5, {}, r"in \[0, 1\]"),
        ("income", {}, "compare it with a cut-off"),
        ("incom", {}, "Did you mean 'income'"),
        (lambda d: d["incom"] > 0, {}, "Did you mean 'income'"),
        ("repaid", {}, "is the outcome"),
        (lambda d: d["repaid"] == 1, {}, "is the outcome"),
        (lambda d: d.repaid == 1, {}, "is the outcome"),
        (lambda d: None, {}, "Cannot use None"),
        (np.ones(5), {}, "length of policy"),
        (np.where(np.arange(800) == 9, np.nan, 1), {}, "missing in policy.*row 9"),
        (pd.Series(1, index=range(1, 801)), {}, "lacks 1 of"),
        ({"status quo": 1}, {}, "kept for past decisions"),
        (1, {"payoff": None}, "only you know"),
        (1, {"payoff": {1: 1}}, "do not match"),
        (1, {"payoff": {1: np.ones(3), 0: 0}}, "length of the payoff"),
        (1, {"payoff": {1: np.full(800, np.nan), 0: 0}}, "missing in the payoff"),
        (1, {"by": "income"}, "at most 200"),
        (1, {"by": "approved"}, "cannot be by="),
    ],
)
def test_bad_questions_are_refused(policy, options, message, loan_fit):
    with pytest.raises(bo.DataError, match=message):
        loan_fit.evaluate(policy, **{"payoff": PAYOFF} | options)
