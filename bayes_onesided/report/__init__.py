"""A `Review` gathers all that a report shows, and the page lays it out."""
