"""Reading `population=`, another table of applicants such as next quarter's.

The user's table comes in. A `Population` goes out, with its density ratio to the book and its
drift. Read `record.py` first. `evaluation/population.py` computes the answers for it.
"""
