"""The classes that present results to the user.

A frozen record from `evaluation/` comes in, and tables, plots and displays go out. Read
`policy_values.py` first.
"""
