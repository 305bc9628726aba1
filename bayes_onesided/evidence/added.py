"""Evidence on γ that the user added to the PyMC model, kept as a curve."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.source import Source
from bayes_onesided.specification.spec import Specification


@dataclass(frozen=True, eq=False, kw_only=True)
class AddedEvidence(Source):
    """The `log_likelihood` of the user's terms, on a `grid` of γ."""

    name = "added evidence"

    grid: Floats
    log_likelihood: Floats

    def description(self, spec: Specification) -> tuple[str, str]:
        return "The analyst's own evidence", "It was added to the model, from outside the table."

    def if_sound(self, selection: Floats, t: Floats, slope: Floats) -> Floats:
        curve = PchipInterpolator(self.grid, self.log_likelihood)
        return np.asarray(self.tempering * curve(np.clip(selection, *self.grid[[0, -1]])))
