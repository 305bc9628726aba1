"""Each row's pseudo-outcome ψ, in two parts: for past approvals and for past rejections."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided.influence import formulas
from bayes_onesided.influence.formulas import augmented_ipw
from bayes_onesided.nuisance.regressions import FittedRows

_LOANS_FOR_EQUAL_WEIGHT = 100  # With this many, a test cell's own estimate counts for half.


class ConditionalMeans(NamedTuple):
    """A target's mean given x: among the `approved`, M(−γ), M(−2γ), and among everybody.

    The last, the `trend`, is that of `nuisance.extrapolation`. It and the first are None if the
    book has no use for them.
    """

    approved: Any
    tilted: Floats
    doubly_tilted: Floats
    trend: Any

    def drawn_to_trend(self, share: Floats) -> "ConditionalMeans":
        """Move both tilted means a `share` of the way to the trend."""
        return self._replace(
            tilted=self.tilted + share * (self.trend - self.tilted),
            doubly_tilted=self.doubly_tilted + share * (self.trend - self.doubly_tilted),
        )


class PseudoOutcomes(NamedTuple):
    """ψ as arrays of (draw, row), or of (row,) where no draw differs. Lists run over the targets.

    The sum of `approved` estimates the total outcome of past approvals, and that of `rejected`
    the total that past rejections would have had. The two `loans` are the same for an outcome of
    1, and so count loans. `imbalance` is A·o − (1 − A) on judged rows.
    """

    approved_loans: Floats
    rejected_loans: Floats
    approved: list[Floats]
    rejected: list[Floats]
    imbalance: Floats


@dataclass(frozen=True)
class BookTraits:
    """What holds for the whole table, and so for any block of its rows.

    It has `size` rows. The flags say whether any row was `judged`, was `automatic`, was judged
    but is `extrapolated`, was seen in a test `cell`, or was approved and has an `unseen` outcome.
    """

    size: int
    judged: bool
    automatic: bool
    extrapolated: bool
    cell: bool
    unseen: bool

    @classmethod
    def of(cls, rows: FittedRows) -> "BookTraits":
        cell = rows.seen * (1 - rows.approved)
        return cls(
            size=len(rows),
            judged=bool(rows.judged.any()),
            automatic=not rows.judged.all(),
            extrapolated=bool(rows.trend_share.any()),
            cell=bool(cell.any()),
            unseen=bool((rows.seen < rows.approved).any()),
        )

    @property
    def needs_trend(self) -> bool:
        """Whether any row's mean comes from the regression that extrapolates."""
        return self.automatic or self.extrapolated


def weight_of_cell(loans: float) -> float:
    """Return λ = c/(c + 100), for a test cell whose effective number of seen loans is c."""
    return loans / (loans + _LOANS_FOR_EQUAL_WEIGHT)


def with_event(
    means: list[ConditionalMeans], targets: Floats, event: Floats | None
) -> tuple[list[ConditionalMeans], Any]:
    """Return the means and the targets, with one more for an event such as a loss.

    `event` is (3, row): whether it happened, and then the intercept and the slope of its log odds
    in the outcome's mean.
    """
    if event is None:
        return means, targets
    happened, intercept, slope = event
    chances: Any = (None if mean is None else expit(intercept + slope * mean) for mean in means[0])
    return [*means, ConditionalMeans(*chances)], [*targets, happened]


