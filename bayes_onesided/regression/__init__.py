"""Regressions by Newton's method, with normal priors whose scales may be learned."""
