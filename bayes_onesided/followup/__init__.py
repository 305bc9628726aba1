"""What a loan tells of its outcome, with one file for each kind of follow-up."""

from bayes_onesided.followup.complete import Complete
from bayes_onesided.followup.matured import BookedAndMatured
from bayes_onesided.followup.protocol import FollowUp
from bayes_onesided.specification.likelihood import Rows

FOLLOW_UPS: list[FollowUp] = [Complete(), BookedAndMatured()]


def follow_up(rows: Rows) -> FollowUp:
    """Return the first kind of follow-up that describes the book."""
    return next(kind for kind in FOLLOW_UPS if kind.describes(rows))
