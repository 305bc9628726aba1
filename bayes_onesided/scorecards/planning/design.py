"""Allocating a test's budget among bands, and forecasting what it will tell, on bare arrays."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from bayes_onesided._util.arrays import Floats
from bayes_onesided.influence.pseudo_outcomes import weight_of_cell

_MIN_LOANS = 5  # With fewer in a band, each loan would stand for too many rejects.
# The gain hardly turns on a band whose swapped share is under this fraction of the largest one.
_MIN_RELATIVE_SHARE = 0.05
_SMALLEST_TEST_LOANS = 50  # The curve of budgets starts here, or at a tenth of the full test.


@dataclass(frozen=True, eq=False)
class LotteryDesign:
    """What is known of the rejects among the coming applications.

    In an array of (2, band), the first row is for the rejects whom the policy and the baseline
    decide differently, and the second is for the others.

    Attributes
    ----------
    rejects
        The expected number of eligible rejects, (2, band).
    payoff_variance
        The variance σ² of one offer's payoff, (2, band).
    offer_cost
        The expected loss on one offer, (band,).
    covariance
        The covariance Σ of the policy's gain and then the flattened (2, band) mean payoffs, as it
        will be once the coming applications are in the book, but with no test.
    volume
        The number of coming applications.
    new_share
        Their share of the enlarged book.
    """

    rejects: Floats
    payoff_variance: Floats
    offer_cost: Floats
    covariance: Floats
    volume: float
    new_share: float

    @property
    def sizes(self) -> Floats:
        """The expected number of eligible rejects in each band."""
        return self.rejects.sum(axis=0)

    def cost(self, chances: Floats) -> float:
        """Return the expected loss on the test's offers, given each band's chance."""
        return float(chances @ (self.sizes * self.offer_cost))

    def variance(self, chances: Floats) -> float:
        """Return the preposterior variance of the gain, given each band's chance s.

        A conjugate normal update by the test's mean payoffs gives the model's variance. The test
        cell's own estimate has weight λ, and adds λ² of whatever variance it has beyond that:

            v_model = Σ_gg − Σ_gm (Σ_mm + diag(σ² / (s·rejects)))⁻¹ Σ_mg
            v_cell  = sum(rejects[0]·σ²[0] / s) / volume²,   over the tested bands
            v       = v_model + λ²·max(v_cell − v_model, 0)

        Here g is the gain and m the mean payoffs. λ is the cell's weight at its effective number of
        loans, times `new_share`.
        """
        root_precision = np.sqrt(chances * self.rejects / self.payoff_variance).ravel()
        gain_covariance = root_precision * self.covariance[0, 1:]
        data_covariance = root_precision[:, None] * self.covariance[
            1:, 1:
        ] * root_precision + np.eye(len(root_precision))
        model_variance = max(
            float(
                self.covariance[0, 0]
                - gain_covariance @ np.linalg.solve(data_covariance, gain_covariance)
            ),
            0.0,
        )
        if not (tested := chances * self.sizes > 0).any():
            return model_variance
        sizes, inverse_chances = self.sizes[tested], 1 / chances[tested]
        cell_variance = (
            float((self.rejects[0] * self.payoff_variance[0])[tested] @ inverse_chances)
            / self.volume**2
        )
        cell_weight = self.new_share * weight_of_cell(
            float(sizes.sum() ** 2 / (sizes @ inverse_chances))
        )
        return model_variance + cell_weight**2 * max(cell_variance - model_variance, 0.0)

    def spend(self, proportions: Floats, budget: float) -> Floats:
        """Return the largest chances in these proportions, capped at 1, that the budget allows."""
        if self.cost(test_everybody := (proportions > 0).astype(float)) <= budget:
            return test_everybody
        largest_scale = 2 / proportions[proportions > 0].min()
        scale = brentq(
            lambda x: self.cost(np.minimum(x * proportions, 1)) - budget,
            0,
            largest_scale,
            xtol=1e-300,
        )
        return np.minimum(scale * proportions, 1)

    def even(self, budget: float) -> Floats:
        """Return the allocation that gives every reject the same chance."""
        return self.spend((self.sizes > 0).astype(float), budget)

    def best(self, budget: float) -> Floats:
        """Return the most precise of Neyman's allocation, the even one and their midpoint.

        Minimising the variance freely would put every loan in the cheapest band, and trust the
        model for the others. Neyman's allocation measures each band that the decision turns on.
        """
        neyman, even = self.spend(self._neyman_proportions(budget), budget), self.even(budget)
        options = [neyman, *(neyman + step * (even - neyman) for step in (0.5, 1.0))]
        return min(options, key=self.variance)

    def budgets(self) -> Floats:
        """Return budgets from that of a small test to that of testing every reject who matters."""
        full_test = (self._neyman_proportions(np.inf) > 0).astype(float)
        return self.cost(full_test) * np.geomspace(
            min(_SMALLEST_TEST_LOANS / float(full_test @ self.sizes), 0.1), 1, 25
        )

    def _neyman_proportions(self, budget: float) -> Floats:
        """Return the bands' relative chances under Neyman's allocation with unequal costs.

            s ∝ √(f·σ² / offer_cost)

        Here f is the share of a band's rejects that the gain turns on (Neyman, 1934). Bands with a
        negligible f, and bands that would get too few loans, are left out.
        """
        swapped_share = self.rejects[0] / np.maximum(self.sizes, 1e-300)
        proportions = np.sqrt(swapped_share * self.payoff_variance[0] / self.offer_cost) * (
            swapped_share >= _MIN_RELATIVE_SHARE * swapped_share.max()
        )
        while np.count_nonzero(proportions) > 1:
            chances = self.spend(proportions, budget)
            loans = np.where((proportions > 0) & (chances < 1), chances * self.sizes, np.inf)
            if loans.min() >= _MIN_LOANS:
                break
            proportions[loans.argmin()] = 0.0
        return proportions


def value_of_information(gain: float, variance_now: float, variance_later: float) -> float:
    """Return the expected value of sample information, per applicant, for a normal gain.

        EVSI = s·(φ(z) − z·Φ(−z)),    s = √(variance_now − variance_later),    z = |gain| / s

    It is what choosing between the policy and the baseline later, and not now, is expected to earn
    (Raiffa and Schlaifer, 1961).
    """
    if variance_later >= variance_now:
        return 0.0
    shift_sd = np.sqrt(variance_now - variance_later)
    z = abs(gain) / shift_sd
    return float(shift_sd * (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)))
