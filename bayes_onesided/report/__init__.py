"""The report: a `Review` gathers all that it shows, and the page lays that out.

A fit's checks and the user's results come in, and one self-contained HTML page goes out. Read
`review.py` first for what is computed, then `page.py` for the order of the sections, and
`verdict.py` for how a recommendation is reached.
"""
