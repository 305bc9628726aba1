"""Plots: labelled draws and tables come in, and matplotlib axes go out.

Read `style.py` first, then `forest.py`, which most results use. Importing a module here loads
matplotlib, so import it inside the function that draws.
"""
