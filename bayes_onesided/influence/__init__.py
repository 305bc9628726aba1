"""The efficient influence function, which gives each row its pseudo-outcome ψ.

Fitted rows, odds of rejection and conditional means come in, as arrays. Each row's ψ goes out.
Read `formulas.py` first: it has the paper's equations, which `bo.frequentist` uses too. Then
`pseudo_outcomes.py` puts them together for a book with rules, a test cell and young loans.
"""
