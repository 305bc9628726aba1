"""Policies, payoffs, their values, and learning them."""
