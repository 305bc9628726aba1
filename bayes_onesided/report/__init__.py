"""One self-contained HTML page that a credit committee can read."""

from bayes_onesided.report.page import write_report

__all__ = ["write_report"]
