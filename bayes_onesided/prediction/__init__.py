"""The law of a row whose outcome is unseen.

A fit's influence functions and some rows come in. Draws of their mean outcomes go out, or completed
tables. Read `unseen.py` first; `predict.py` and `imputation.py` build on it.
"""
