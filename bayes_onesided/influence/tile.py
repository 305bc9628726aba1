"""The efficient influence function for a few draws on a block of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided.influence.kernels import odds_gap
from bayes_onesided.specification.likelihood import Applicants, Draws, Likelihood, Rows

_CELLS = 131_072


class Eta(NamedTuple):
    """The approval model's parameters, η = (b, γ), with draws on the first axis."""

    coef: Floats
    selection: Floats

    def take(self, draws: slice) -> "Eta":
        return Eta(self.coef[draws], self.selection[draws])


class Scores(NamedTuple):
    """`gap` is A·o − (1 − A). `hidden` is ψ − A·Y, one array for each target."""

    gap: Floats
    hidden: list[Floats]


def batches(draws: int, rows: int) -> list[slice]:
    """Cut draws into batches whose tiles are small, yet worth a thread's while."""
    return list(blocks(draws, max(4, _CELLS // rows)))


@dataclass(frozen=True, eq=False)
class Tile:
    """What stays as drawn. Methods that take an η say what follows it. Arrays are (draw, row)."""

    likelihood: Likelihood
    rows: Rows
    draws: Draws

    @cached_property
    def people(self) -> Applicants:
        return self.likelihood.at(self.draws, self.rows)

    @property
    def eta(self) -> Eta:
        """η as drawn."""
        return Eta(self.draws.coef[:, self.likelihood.approval_span], self.draws.selection)

    @cached_property
    def approval_probability(self) -> Floats:
        return expit(self._alpha - self._log_mgf)

    @cached_property
    def share(self) -> Floats:
        """E[o] / E[o + o²], given x and approval."""
        return expit(self._alpha + self._log_mgf - self.people.law.log_mgf(-2 * self._gamma))

    @cached_property
    def direction(self) -> Floats:
        """h, the function of x along which γ is learned."""
        tilt = -self._gamma
        return self.people.law.tilted_mean(tilt) - self.people.anchor.tilted_mean(tilt)

    def gap(self, eta: Eta) -> Floats:
        base = eta.coef @ self.rows.approval
        if self.draws.leak.any():
            base += self.draws.leak[:, None] * self.rows.leak
        alpha = self.people._replace(base=base).alpha(eta.selection[:, None])
        return odds_gap(alpha, eta.selection, self.rows.encoded[0], self.rows.approved)

    def pull(self, eta: Eta) -> Floats:
        """Return the derivative of logit φ in γ."""
        return self.rows.encoded[0] - self.people.anchor.tilted_mean(-eta.selection[:, None])

    def efficient_score(self, eta: Eta, weighted_share: Floats) -> Floats:
        """Return Σ W S(η), as (draw, parameter), given W·share."""
        terms = self.gap(eta)
        terms *= weighted_share
        return np.c_[terms @ self.rows.approval.T, np.einsum("dr,dr->d", terms, self.direction)]

    def imputed(self, eta: Eta) -> list[Floats]:
        """Return m, the best guess of each target for the influence function."""
        law, gamma = self.people.law, eta.selection[:, None]
        pairs = zip(law.tilted_outcomes(-gamma), law.tilted_outcomes(-2 * gamma), strict=True)
        return [twice + self.share * (once - twice) for once, twice in pairs]

    def scores(self, eta: Eta) -> Scores:
        gap = self.gap(eta)
        return Scores(gap, hidden_scores(gap, self.rows.targets, self.imputed(eta)))

    def plugin_scores(self) -> Scores:
        means = self.people.law.tilted_outcomes(-self._gamma)
        return Scores(self.gap(self.eta), [(1 - self.rows.approved) * mean for mean in means])

    @property
    def _gamma(self) -> Floats:
        return self.draws.selection[:, None]

    @cached_property
    def _alpha(self) -> Floats:
        return self.people.alpha(self._gamma)

    @cached_property
    def _log_mgf(self) -> Floats:
        return self.people.law.log_mgf(-self._gamma)


def hidden_scores(gap: Floats, targets: Floats, imputed: list[Floats]) -> list[Floats]:
    """Return ψ − A·Y = (1 − A)·m + A·o·(Y − m), where `targets` are 0 for the rejected."""
    return [gap * (target - m) for target, m in zip(targets, imputed, strict=True)]


def weighted_products(left: Floats, weight: Floats, right: Floats) -> Floats:
    """Return Σ weight·left·rightᵀ over rows, without a copy of either whole matrix."""
    parts = ((left[:, b] * weight[b]) @ right[:, b].T for b in blocks(len(weight)))
    return sum(parts, np.zeros((len(left), len(right))))
