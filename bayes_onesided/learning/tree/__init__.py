"""Decision trees: the exact search, their rules in words, and their saved form.

Features and each row's payoff come in, and a `Tree` goes out. Read `rules.py` first for the tree
itself. `axes.py` turns features into ranks, `search.py` finds the best cuts of those ranks, and
`json_format.py` saves the result.
"""
