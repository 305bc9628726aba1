"""Each row's influence ψ on the two sides of the past decision, for a few draws at a time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence import formulas
from bayes_onesided.evidence.regressions import OpenRows

_HALF_SAY = 100  # loans in the test cell, at which its own estimate counts for half


class Means(NamedTuple):
    """A target's mean among the approved, tilted once and twice, and among automatic rows."""

    approved: Any
    once: Floats
    twice: Floats
    automatic: Any


class PseudoValues(NamedTuple):
    """Arrays of (draw, row), or of (row,) where no draw differs. Lists run over the targets.

    `kept` and `added` are ψ's parts for past approvals and past rejections, and the `loans`
    are what they would be for an outcome of 1. `gap` is A·o − (1 − A) on judged rows.
    """

    kept_loans: Floats
    added_loans: Floats
    kept: list[Floats]
    added: list[Floats]
    gap: Floats


@dataclass(frozen=True)
class BookTraits:
    """What holds for the whole table, and so for any block of its rows."""

    size: int
    judged: bool
    automatic: bool
    cell: bool
    unseen: bool

    @classmethod
    def of(cls, rows: OpenRows) -> "BookTraits":
        cell = rows.seen * (1 - rows.approved)
        return cls(
            size=len(rows),
            judged=bool(rows.judged.any()),
            automatic=not rows.judged.all(),
            cell=bool(cell.any()),
            unseen=bool((rows.seen < rows.approved).any()),
        )


def say_of_cell(loans: float) -> float:
    """Return λ = c/(c + 100), for a test cell whose effective number of seen loans is c."""
    return loans / (loans + _HALF_SAY)


def with_event(means: list[Means], rows: OpenRows, event: Floats | None) -> tuple[list[Means], Any]:
    """Return the means and the targets, with one more for an event such as a loss.

    `event` is (3, row): whether it happened, and its log odds as a line in the outcome's mean.
    """
    if event is None:
        return means, rows.targets
    chances = (None if mean is None else expit(event[1] + event[2] * mean) for mean in means[0])
    return [*means, Means(*chances)], [*rows.targets, event[0]]  # type: ignore[arg-type]


def influence(
    book: BookTraits,
    rows: OpenRows,
    targets: Any,
    means: list[Means],
    odds: Floats,
    share: Floats,
    booking: Floats | None,
    *,
    weighted: bool = True,
    say: float = 0.0,
) -> PseudoValues:
    """Return the scores. With `booking`, a drawn chance, only offers that are taken up count.

    With M the model's guess for a reject, and o a seen approval's odds of rejection, the rejects'
    part of a book with no test cell is

        ψ = (1 − A)·M + κ·A·o·(Y − M) + a term of mean zero

    Wherever a test cell reached, with chance s, it has a `say` of λ in its own estimate:

        ψ ← (1 − λ)·ψ + λ·[(1 − A)·M + cell·(Y − M)/s]

    Without `weighted`, seen rows stand in for nobody, and the means are trusted fully.
    """
    rejected, seeing = 1 - rows.approved, rows.seeing if book.unseen else np.ones(1)
    seen = rows.seen if book.cell else rows.seen * rows.approved
    cell = rows.reached if book.cell else np.zeros(1)
    loans = rows.approved if booking is None else rows.approved * rows.booked
    unseen = np.maximum((1.0 if booking is None else rows.booking) - seeing, 0.0)
    gap = formulas.gap(odds, rows.approval_weight, rows.turned_down)
    if book.unseen:  # Those still young stand for themselves, so each vintage's gap is zero too.
        gap = gap + (rows.judged * rows.approved - rows.approval_weight) * formulas.odds(rows.logit)
    stand = formulas.stand_in(odds, share, gap, seeing, unseen, cell, book.size)
    judged, ruled = weighted * seen * rows.judged, weighted * seen * (1 - rows.judged)
    factor = 1.0 if booking is None else booking
    scores = PseudoValues(loans, rejected * factor, [], [], gap)
    for y, (approved, once, twice, automatic) in zip(targets, means, strict=True):
        kept = rows.approved * y
        added = rejected * seen * y + rows.turned_down * (1 - seen) * once
        if weighted:
            added += judged * stand.rejections * (y - once) + stand.control * (once - twice)
        if book.unseen:
            young = loans * (1 - seen)
            kept = kept + young * rows.judged * approved + judged * stand.approvals * (y - approved)
        if book.automatic:
            added += rejected * (1 - rows.judged) * (1 - seen) * automatic
            if book.unseen:
                kept += young * (1 - rows.judged) * automatic
                kept += ruled * rows.approved * unseen / seeing * (y - automatic)
        if say:
            guess = np.where(rows.judged, once, automatic) if book.automatic else once
            own = rejected * (guess + seen / np.maximum(cell, 1e-9) * (y - guess))
            added += say * (cell > 0) * (own - added)
        scores.kept.append(kept)
        scores.added.append(added if booking is None else added * booking)
    return scores