def pseudo_outcomes(
    book: BookTraits,
    rows: FittedRows,
    targets: Any,
    means: list[ConditionalMeans],
    odds: Floats,
    overlap: Floats,
    booking: Floats | None,
    *,
    weighted: bool = True,
    cell_weight: float = 0.0,
) -> PseudoOutcomes:
    """Return ψ for each target Y, by augmented inverse probability weighting.

    With M the tilted mean, o the `odds` of rejection, m the efficient imputation and κ the
    trimming factor in `inverse_weights`, a book with no rule, no cell and no unseen approval has

        approved = A·Y
        rejected = (1 − A)·M + κ·A·o·(Y − M) + κ·(A·o − (1 − A))·(M − m)

    At κ = 1 their sum is the ψ in Theorem 4.6's efficient influence function, and at κ = 0 it is
    the model's imputation. An approval whose outcome is not seen is imputed and weighted for in the
    same way. Where a rule decided, M is the trend, and it tends to that as a judged row's chance of
    approval falls to 0. An override has no weight. Wherever a test cell reached, with chance s, the
    rejected part is shrunk towards the cell's own unbiased estimate:

        rejected ← (1 − λ)·rejected + λ·(1 − A)·[M + seen·(Y − M)/s],    λ = `cell_weight`

    `targets` are (target, row), and the other arrays broadcast to (draw, row). With `booking`, the
    chance that an offer is taken up, only such offers count. Without `weighted` and with no
    `cell_weight`, no row stands for another, which gives the plug-in. Y is 0 where it is unseen.
    """
    rejected, seen_chance = 1 - rows.approved, rows.seen_chance if book.unseen else np.ones(1)
    seen = rows.seen if book.cell else rows.seen * rows.approved
    cell_chance = rows.cell_chance if book.cell else np.zeros(1)
    loans = rows.approved if booking is None else rows.approved * rows.booked
    unseen_chance = np.maximum((1.0 if booking is None else rows.booking) - seen_chance, 0.0)
    imbalance = formulas.imbalance(odds, rows.approval_weight, rows.judged_reject)
    # An unseen approval takes its mean odds back from the seen ones that stood for it, so that
    # each vintage balances on its own.
    if book.unseen:
        not_followed = rows.judged * rows.approved - rows.approval_weight
        imbalance = imbalance + not_followed * formulas.rejection_odds(rows.approval_logit)
    imbalance = imbalance * (1 - rows.override)
    weights = formulas.inverse_weights(
        odds, overlap, imbalance, seen_chance, unseen_chance, cell_chance, book.size
    )
    seen_judged = weighted * seen * rows.in_approval_regression
    seen_automatic = weighted * seen * (1 - rows.judged)
    if book.extrapolated:
        means = [mean.drawn_to_trend(rows.trend_share) for mean in means]
    unseen_loans, unseen_rejects = loans * (1 - seen), rejected * (1 - seen)
    take_up = 1.0 if booking is None else booking
    psi = PseudoOutcomes(loans, rejected * take_up, [], [], imbalance)
    for y, mean in zip(targets, means, strict=True):
        approved_part = rows.approved * y
        rejected_part = rejected * seen * y + augmented_ipw(
            unseen_rejects * rows.judged, seen_judged * weights.rejections, y, mean.tilted
        )
        if weighted:
            efficient = formulas.efficient_imputation(overlap, mean.tilted, mean.doubly_tilted)
            rejected_part += weights.control * (mean.tilted - efficient)
        if book.unseen:
            approved_part = approved_part + augmented_ipw(
                unseen_loans * rows.judged, seen_judged * weights.approvals, y, mean.approved
            )
        if book.automatic:
            rejected_part += unseen_rejects * (1 - rows.judged) * mean.trend
            if book.unseen:
                weight = seen_automatic * rows.approved * unseen_chance / seen_chance
                approved_part += augmented_ipw(
                    unseen_loans * (1 - rows.judged), weight, y, mean.trend
                )
        if cell_weight:
            imputed = mean.tilted
            if book.automatic:
                imputed = np.where(rows.judged, imputed, mean.trend)
            weight = rejected * seen / np.maximum(cell_chance, 1e-9)
            cell_estimate = augmented_ipw(rejected, weight, y, imputed)
            rejected_part += cell_weight * (cell_chance > 0) * (cell_estimate - rejected_part)
        psi.approved.append(approved_part)
        psi.rejected.append(rejected_part if booking is None else rejected_part * booking)
    return psi
