"""Training and judging a scorecard on all applicants, and planning the next test cell."""
