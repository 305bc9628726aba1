"""The nuisance regressions, which do not depend on γ.

A specification comes in. Out goes a `Regressions`: the outcome's law among the approved, the
chance of approval, the follow-up, and what they say of each row. Read `regressions.py` first.
"""
