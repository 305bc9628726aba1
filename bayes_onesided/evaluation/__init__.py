"""Policies and payoffs in; values, means, cut-offs and bounds out."""
