"""Computing the values of policies, and what follows from them.

A fit's influence functions and a `Question` come in. Frozen records of draws and doubts go out,
which `results/` presents. Read `values.py` first, and then `totals.py`.
"""
