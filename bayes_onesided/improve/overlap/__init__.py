"""Where the log shows each action, so that the policy can defer elsewhere.

A log comes in, and a `Positivity` goes out. Read `actions.py` first, then `gaps.py`.
"""
