"""The next test cell: whom to approve at random, at what cost, and to what end.

A fit's draws, a policy and bands of applicants come in, and each band's chance in the lottery goes
out. Read `design.py` first for the formulas, and then `plan.py`, which feeds them from the fit.
"""
