"""Checks that say when an interval should not be trusted."""

from bayes_onesided.diagnostics.suite import diagnose, plot_check, warn_cheaply, warn_of_misfit

__all__ = ["diagnose", "plot_check", "warn_cheaply", "warn_of_misfit"]
