"""Drawing from the posterior, by NUTS or by the Laplace approximation.

A specification comes in. Out goes a `Posterior`, whose draws each have their Bayesian bootstrap
weights. Read `sampling.py` first.
"""
