"""The model as arrays: its terms, priors, parameters and likelihood.

A checked `Table`, a family, formulas and `Priors` come in. A `Specification` goes out, which holds
everything that defines the posterior. Nothing is sampled here.

Read `spec.py` first, and then `likelihood.py`.
"""
