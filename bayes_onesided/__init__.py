"""Credible intervals for approval policies when outcomes are seen only for the approved."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayes_onesided.errors import DataError, ReliabilityWarning

if TYPE_CHECKING:
    from bayes_onesided import datasets, families, frequentist, improve, sensitivity
    from bayes_onesided.data.loan_dates import follow_up
    from bayes_onesided.fit import Fit, load
    from bayes_onesided.learning.learned import LearnedPolicy
    from bayes_onesided.loans.payoff import LoanPayoff
    from bayes_onesided.model import OneSidedModel
    from bayes_onesided.questions.payoffs import Payoff
    from bayes_onesided.questions.policies import Strategy
    from bayes_onesided.questions.rule import Rule
    from bayes_onesided.results.policy_values import PolicyValues
    from bayes_onesided.scorecards.out_of_fold import out_of_fold
    from bayes_onesided.specification.priors import Priors

__version__ = "0.4.0"

__all__ = [
    "DataError",
    "Fit",
    "LearnedPolicy",
    "LoanPayoff",
    "OneSidedModel",
    "Payoff",
    "PolicyValues",
    "Priors",
    "ReliabilityWarning",
    "Rule",
    "Strategy",
    "datasets",
    "families",
    "follow_up",
    "frequentist",
    "improve",
    "load",
    "out_of_fold",
    "sensitivity",
]

# Names load on first use, so that importing the package is quick. The rest are subpackages.
_HOMES = {
    "Fit": "fit",
    "LearnedPolicy": "learning.learned",
    "LoanPayoff": "loans.payoff",
    "OneSidedModel": "model",
    "Payoff": "questions.payoffs",
    "PolicyValues": "results.policy_values",
    "Priors": "specification.priors",
    "Rule": "questions.rule",
    "Strategy": "questions.policies",
    "follow_up": "data.loan_dates",
    "load": "fit",
    "out_of_fold": "scorecards.out_of_fold",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
