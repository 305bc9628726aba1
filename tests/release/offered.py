"""All that a program can rely on: signatures, and the labels inside results.

Run this file at a release to add that release's names to those in `offered.json`.
"""

import inspect
import json
import warnings
from pathlib import Path

import pandas as pd
import xarray as xr

import bayes_onesided as bo

RECORD = Path(__file__).with_name("offered.json")
MODULES = ("datasets", "families", "frequentist", "improve", "sensitivity")
MADE_BY_USERS = (
    *("OneSidedModel", "Priors", "Payoff", "Strategy", "LoanPayoff"),
    *("ImprovementModel", "Predictor"),
)
QUICKLY = {"method": "laplace", "draws": 50, "random_seed": 0, "progressbar": False}


def parameters(function):
    """Return each parameter's name, its position if it has one, and whether it may be left out."""
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
            yield p.name
            yield from [f"{p.name}@{position}"] * (p.kind is p.POSITIONAL_OR_KEYWORD)
            yield from [f"{p.name}?"] * (p.default is not p.empty)


def of_class(name, kind):
    members = [member for member in dir(kind) if not member.startswith("_")]
    yield name, members
    for member in members:
        if inspect.isroutine(method := getattr(kind, member)) and callable(method):
            yield f"{name}.{member}()", parameters(method)


def of_result(name, result):
    if isinstance(result, pd.DataFrame):
        yield name, [*result.columns, *(f"index {n}" for n in result.index.names if n)]
    elif isinstance(result, pd.Series):
        yield name, result.index
    elif isinstance(result, xr.DataTree):
        for group, node in result.children.items():
            yield f"{name}/{group}", [f"{k}[{','.join(v.dims)}]" for k, v in node.data_vars.items()]
    else:
        yield from of_class(type(result).__name__, type(result))
        if hasattr(result, "summary"):
            yield from of_result(f"{name}.summary", result.summary())
        if hasattr(result, "idata"):
            yield from of_result(f"{name}.idata", result.idata)


def names():
    for module in (bo, *(getattr(bo, name) for name in MODULES)):
        yield module.__name__, module.__all__
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield f"{full}()", parameters(value)
            elif inspect.isclass(value) and not issubclass(value, BaseException):
                yield from of_class(full, value)
                if name in MADE_BY_USERS or value in bo.families.BUILT_IN:
                    yield f"{full}()", parameters(value)


def results():
    world, studies = bo.datasets.simulate("binary", 1200, random_seed=0), bo.sensitivity
    table = world.data.eval("approved = approved & (a > -1.3)").eval("band = b > 0")
    model = bo.OneSidedModel(table, **world.roles)
    fit = model.fit(**QUICKLY)
    payoff = {1: 0.5, 0: -1}
    asked = {"policies": {"all": 1, "rule": lambda d: d["z"] > 0}, "payoff": payoff}
    yield "fit", fit
    yield "prior_predictive", model.prior_predictive(draws=10)
    yield "posterior_predictive", fit.posterior_predictive(draws=4)
    yield "predict", fit.predict(table[:3])
    yield "mean", fit.mean()
    yield "mean by", fit.mean(by="band")
    yield "evaluate", (values := fit.evaluate(**asked))
    yield "compare", values.compare("rule")
    yield "swap_set", values.swap_set("rule")
    yield "learn", (rule := fit.learn(payoff=payoff, draws=4))
    yield "learn.value", rule.value
    yield "learn.regret", rule.regret
    yield "feature_use", rule.feature_use()
    yield "cutoffs", (curve := fit.cutoffs("z", higher_is_better=True, payoff=payoff))
    yield "best", curve.best(max_bad_rate=0.9)
    yield "diagnose", (checks := fit.diagnose())
    yield "checks", checks["verdict"]
    yield "selection", (over_gamma := studies.selection(fit, grid=[0, 1, 2], **asked))
    yield "tipping_points", over_gamma.tipping_points()
    yield "priors", studies.priors(fit, {"at random": bo.Priors(selection=0)}, **asked)
    yield "power_scale", studies.power_scale(fit, **asked)
    yield "shadow_leak", studies.shadow_leak(fit, grid=[0, 0.1], **asked)
    yield "covariates", studies.covariates(fit, **asked)
    yield "frequentist", bo.frequentist.estimate(world.data, **world.roles, **asked)


