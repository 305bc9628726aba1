"""Each row's influence ψ on the two sides of the past decision, for a few draws at a time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence import formulas
from bayes_onesided.evidence.regressions import OpenRows

_HALF_TRUSTED = 200  # test-cell loans among automatic rejects, at which they get half their say


class Means(NamedTuple):
    """A target's mean among the approved, tilted once and twice, and among automatic rows."""

    approved: Any
    once: Floats
    twice: Floats
    automatic: Any


class Scores(NamedTuple):
    """Arrays of (draw, row), or of (row,) where no draw differs. Lists run over the targets.

    `kept` and `added` are ψ's parts for past approvals and past rejections, and the `loans`
    are what they would be for an outcome of 1. `steady` belongs to `added`, but takes no
    bootstrap weight. `gap` is A·o − (1 − A) on judged rows.
    """

    kept_loans: Floats
    added_loans: Floats
    kept: list[Floats]
    added: list[Floats]
    steady: list[Floats]
    gap: Floats


@dataclass(frozen=True)
class Book:
    """What holds for the whole table, and so for any block of its rows."""

    size: int
    judged: bool
    automatic: bool
    cell: bool
    unseen: bool
    lean: float  # λ, the say of test-cell loans among automatic rejects

    @classmethod
    def of(cls, rows: OpenRows) -> "Book":
        cell = rows.seen * (1 - rows.approved)
        tested = float(cell @ ((1 - rows.judged) * rows.passed))
        return cls(
            size=len(rows),
            judged=bool(rows.judged.any()),
            automatic=not rows.judged.all(),
            cell=bool(cell.any()),
            unseen=bool((rows.seen < rows.approved).any()),
            lean=tested / (tested + _HALF_TRUSTED),
        )


def with_event(means: list[Means], rows: OpenRows, event: Floats | None) -> tuple[list[Means], Any]:
    """Return the means and the targets, with one more for an event such as a loss.

    `event` is (3, row): whether it happened, and its log odds as a line in the outcome's mean.
    """
    if event is None:
        return means, rows.targets
    chances = (None if mean is None else expit(event[1] + event[2] * mean) for mean in means[0])
    return [*means, Means(*chances)], [*rows.targets, event[0]]  # type: ignore[arg-type]


def influence(
    book: Book,
    rows: OpenRows,
    targets: Any,
    means: list[Means],
    odds: Floats,
    share: Floats,
    booking: Floats | None,
    *,
    weighted: bool = True,
) -> Scores:
    """Return the scores. With `booking`, a drawn chance, only offers that are taken up count.

    Without `weighted`, seen rows stand in for nobody, and the means are trusted fully.
    """
    rejected, seeing = 1 - rows.approved, rows.seeing if book.unseen else np.ones(1)
    seen = rows.seen if book.cell else rows.seen * rows.approved
    cell = rows.chance * seeing if book.cell else np.zeros(1)
    loans = rows.approved if booking is None else rows.approved * rows.booked
    unseen = np.maximum((1.0 if booking is None else rows.booking) - seeing, 0.0)
    gap = formulas.gap(odds, rows.standing, rows.turned_down)
    stand = formulas.stand_in(odds, share, gap, seeing, unseen, cell, book.size)
    judged, ruled = weighted * seen * rows.judged, weighted * seen * (1 - rows.judged)
    factor = 1.0 if booking is None else booking
    scores = Scores(loans, rejected * factor, [], [], [], gap)
    for y, (approved, once, twice, automatic) in zip(targets, means, strict=True):
        kept, steady = rows.approved * y, None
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
            if book.cell and book.lean:
                # A few heavy weights would be wider and less honest than none, so they count
                # λ in the mean and √λ in the spread.
                tested = ruled * rejected * (1 - cell) / np.maximum(cell, 1e-9) * (y - automatic)
                added += np.sqrt(book.lean) * tested
                steady = (book.lean - np.sqrt(book.lean)) * tested * factor
        scores.kept.append(kept)
        scores.added.append(added if booking is None else added * booking)
        scores.steady.extend([] if steady is None else [steady])
    return scores
