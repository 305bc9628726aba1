"""The package's one error and one warning."""

import warnings
from pathlib import Path


class DataError(ValueError):
    """The input cannot be used. The message names the column, the cause and the remedy."""


class ReliabilityWarning(UserWarning):
    """An interval should not be trusted, for the reason in the message."""


def warn(message: str) -> None:
    """Give a `ReliabilityWarning` that points at the user's line, not at ours."""
    warnings.warn(message, ReliabilityWarning, skip_file_prefixes=(str(Path(__file__).parent),))
