"""What the table says of γ: the regressions, the balance, the scan and each source."""
