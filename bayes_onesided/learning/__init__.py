"""Learned policies, their held-out value and their regret.

A fit's pseudo-outcomes and a payoff come in, and give each row's estimated payoff if approved. A
rule that makes the total of those payoffs large goes out, as a `LearnedPolicy`. Read `recommend.py`
first. The learners are in `learners.py`, and the exact search is in `tree/`.
"""
