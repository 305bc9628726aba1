"""Simulators that know their truth, and loaders of real data.

A name or a few options come in, and a table goes out, with the true values if it is simulated. In
the source, read `simulation.py` first, then `book.py` for the loan book.
"""

from bayes_onesided.datasets.book import simulate_book
from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.datasets.officer import hide_outcomes
from bayes_onesided.datasets.real import load
from bayes_onesided.datasets.scenarios import simulate
from bayes_onesided.datasets.simulation import Simulation
from bayes_onesided.datasets.trial import simulate_trial

__all__ = [
    "Simulation",
    "hide_outcomes",
    "load",
    "pomdp",
    "simulate",
    "simulate_book",
    "simulate_trial",
]
