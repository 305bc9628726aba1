"""How loans come to show their outcomes: by maturing, or by running until they end.

A specification comes in. Out goes a `FollowUp`, with a `LoanOutcomes` for the rows. Those two
interfaces are all that the engine sees, so nothing in it knows of hazards. Read `interface.py`
first, then `matured.py` for the plain case and `running.py` for loans that still run.
"""

from bayes_onesided.followup.fitting import CAUSES
from bayes_onesided.followup.interface import FollowedRows
from bayes_onesided.followup.matured import follow_matured
from bayes_onesided.followup.running import follow_running
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.spec import Specification

# What any follow-up may add to the PyMC model.
FOLLOW_UP_COEFFICIENTS = tuple(f"{name}_coef" for name in CAUSES)


def follow_loans(spec: Specification, prior: CoefficientPrior) -> FollowedRows:
    """Fit the follow-up that suits the book. `prior` is for a regression on the outcome's terms."""
    return (follow_matured if spec.table.durations is None else follow_running)(spec, prior)
