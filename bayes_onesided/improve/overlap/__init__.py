"""Where the log shows each action, so that the policy can defer elsewhere.

A log comes in, and an `Overlap` goes out. Read `actions.py` first, then `gaps.py`.
"""
