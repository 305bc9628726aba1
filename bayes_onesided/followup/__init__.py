"""What a loan tells of its outcome, with one file for each kind of follow-up."""

from bayes_onesided.followup.matured import BookedAndMatured
from bayes_onesided.followup.protocol import FollowUp
from bayes_onesided.followup.running import Running
from bayes_onesided.specification.spec import Specification

FOLLOW_UPS: list[FollowUp] = [Running(), BookedAndMatured()]


def follow_up(spec: Specification) -> FollowUp:
    """Return the first kind of follow-up that describes the book."""
    return next(kind for kind in FOLLOW_UPS if kind.describes(spec))
