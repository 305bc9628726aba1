"""A loan's outcome is known or not, as when an offer lapsed or a loan is too young to judge."""

from functools import partial

import numpy as np

from bayes_onesided._util.arrays import Floats, Stack, combine
from bayes_onesided.families.jets import Jet
from bayes_onesided.followup.protocol import Followed, FollowUp, Pending
from bayes_onesided.regression.links import CHANCE
from bayes_onesided.regression.newton import Peak
from bayes_onesided.regression.surface import Surface
from bayes_onesided.specification.likelihood import Rows, approval_logp
from bayes_onesided.specification.parameters import Prior
from bayes_onesided.specification.spec import Specification


class BookedAndMatured(FollowUp):
    """Each of the two steps is a logistic regression on the outcome's terms."""

    def describes(self, spec: Specification) -> bool:
        return spec.table.durations is None

    def fit(self, spec: Specification, prior: Prior) -> Followed:
        booking, take_up = step(rows := spec.rows, "booked", "offered", prior)
        maturing = step(rows, "seen", "booked", prior)[0]
        return Followed(rows, booking, maturing, take_up, Pending.none(len(rows)))


def step(rows: Rows, event: str, among: str, prior: Prior) -> tuple[Floats, Peak | None]:
    """Return the chance of an `event`, `among` those who came that far, and its regression."""
    if (getattr(rows, event) == getattr(rows, among)).all():
        return np.ones(len(rows)), None
    peak = Surface(partial(_terms, event, among), rows).peak(prior)
    return CHANCE.mean(combine(peak.point, rows.outcome_terms)), peak


def _terms(event: str, among: str, coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms = np.vstack(rows.outcome_terms)
    logp = approval_logp(getattr(rows, event), Jet(coef @ terms, {0: 1.0}))
    return logp * (rows.weight * getattr(rows, among)), [terms]
