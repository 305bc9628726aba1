"""Training and judging a scorecard on all applicants, and planning the next test cell.

A fit's influence functions and the user's credit scores come in. Records of each score's AUC, Gini
and KS go out, as do a weighted training table and a plan for a test. Read `metrics.py` first; its
formulas are in `ranking.py`. `out_of_fold.py` stands alone and needs no fit.
"""
