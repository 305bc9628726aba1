"""One self-contained HTML page that a credit committee can read."""