def results_on_a_loan_book():
    book = bo.datasets.simulate_book(
        "zones", 1500, test_chance=0.1, take_up=0.8, young=0.2, random_seed=0
    )
    table = book.data.eval("band = bureau_score // 100")
    fit = bo.OneSidedModel(table, **book.roles).fit(**QUICKLY)
    rule, payoff = book.policies["new score"], {1: "profit_if_repaid", 0: "profit_if_default"}
    asked, scores = {"policies": {"new": rule}, "payoff": payoff}, ["new_score", "bureau_score"]
    yield "book", book
    yield "book.data", book.data
    yield "book.roles", pd.Series(book.roles)
    yield "book fit", fit
    yield "Fit.selection", (selection := fit.selection())
    yield "sources", selection.summary()["mean"]
    yield "book checks", fit.diagnose()["verdict"]
    yield "population", (ahead := fit.evaluate(**asked, population=table))
    yield "drift", ahead.drift()
    yield "evaluate by", (by_age := fit.evaluate(**asked, by="age_band"))
    yield "disparity", by_age.disparity("new", reference="30 to 49")
    yield "score_metrics", (metrics := fit.score_metrics(scores, higher_is_better=True))
    yield "score_metrics.compare", metrics.compare(*scores)
    yield "calibration", metrics.calibration()
    yield "plan_test", (plan := fit.plan_test(rule, payoff=payoff, bands="band", volume=5000))
    yield "plan_test.forecast", plan.forecast()
    yield "inferred_sample", fit.inferred_sample()
    yield "impute", fit.impute(1)[0]
    yield "benchmarks", bo.sensitivity.benchmarks(fit, covariates=["income"])


def results_on_a_trial():
    trial = bo.datasets.simulate_trial(400, random_seed=0)
    fit, arms = bo.OneSidedModel(trial.data, **trial.roles).fit(**QUICKLY), ("treated", "control")
    yield "trial", trial
    yield "trial.data", trial.data
    yield "trial.roles", pd.Series(trial.roles)
    yield "trial fit", fit
    yield "Fit.selection by", fit.selection()
    yield "mean.compare", fit.mean(by="arm").compare(*arms)
    yield "contrast", (grid := bo.sensitivity.selection(fit, contrast=arms, grid=[-1, 0, 1]))
    yield "contrast.tipping_points", grid.tipping_points()


def results_on_running_loans():
    book = bo.datasets.simulate_book(
        "zones", 1500, cutoffs=(560, 600), test_chance=0.1, horizon=12, random_seed=0
    )
    fit = bo.OneSidedModel(book.data, **book.roles).fit(**QUICKLY)
    strategy = bo.Strategy(
        approve=lambda d: d["bureau_score"] >= 690,
        refer=lambda d: d["bureau_score"] >= 600,
        refer_cost=25,
    )
    payoff = bo.LoanPayoff("amount", 0.18, 12, loss_given_default=0.8)
    yield "running book.data", book.data
    yield "running fit", fit
    yield "evaluate referrals", (values := fit.evaluate({"band": strategy}, payoff=payoff))
    yield "forecast", values.forecast(1000)
    yield "default_curve", fit.default_curve()
    yield "monitor", fit.monitor(book.data)


def offered():
    with warnings.catch_warnings(action="ignore"):
        made = [*results(), *results_on_a_loan_book(), *results_on_a_trial()]
        made += results_on_running_loans()
        found = [*names(), *(pair for named in made for pair in of_result(*named))]
    return {owner: sorted(map(str, items)) for owner, items in found}


if __name__ == "__main__":
    record = json.loads(RECORD.read_text())
    for owner, items in offered().items():
        record[owner] = sorted({*record.get(owner, ()), *items})
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(record.items()))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
