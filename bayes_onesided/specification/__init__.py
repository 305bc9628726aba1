"""Priors, parameters and the likelihood: the model as arrays."""
