"""Every offer became a loan whose outcome is known."""

from concurrent.futures import Executor

import numpy as np

from bayes_onesided.followup.protocol import Followed, FollowUp
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.parameters import Prior


class Complete(FollowUp):
    def describes(self, rows: Rows) -> bool:
        return bool((rows.seen == rows.offered).all())

    def fit(self, rows: Rows, prior: Prior, executor: Executor | None) -> Followed:
        return Followed(ones := np.ones(len(rows)), ones, None)
