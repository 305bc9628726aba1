"""Some offers were not taken up, or some loans are too young to judge."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from bayes_onesided._util.arrays import Floats, Stack, combine
from bayes_onesided.families.jets import Jet
from bayes_onesided.followup.protocol import Followed, FollowUp
from bayes_onesided.regression.links import CHANCE
from bayes_onesided.regression.newton import Peak
from bayes_onesided.regression.surface import Surface
from bayes_onesided.specification.likelihood import Rows, approval_logp
from bayes_onesided.specification.parameters import Prior


class BookedAndMatured(FollowUp):
    """Each of the two steps is a logistic regression on the outcome's terms."""

    def describes(self, rows: Rows) -> bool:
        return bool((rows.seen < rows.offered).any())

    def fit(self, rows: Rows, prior: Prior, executor: Executor | None) -> Followed:
        def step(event: str, among: str) -> tuple[Floats, Peak | None]:
            if (getattr(rows, event) == getattr(rows, among)).all():
                return np.ones(len(rows)), None
            peak = Surface(partial(_terms, event, among), rows, executor).peak(prior)
            return CHANCE.mean(combine(peak.point, rows.outcome_terms)), peak

        booking, take_up = step("booked", "offered")
        return Followed(booking, step("seen", "booked")[0], take_up)


def _terms(event: str, among: str, coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms = np.vstack(rows.outcome_terms)
    logp = approval_logp(getattr(rows, event), Jet(coef @ terms, {0: 1.0}))
    return logp * (rows.weight * getattr(rows, among)), [terms]
