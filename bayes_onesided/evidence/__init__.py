"""What the table says of γ.

The nuisance regressions come in. Out goes an `Evidence` for each group, with the posterior of γ.
Read `balance.py` first, for the approval model at one γ. Each source then has a file, `nodes.py`
standardises their statistics, and `scan.py` does that over a grid of γ.
"""
