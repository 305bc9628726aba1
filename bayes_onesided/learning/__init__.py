"""Learned policies, their held-out value and their regret."""
