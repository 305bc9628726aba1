"""One question, answered under several settings."""

from typing import Any

from bayes_onesided.errors import DataError
from bayes_onesided.policies.evaluation import Question
from bayes_onesided.posterior import Posterior


def read_question(posterior: Posterior, policies: Any, payoff: Any) -> Question | None:
    """Read the user's policies and payoff. None stands for the mean outcome."""
    if policies is not None:
        return Question.ask(posterior.spec.table, policies, payoff)
    if payoff is not None:
        raise DataError("A payoff needs policies to value, such as policies={'everyone': 1}.")
    return None
