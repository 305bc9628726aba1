"""Improve on a decision maker who saw other things than the learner will.

After Swamy, Choudhury, Bagnell and Wu, *Policy Improvement Over an Alternate Observation Space*.

A table of logged decisions comes in. Posterior draws of Q, V and the advantage go out, with a
policy and the probability with which to consult it. In the source, read `model.py` first, then
`values.py` for Q and V, and `stepping.py` for the policy's gain.
"""

from bayes_onesided.improve.effect import ProxyEffect, proxy_effect
from bayes_onesided.improve.fit import ImprovementFit
from bayes_onesided.improve.improvement import Improvement
from bayes_onesided.improve.model import ImprovementModel
from bayes_onesided.improve.settings import ActionProxies, GreyBox, ObservationProxies, WhiteBox

__all__ = [
    "ActionProxies",
    "GreyBox",
    "Improvement",
    "ImprovementFit",
    "ImprovementModel",
    "ObservationProxies",
    "ProxyEffect",
    "WhiteBox",
    "proxy_effect",
]
