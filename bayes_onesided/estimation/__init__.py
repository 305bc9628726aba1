"""The estimators: from the posterior's draws to draws of any policy's total.

A posterior and a `Ledger` of policies and amounts come in, and `Totals` go out, one for each
draw. Read `estimators.py` first, then `solve.py` and `draws.py` for each draw's nuisance
functions, and `totals.py` for the weighted sums.
"""
