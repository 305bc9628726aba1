"""The package's one error and one warning."""


class DataError(ValueError):
    """The input cannot be used. The message names the column, the cause and the remedy."""


class ReliabilityWarning(UserWarning):
    """An interval should not be trusted, for the reason in the message."""
