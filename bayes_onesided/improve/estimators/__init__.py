"""Estimators of each action's value Q at one time step, one for each setting.

One step's rows and draws of the episodes' weights come in. For each action, a `RegressionTarget`
goes out, whose regression on the learner's observation is Q. Read `estimator.py` first, then
`grey.py`, `white.py` and `black.py`, which hold the paper's three boxes.
"""
