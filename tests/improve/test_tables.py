"""Tables as users have them: the same answer, or a refusal that says what to do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.errors import DataError
from bayes_onesided.improve import GreyBox, ObservationProxies, WhiteBox, proxy_effect
from tests.improve.helpers import actions, fitted, mean, model, readings

STEPS = pomdp("clinic").sample(600, random_seed=1)


def spelled(values, *spellings):
    return [spellings[value][i % len(spellings[value])] for i, value in enumerate(values)]


def with_cell(name, value):
    return STEPS.assign(**{name: STEPS[name].astype(object).mask(STEPS.index == 4, value)})


MESSY = {
    "shuffled": lambda d: d.sample(frac=1, random_state=1),
    "repeated index": lambda d: d.set_axis(["a"] * len(d)),
    "nullable": lambda d: d.convert_dtypes(),
    "categories": lambda d: d.astype(dict.fromkeys(["action", "reading", "episode"], "category")),
    "yes and no": lambda d: d.assign(action=spelled(d["action"], ["no", " No"], ["YES", "y "])),
    "words": lambda d: d.assign(reading=spelled(d["reading"], ["Calm", "calm "], ["fever"])),
    "booleans": lambda d: d.astype({"action": bool, "reward": bool}),
    "text ids": lambda d: d.assign(
        episode=[f"p{e}" + " " * (i % 2) for i, e in enumerate(d["episode"])]
    ),
    "counted from 1": lambda d: d.assign(time=d["time"] + 1.0),
    "polars": lambda d: pytest.importorskip("polars").DataFrame(d.to_dict("list")),
}


@pytest.mark.parametrize("mess", MESSY)
def test_a_messy_table_gives_the_same_draws(mess):
    assert_array_equal(mean(fitted(MESSY[mess](STEPS))), mean(fitted(STEPS)))


@pytest.mark.parametrize(
    "convert",
    [
        lambda column: column,
        lambda column: column.sort_index().rename(None),
        lambda column: column.to_numpy(),
        lambda column: pytest.importorskip("polars").Series(column.to_numpy()),
    ],
)
def test_a_series_or_an_array_stands_for_a_name(convert):
    steps = STEPS.assign(count=1 + STEPS["episode"] % 3).sample(frac=1, random_state=2)
    roles = {name: convert(steps[name]) for name in ("action", "reward", "episode", "time")}
    roles |= {"weights": convert(steps["count"]), "observed": convert(steps["reading"])}
    decoys = steps[["reward", "action"]] * 0
    for setting, name in ((GreyBox, "propensity"), (WhiteBox, "incumbent_view")):
        from_arrays = fitted(decoys, setting(convert(steps[name])), **roles)
        assert_array_equal(mean(from_arrays), mean(fitted(steps, setting(name))))
    assert decoys.shape[1] == 2 and not decoys.to_numpy().any()


def test_an_array_of_names_is_still_a_list_of_names():
    from_arrays = fitted(
        STEPS, WhiteBox(np.array(["incumbent_view"])), observed=pd.Index(["reading"])
    )
    assert_array_equal(mean(from_arrays), mean(fitted(STEPS, WhiteBox("incumbent_view"))))


def test_weights_equal_repeats_and_the_table_is_left_alone():
    steps = pomdp("clinic", continuous=True).sample(600, random_seed=2)
    before = steps.copy()
    repeated = pd.concat([steps, steps.assign(episode=steps["episode"] + 600)])
    assert_array_equal(mean(fitted(steps.assign(count=2))), mean(fitted(repeated)))
    fitted(steps).improve().recommend(steps)
    pd.testing.assert_frame_equal(steps, before)


@pytest.mark.parametrize("name", ["a/b <c>", 7, "observation", "draw"])
def test_odd_column_names(name):
    fit = fitted(STEPS.rename(columns={"reading": name}), observed=[name])
    assert_array_equal(mean(fit), mean(fitted(STEPS)))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (with_cell("propensity", 0), {}, r"'propensity'.*outside \(0, 1\].*row 4"),
        (with_cell("propensity", 40), {}, r"outside \(0, 1\].*percentage"),
        (with_cell("propensity", None), {}, "'propensity'.*empty.*row 4"),
        (with_cell("reward", None), {}, "'reward'.*empty.*row 4"),
        (with_cell("reading", None), {}, "'reading' is empty.*row 4"),
        (with_cell("action", None), {}, "'action' is empty.*row 4"),
        (with_cell("episode", None), {}, "'episode'.*empty.*row 4"),
        (with_cell("time", 0), {}, "'time' repeats a step.*row 4"),
        (with_cell("time", 1.5), {}, "whole numbers.*row 4"),
        (with_cell("time", -999), {}, "has -999 at row 4, but most episodes"),
        (with_cell("time", 999), {}, "at row 4, which has step 999"),
        (STEPS, {"reward": STEPS["reward"].drop(4)}, "reward= lacks .* first row 4"),
        (STEPS, {"weights": np.ones(5)}, r"weights= .*\(5,\).* 1,800 rows"),
        (STEPS, {"action": ["action", "time"]}, "action= .* one column's name"),
        (STEPS.drop(4), {}, "misses step 1 of episode 1 at row 5"),
        (STEPS.drop(3), {}, "misses step 0 of episode 1"),
        (STEPS.reindex(range(len(STEPS) + 1)), {}, "empty.*row 1800"),
        (STEPS.assign(episode=0, time=STEPS.index), {}, "limit of 500 steps"),
        (STEPS.assign(action=1), {}, "never logged"),
        (STEPS.assign(action=pd.Categorical(STEPS["action"], [0, 1, 2])), {}, "lists 2.*never"),
        (STEPS.assign(action=STEPS.index / 7), {}, "must be discrete"),
        (STEPS.assign(reading=[f"id{i}" for i in STEPS.index]), {}, "if it is an id"),
        (STEPS.assign(reading=STEPS.index), {"features": "table"}, "needs discrete columns"),
        (STEPS.assign(count=0.5), {}, "must count repeats"),
        (STEPS.assign(count=STEPS["time"] + 1), {}, "varies within an episode"),
        (STEPS.iloc[:0], {}, "no rows"),
        (STEPS, {"time": None}, "Name both"),
        (STEPS, {"observed": "Readings"}, "Did you mean 'reading'"),
        (STEPS, {"observed": "reward"}, "nobody saw it"),
        (STEPS[STEPS["time"] < 1], {"setting": readings()}, "too short.*takes 2 steps"),
        (STEPS[STEPS["time"] < 2], {"setting": actions()}, "too short.*takes 3 steps"),
        (STEPS, {"setting": readings(n_states=3)}, "2 levels, too few to tell 3"),
        (STEPS, {"setting": readings(), "observed": []}, "Add it to `observed`"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(DataError, match=message):
        model(table, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WhiteBox([]), "at least one column"),
        (lambda: WhiteBox("a", method="odds"), "'regression', 'ratio'"),
        (lambda: GreyBox(["a", "b"]), "one column"),
        (lambda: ObservationProxies("a", n_states=1), "at least 2"),
        (lambda: readings("2sls"), "'game'"),
        (lambda: model(STEPS, features="cubic"), "scikit-learn transformer"),
        (lambda: fitted(STEPS, draws=0), "at least 20"),
        (lambda: fitted(STEPS, draws=10**9), "fewer draws"),
        (lambda: fitted(STEPS).improve(probability=95), "below 1"),
        (lambda: fitted(STEPS).improve(method="run"), "'walk' or 'bound'"),
        (lambda: fitted(STEPS).improve(reward_range=(0, 0.5)), "earns from 0 to 1"),
        (lambda: fitted(STEPS).predict(STEPS.assign(time=3)), "never reached"),
        (lambda: fitted(STEPS).predict(with_cell("reading", 2)), "never had, first 2 at row 4"),
        (lambda: fitted(STEPS).plot(time=9), "from 0 to 2"),
        (
            lambda: proxy_effect(STEPS, outcome="reward", action="action", z="time", w="time"),
            "named twice",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_continuous_log_has_no_pymc_model():
    steps = STEPS.assign(reading=np.arange(len(STEPS)))
    assert not hasattr(model(steps), "pymc_model")
