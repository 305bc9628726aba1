"""Nothing public may be missing from the suite's lists."""

import ast
import inspect
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import pytest

import bayes_onesided as bo
from bayes_onesided._util.display import Displayed
from case_studies.studies.unkind_books import BOOKS
from tests.contract.calls import case

# Options that mean the same in every call, and where that is tested.
EVERYWHERE = {
    "prob": "Every summary takes its quantiles in one place.",
    "executor": "tests/test_layout.py and tests/_util",
    "progressbar": "It changes no figure.",
    "random_seed": "Every call here is repeated on a twin.",
}
# Calls, or options of them, that have no place here, each with its reason.
EXEMPT = {
    "plot": "It gives a picture of figures that are in a summary.",
    "plot_check": "The same.",
    "rules": "It gives words.",
    "to_json": "tests/learning/tree holds the JSON to the same decisions.",
    "from_json": "The same.",
    "from_idata": "It needs a sampler, which is too slow here. tests/inference has it.",
    "load.families": "It only supplies code that a file cannot hold.",
    "load.boost": "The same.",
    "fit.chains": "It only lays out the draws.",
    "fit.draws": "Every book states it.",
    "fit.method": "The books take the fast path, and tests/inference holds NUTS to it.",
    "learn.learner": "tests/learning/test_learners.py crosses the learners with weights.",
    "estimate.regressor": "tests/frequentist crosses the regressors with weights.",
    "method": "A study's method only chooses how it refits.",
}
REFUSED_PAIRS = {
    ("matured", "duration"): "Each says in its own way whose outcome is known.",
    ("matured", "horizon"): "A horizon belongs to durations.",
    ("matured", "bad"): "So does the model's bad=.",
}


def options_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY or p.default is not p.empty]


def public_calls():
    kinds = [Displayed]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if kind.__module__.split(".")[1] not in ("improve", "datasets"):
            for name in (name for name in vars(kind) if not name.startswith("_")):
                if inspect.isroutine(member := getattr(kind, name)) and callable(member):
                    yield name, member
    for module in (bo, bo.sensitivity, bo.frequentist):
        functions = {name: getattr(module, name) for name in module.__all__}
        yield from ((name, f) for name, f in functions.items() if inspect.isfunction(f))
    yield from ((kind.__name__, kind) for kind in (bo.Strategy, bo.Rule, bo.LoanPayoff))


def calls_in_the_suite():
    """Return the keywords with which each name is called in this folder."""
    made = defaultdict(set, fit=set())
    for path in Path(__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                made[node.func.attr] |= {keyword.arg for keyword in node.keywords}
                made[node.func.attr] |= set(range(len(node.args)))
    return made


def test_every_public_call_and_option_has_a_place():
    made, missing = calls_in_the_suite(), []
    for name, function in public_calls():
        if name in EXEMPT:
            continue
        positions = [p for p in inspect.signature(function).parameters if p != "self"]
        missing += [name] * (name not in made)
        missing += [
            f"{name}({option}=)"
            for option in options_of(function)
            if not {option, positions.index(option)} & made.get(name, set())
            and not {option, f"{name}.{option}"} & {*EVERYWHERE, *EXEMPT}
        ]
    assert missing == []


def test_every_pair_of_the_model_s_options_is_in_a_book_or_is_refused():
    held = {frozenset(pair) for book in BOOKS.values() for pair in combinations(book.roles, 2)}
    pairs = set(map(frozenset, combinations(options_of(bo.OneSidedModel), 2)))
    assert pairs - held == set(map(frozenset, REFUSED_PAIRS))


@pytest.mark.parametrize("pair", REFUSED_PAIRS)
def test_a_pair_that_cannot_work_is_refused_by_name(pair):
    every = BOOKS["running, all options"].roles | BOOKS["three levels, all options"].roles
    roles = BOOKS["labels, matured"].roles | {option: every[option] for option in pair}
    with pytest.raises(bo.DataError, match=pair[1]):
        bo.OneSidedModel(case("running, all options").table, **roles)
