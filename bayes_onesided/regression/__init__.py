"""Regressions by Newton's method, with normal priors whose scales may be learned.

A log likelihood and a prior come in. Out goes a `Mode`, with the Hessian there. Read `newton.py`
first.
"""
