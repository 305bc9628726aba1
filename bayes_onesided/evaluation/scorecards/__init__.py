"""Training a scorecard on all applicants, and judging one."""
